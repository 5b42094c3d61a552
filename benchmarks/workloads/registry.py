"""Finding a workload by its name. A new built-in workload is one line in `BUILT_IN`."""

from collections.abc import Mapping

from benchmarks.workloads.language_model.workload import TRANSFORMER_LM
from benchmarks.workloads.logged_only import LOGGED_ONLY
from benchmarks.workloads.networks.topologies import TOPOLOGIES
from benchmarks.workloads.probes.all_reduce import ALL_REDUCE
from benchmarks.workloads.probes.burn_in import BURN_IN
from benchmarks.workloads.probes.gemm import GEMM
from benchmarks.workloads.probes.launch_latency import LAUNCH_LATENCY
from benchmarks.workloads.probes.memory_bandwidth import MEMORY_BANDWIDTH
from benchmarks.workloads.protocol import Stored, Workload
from benchmarks.workloads.serving.workload import LLM_SERVING
from benchmarks.workloads.uploads.workload import UploadedModel

BUILT_IN: dict[str, Workload] = {
    workload.name: workload
    for workload in [
        *TOPOLOGIES.values(),
        TRANSFORMER_LM,
        GEMM,
        MEMORY_BANDWIDTH,
        ALL_REDUCE,
        LAUNCH_LATENCY,
        BURN_IN,
        LLM_SERVING,
    ]
}
# Stands for every upload where none is at hand, as in a menu.
ANY_UPLOAD = UploadedModel(title="Uploaded models", prototxt="")


def on_offer(registered: Mapping[str, Workload]) -> dict[str, Workload]:
    """What a request can name. A lab's own keeps its name if a later built-in one has it too."""
    return {**BUILT_IN, **registered, ANY_UPLOAD.name: ANY_UPLOAD}


def named(name: str, title: str) -> Workload:
    """A built-in workload, or else one that is known only from an imported log."""
    return BUILT_IN.get(name) or LOGGED_ONLY.get(name) or Workload(name=name, title=title)


def restored(stored: Stored) -> Workload:
    """It does not parse an upload, which therefore lacks its own title and usual batch."""
    return stored.registered or UploadedModel(title="Uploaded model", prototxt=stored.prototxt)
