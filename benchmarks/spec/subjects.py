"""What a request's `topology` names: a built-in network, an upload or a registered workload."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from benchmarks.spec.problems import InvalidRequest, Problem, either, refusal
from benchmarks.workloads.job import IMAGES, MAX_BATCH
from benchmarks.workloads.networks.topologies import TOPOLOGIES
from benchmarks.workloads.registered.definition import Registered
from benchmarks.workloads.uploads.upload import UPLOADED, BadUpload, read_upload


@dataclass(frozen=True)
class Subject:
    name: str
    title: str
    default_batches: tuple[int, ...]
    unit: str = IMAGES
    workload: Registered | None = None
    notes: tuple[str, ...] = ()

    @property
    def defaults(self) -> dict[str, Any]:
        if not (workload := self.workload):
            return {}
        always = workload.weight_update == "always"
        return {"precision": workload.precisions[0], "weight_update": always}


def subjects_of(
    names: list[str], prototxt: str, shape: tuple[int, ...], workloads: Mapping[str, Registered]
) -> list[Subject]:
    if not prototxt and UPLOADED in names:
        raise refusal("prototxt", "Give the model: the text of its prototxt.")
    if not prototxt and shape:
        raise refusal("input_shape", "Only an uploaded prototxt takes an input shape.")
    return [
        _uploaded(prototxt, shape) if name == UPLOADED else _named(name, workloads)
        for name in names
    ]


def _named(name: str, workloads: Mapping[str, Registered]) -> Subject:
    if topology := TOPOLOGIES.get(name):
        return Subject(name, topology.title, (topology.usual_batch, 1))
    workload = workloads[name]
    batches = (workload.usual_batch, 1)[: 1 + workload.is_told("batch_size")]
    return Subject(name, workload.title, batches, workload.unit, workload)


def _uploaded(prototxt: str, shape: tuple[int, ...]) -> Subject:
    try:
        upload = read_upload(prototxt, shape)
    except BadUpload as error:
        raise InvalidRequest(Problem("prototxt", text) for text in error.problems) from None
    batches = (min(upload.usual_batch, MAX_BATCH), 1)
    return Subject(UPLOADED, upload.title, batches, notes=upload.notes)


def unheeded(workload: Registered, run: Mapping[str, Any]) -> Iterator[Problem]:
    """What the run asks for that the workload would not do. Nothing may be ignored in silence."""
    title = workload.title
    if run["batch_size"] != workload.usual_batch and not workload.is_told("batch_size"):
        yield Problem("batch_size", f"{title} always has a batch of {workload.usual_batch}.")
    for name in ("iterations", "warmup"):
        if run.get(name) is not None and not workload.is_told(name):
            yield Problem(name, f'{title} decides this by itself. Leave it at "auto".')
    if run.get("soak") and not workload.is_told("soak_s"):
        yield Problem("soak", f"{title} cannot soak.")
    if run["precision"] not in workload.precisions:
        yield Problem("precision", f"{title} runs in {either(workload.precisions)} only.")
    if workload.weight_update == ("never" if run["weight_update"] else "always"):
        yield Problem("weight_update", f"{title} {workload.weight_update} updates its weights.")
    if run.get("profiling") and not workload.profiles:
        yield Problem("profiling", f"{title} cannot be profiled.")
