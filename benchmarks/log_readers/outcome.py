"""What is the same for every format: success or failure, the throughputs and the date."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

from benchmarks.log_readers.lines import Line, first
from benchmarks.log_readers.logged_run import LoggedRun, Reading
from benchmarks.reasons import Reason
from benchmarks.workloads.failures import classify, readable

_LAST_LINES = 2000  # where a failure shows
# A portal sees these for itself. In a log, only a scheduler's or a shell's words tell of them.
_ENDED_FROM_OUTSIDE = {
    Reason.WALL_TIME: re.compile("CANCELLED AT .* DUE TO TIME LIMIT"),
    Reason.OUT_OF_HOST_MEMORY: re.compile(r"Detected \d+ oom.kill event|Exceeded job memory limit"),
}
_CRASH = re.compile(r"Segmentation fault|\(core dumped\)|\*\*\* SIG(SEGV|ABRT|BUS|FPE|ILL)")
_DATE = re.compile(
    r"(?:^\W{0,2}|\| ?|\d: |\t|Log file created at: |\b[IWEF](?=\d{8} ))"
    r"(20\d\d)[-/]?(\d\d)[-/]?(\d\d)[T\s](\d\d:\d\d:\d\d)(?:[.,]\d+)?(Z|[-+]\d\d:?\d\d)?"
)
_NVIDIA_DATE = re.compile(r"This is NVCaffe \S+ started at \w+ (\w+ \d+ [\d:]{8} 20\d\d)")


def concluded(reading: Reading, lines: Sequence[Line], batch_size: int | None) -> LoggedRun:
    run = reading.run
    batch, notes = run.batch_size or batch_size, list(run.notes)
    if batch_size and batch != batch_size:
        notes.append(f"The log's own batch size, {batch}, is used instead of {batch_size}.")
    run = with_its_lines(replace(run, batch_size=batch, notes=notes), lines)
    if not reading.finished:
        reason, detail = failure([line.said for line in lines], run.device_kind)
        if reading.bad_result and reason is Reason.INCOMPLETE:
            reason, detail = Reason.WORKLOAD_ERROR, readable(reading.bad_result)
            notes.append("The result is zero or not a number, so there is no throughput.")
        return replace(run, state="failed", reason=reason.value, detail=detail)
    if run.finite is False:
        notes.append("The loss is not finite, and a device computes faster on NaNs than on data.")
    if not (batch or reading.rates):
        notes.append("The log does not give the batch size, so there is no throughput.")
        return run
    rates = reading.rates | {way: (batch or 0) / step_s for way, step_s in reading.step_s.items()}
    return replace(
        run, forward_throughput=rates.get("forward"), training_throughput=rates.get("training")
    )


def with_its_lines(run: LoggedRun, lines: Sequence[Line]) -> LoggedRun:
    return replace(run, text="".join(f"{line.text}\n" for line in lines), logged_at=_date(lines))


def failure(lines: Sequence[str], device_kind: str | None) -> tuple[Reason, str]:
    """Why output has no result, and the line that shows it."""
    last = lines[-_LAST_LINES:]
    for cause, pattern in _ENDED_FROM_OUTSIDE.items():
        if found := first(pattern, last):
            return cause, readable(found.string)
    reason, line = classify(last, device_kind or "gpu")
    if not line and (found := first(_CRASH, last)):
        line = readable(found.string)
    return reason or (Reason.WORKLOAD_ERROR if line else Reason.INCOMPLETE), line


def _date(lines: Sequence[Line]) -> datetime | None:
    for line in (line for line in lines if "20" in line.text):
        with contextlib.suppress(ValueError):
            if found := _DATE.search(line.text, 0, 200):
                moment = "{}-{}-{}T{}".format(*found.groups()) + (found[5] or "Z")
                return datetime.fromisoformat(moment).astimezone(UTC)
            if found := _NVIDIA_DATE.search(line.said):
                return datetime.strptime(found[1], "%b %d %H:%M:%S %Y").replace(tzinfo=UTC)
    return None
