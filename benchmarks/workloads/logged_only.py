"""Workloads that Benchyard knows from other programs' logs, and cannot run."""

from dataclasses import dataclass

from benchmarks.metrics import Better, Metric
from benchmarks.workloads.probes.all_reduce import ALL_REDUCE
from benchmarks.workloads.protocol import Workload


@dataclass(frozen=True, kw_only=True)
class _Logged(Workload):
    def takes(self, job_field: str) -> bool:
        return False


def _collective(name: str, title: str) -> Workload:
    return _Logged(name=f"nccl-{name}", title=title, metrics=ALL_REDUCE.metrics)


_TITLES = {
    **{"all_gather": "All-gather", "reduce_scatter": "Reduce-scatter", "alltoall": "All-to-all"},
    **{"broadcast": "Broadcast", "reduce": "Reduce", "sendrecv": "Send and receive"},
    **{"gather": "Gather", "scatter": "Scatter", "hypercube": "Hypercube"},
}
# By the names of nccl-tests' programs.
COLLECTIVES: dict[str, Workload] = {
    "all_reduce": ALL_REDUCE,
    **{name: _collective(name, title) for name, title in _TITLES.items()},
}
OTHER_COLLECTIVE = _collective("collective", "An NCCL collective")

DCGM_DIAGNOSTIC = _Logged(
    name="dcgm-diagnostic",
    title="DCGM diagnostic",
    metrics=(
        Metric("failed_tests", "", Better.LOWER),
        Metric("warnings", "", Better.LOWER),
        Metric("passed_tests", "", Better.HIGHER),
        Metric("compute", "TFLOP/s", Better.HIGHER, optional=True),
        Metric("upload_bandwidth", "GB/s", Better.HIGHER, optional=True),
        Metric("download_bandwidth", "GB/s", Better.HIGHER, optional=True),
    ),
)

LOGGED_ONLY = {one.name: one for one in (*COLLECTIVES.values(), OTHER_COLLECTIVE, DCGM_DIAGNOSTIC)}
