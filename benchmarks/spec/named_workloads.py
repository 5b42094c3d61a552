"""The workloads that a request names, and the fields that each of them would ignore."""

from collections.abc import Iterator, Mapping

from benchmarks.spec.planned import PlannedRun
from benchmarks.spec.problems import InvalidRequest, Problem, either, refusal
from benchmarks.workloads.protocol import Workload
from benchmarks.workloads.uploads.upload import BadUpload
from benchmarks.workloads.uploads.workload import UPLOADED, UploadedModel


def workloads_named(
    names: list[str], prototxt: str, shape: tuple[int, ...], offered: Mapping[str, Workload]
) -> list[Workload]:
    if not prototxt and UPLOADED in names:
        raise refusal("prototxt", "Give the model: the text of its prototxt.")
    if not prototxt and shape:
        raise refusal("input_shape", "Only an uploaded prototxt takes an input shape.")
    try:
        return [
            UploadedModel.read(prototxt, shape) if name == UPLOADED else offered[name]
            for name in names
        ]
    except BadUpload as error:
        raise InvalidRequest(Problem("prototxt", text) for text in error.problems) from None


def unheeded(run: PlannedRun) -> Iterator[Problem]:
    """What the run asks for that its workload would not do. Nothing may be ignored in silence."""
    workload, title = run.workload, run.workload.title
    if run.batch_size != workload.usual_batch and not workload.takes("batch_size"):
        fixed = f"{title} always has a batch of {workload.usual_batch}."
        yield Problem("batch_size", fixed if workload.has_batch else f"{title} takes no batch.")
    for name in run.chosen(["iterations", "warmup"]):
        if not workload.takes(name):
            yield Problem(name, f'{title} decides this by itself. Leave it at "auto".')
    if run.gpus > 1 and not workload.takes("gpus"):
        yield Problem("gpus", f"{title} runs on one device only.")
    if run.gpus < workload.fewest_gpus:
        yield Problem("gpus", f"{title} needs at least {workload.fewest_gpus}.")
    if run.soak and not workload.takes("soak_s"):
        yield Problem("soak", f"{title} cannot soak.")
    yield from _unheeded_in_steps(run)


def _unheeded_in_steps(run: PlannedRun) -> Iterator[Problem]:
    workload, title = run.workload, run.workload.title
    if run.precision not in (precisions := workload.precisions_for(dict(run.args))):
        so = "" if precisions == workload.precisions else " with these args"
        yield Problem("precision", f"{title} runs in {either(precisions)} only{so}.")
    if run.profiling and run.compile:
        yield Problem(
            "profiling", "Compiling fuses the layers, so they have no times of their own."
        )
    if workload.weight_update == ("never" if run.weight_update else "always"):
        yield Problem("weight_update", f"{title} {workload.weight_update} updates its weights.")
    if run.profiling and not workload.profiles:
        yield Problem("profiling", f"{title} cannot be profiled.")
