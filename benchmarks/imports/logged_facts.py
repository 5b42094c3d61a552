"""An imported run's card, network and date: what its log says, and what its owner adds."""

from collections.abc import Sequence
from dataclasses import replace

from django.utils.text import slugify

from benchmarks.log_readers import UNKNOWN_MODEL, LoggedRun
from benchmarks.models import clock
from benchmarks.spec.import_fields import Told
from benchmarks.spec.problems import quoted
from benchmarks.spec.values import MAX_TEXT, squeezed
from benchmarks.workloads.protocol import Workload
from benchmarks.workloads.registry import BUILT_IN, named

UNDATED = "The log has no date, so it is dated by its import."


def completed(run: LoggedRun, told: Told, lab_models: Sequence[str]) -> LoggedRun:
    """The run, with what its owner has told of it. Where the two differ, the log wins."""
    notes, on_cpu = list(run.notes), told.gpu_model.lower() == "cpu"
    other_kind = run.device_kind == ("gpu" if on_cpu else "cpu")
    model = run.device_model or ("" if on_cpu or other_kind else told.gpu_model)
    if told.gpu_model and other_kind:
        logged = "a GPU" if on_cpu else "a CPU"
        notes.append(f"The log is of {logged}, so {quoted(told.gpu_model)} was not used.")
    elif not on_cpu and squeezed(told.gpu_model) not in squeezed(model):
        notes.append(f"The log names its own device, so {quoted(told.gpu_model)} was not used.")
    if told.precision and run.precision not in (None, told.precision):
        notes.append(f"The log is of {run.precision}, so {told.precision} was not used.")
    if told.topology and not run.may_be(told.topology):
        notes.append(f"{another_network(run, told.topology)}, so that topology was not used.")
    if not (run.logged_at or told.date):
        notes.append(UNDATED)
    kind = run.device_kind or ("cpu" if on_cpu else "gpu" if model else None)
    return replace(
        run,
        topology=told.topology if told.topology and run.may_be(told.topology) else run.topology,
        device_kind=kind,
        device_model=model_title(model, kind, run.gpus if run.metrics is None else 1, lab_models),
        precision=run.precision or told.precision,
        logged_at=run.logged_at or told.date or clock.now(),
        notes=notes,
    )


def another_network(run: LoggedRun, topology: str) -> str:
    return f"The log is of another network than Benchyard's {BUILT_IN[topology].title}"


def model_title(model: str, kind: str | None, gpus: int | None, lab_models: Sequence[str]) -> str:
    """Spelt as the lab's only if it is that whole name: an "A100" may be any of several cards."""
    own = (one for one in lab_models if same_model(one, model))
    title = next(own, model) or f"{UNKNOWN_MODEL} {kind.upper() if kind else 'device'}"
    return (f"{gpus} × {title}" if gpus and gpus > 1 else title)[:MAX_TEXT]


def same_model(one: str, other: str) -> bool:
    """Drivers put NVIDIA in front of a card's name only since version 465."""
    return squeezed(one).removeprefix("nvidia") == squeezed(other).removeprefix("nvidia")


def workload_of(topology: str | None, network: str, file_name: str) -> Workload:
    if topology:
        return named(topology, network)
    title = (network or file_name)[:80]  # it may only share its name with a built-in network
    return Workload(name=f"imported-{slugify(title, True)}"[:60], title=f"{title} (as logged)")
