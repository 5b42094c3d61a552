"""One run of a TensorFlow script from convnet-benchmarks."""

import re
from collections.abc import Sequence
from dataclasses import replace

from benchmarks.log_readers import tf_start_up
from benchmarks.log_readers.lines import first, matches
from benchmarks.log_readers.logged_run import LoggedRun, Reading, is_measure
from benchmarks.log_readers.outcome import failure
from benchmarks.reasons import Reason

METHOD = "convnet-benchmarks"

_WHEN = r"^(?:\d{4}-\d\d-\d\d [\d:.]{8,15}: )?"
_MEAN = r"across (\d{1,9}) steps, (\d{1,9}\.\d+|nan|inf) \+/- \S+ sec / batch"
STEP = re.compile(rf"{_WHEN}step \d+, duration =")
RESULTS = {
    "forward": re.compile(rf"{_WHEN}Forward {_MEAN}"),
    "training": re.compile(rf"{_WHEN}Forward-backward {_MEAN}"),
}
TRACEBACK = re.compile(r'^File "[^"]*\bbenchmark_(alexnet|googlenet|overfeat|vgg)\.py", line')


def read(lines: Sequence[str]) -> Reading:
    kind, script = tf_start_up.device_kind(lines), first(TRACEBACK, lines)
    batches = {int(found[1]) for found in matches(tf_start_up.LAYER_SHAPE, lines)}
    run = LoggedRun(
        framework="tensorflow",
        method=METHOD,
        batch_size=(batches.pop() or None) if len(batches) == 1 else None,
        network=script[1] if script else "",
        device_kind=kind,
        device_model=tf_start_up.card_model(lines, 1),
        gpus=1 if kind == "gpu" else None,
        precision="fp32",
        environment=tf_start_up.versions(lines),
    )
    printed = {phase: one for phase, pattern in RESULTS.items() if (one := first(pattern, lines))}
    results = {phase: one for phase, one in printed.items() if is_measure(float(one[2]))}
    if not results:
        return Reading(run, bad_result=next((one.string for one in printed.values()), ""))
    step_s = {phase: float(one[2]) for phase, one in results.items()}
    steps = {phase: int(one[1]) for phase, one in results.items()}
    notes = [_rounding(min((one[2] for one in results.values()), key=float))]
    notes += [
        f"The {phase} time is printed as {one[2]}, so it has no throughput."
        for phase, one in printed.items()
        if phase not in results
    ]
    if "training" not in printed:
        notes += _unfinished(lines[lines.index(printed["forward"].string) + 1 :], kind)
    timed_s = sum(steps[phase] * step_s[phase] for phase in results)
    run = replace(run, steps=steps, timed_s=timed_s or None, notes=notes)
    return Reading(run, finished=True, step_s=step_s)


def _rounding(shortest: str) -> str:
    decimals = len(shortest.partition(".")[2])
    error = 0.5 * 10**-decimals / float(shortest)
    return (
        f"The log rounds its times to {decimals} decimals of a second, "
        f"so a throughput may be off by {error:.1%}."
    )


def _unfinished(after_forward: Sequence[str], device_kind: str | None) -> list[str]:
    reason, line = failure(after_forward, device_kind)
    if reason is not Reason.INCOMPLETE:
        return [f'The forward-backward pass failed with "{line}".']
    is_cut_off = first(STEP, after_forward)
    return ["The log ends during the forward-backward pass."] if is_cut_off else []
