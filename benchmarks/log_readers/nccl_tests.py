"""The tables that nccl-tests print, such as all_reduce_perf's."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from benchmarks.analysis.measurements import Part
from benchmarks.log_readers.lines import MAX_LINES, BadLog, Line, first, matches
from benchmarks.log_readers.logged_run import LoggedRun, is_measure
from benchmarks.log_readers.outcome import failure, with_its_lines
from benchmarks.reasons import Reason
from benchmarks.workloads.failures import readable
from benchmarks.workloads.logged_only import COLLECTIVES, OTHER_COLLECTIVE

METHOD = "nccl-tests"

_SETTINGS = re.compile(r"^# ?nThread \d+ nGpus \d+ minBytes \d+ maxBytes (\d{1,15})")
_FACTOR = re.compile(r"^# ?nThread .* step: (\d{1,15})\((factor|bytes)\)")
_RANK = re.compile(r"^# ?Rank (\d+) (?:Group (\d+) )?Pid \d+ on (\S+) device \d+ \[\S+\] (.+)")
_COLUMNS = re.compile(r"^# ?size count type\b.* busbw")
_NUMBER = r"\d[\d.]*(?:e[-+]?\d+)?"
_FIGURES = rf"({_NUMBER}) ({_NUMBER}) ({_NUMBER}) ({_NUMBER}|N/A)"  # µs, two GB/s, and the check
_ROW = re.compile(
    rf"^(\d{{1,15}}) \d+ ([a-z]\w*)(?: ([a-z]+))?(?: (-?\d+))? {_FIGURES}(?: {_FIGURES})?(?: |$)"
)
_ROW_START = re.compile(r"^(\d{1,15}) \d+ [a-z]")
_OUT_OF_BOUNDS = re.compile(r"^# ?Out of bounds values ?: ?(\d+)")
_AVERAGE = re.compile(rf"^# ?Avg bus bandwidth ?: ?({_NUMBER})")
_PROGRAM = re.compile(r"\b([a-z_]+?)_perf(?:_mpi)?\b(?! ?\()")
_VERSION = re.compile(r"\bNCCL version (\d[\w.+]*)")
_ERROR = re.compile(r"Test (NCCL|CUDA) failure")
# In the order in which a run prints them.
_LANDMARKS = (_SETTINGS, _RANK, _COLUMNS, _ROW, _OUT_OF_BOUNDS, _AVERAGE)
_REPEATED = (_RANK, _ROW)
_PRECISIONS = {"float": "fp32", "half": "fp16", "bfloat16": "bf16", "double": "fp64"}
_MOST_SIZES = 1000  # that are kept for the chart
_ROUNDING = 0.02


class _Row(NamedTuple):
    size_bytes: int
    algorithm_gb_s: float
    bus_gb_s: float
    checked: bool
    wrong: bool


def read(lines: Sequence[Line]) -> Iterator[tuple[int, LoggedRun]]:
    """Each run, with the number of its first line. A table with several types has one for each."""
    if not any("busbw" in line.said or "nThread" in line.said for line in lines):
        return
    for section in _sections(lines):
        said = [line.said for line in section]
        if not (first(_SETTINGS, said) or first(_COLUMNS, said)):
            continue
        tables = _tables(said)
        if len(tables) * len(section) > MAX_LINES:  # each run keeps all of the section's lines
            raise BadLog("A table of nccl-tests has too many types and operations. Split it.")
        for (data_type, operation, root), rows in tables.items() or [(("", "", ""), [])]:
            run = _described(said, data_type, _collective(said, operation, root, rows), rows)
            if operation not in ("", "sum", "none"):
                run = replace(run, args={**run.args, "operation": operation})
            yield section[0].number, with_its_lines(_judged(run, said, rows), section)


def _sections(lines: Sequence[Line]) -> Iterator[list[Line]]:
    """What stands between two runs goes with the later one, unless the earlier one broke off."""
    section: list[Line] = []
    reached, last_landmark = -1, 0
    for line in lines:
        place = next((n for n, one in enumerate(_LANDMARKS) if one.match(line.said)), None)
        if place is not None:
            if place < reached or (place == reached and _LANDMARKS[place] not in _REPEATED):
                gap = section[last_landmark:]
                errors = [n for n, one in enumerate(gap, 1) if _ERROR.search(one.said)]
                cut = last_landmark + max(errors, default=0)
                yield section[:cut]
                section = section[cut:]
            reached, last_landmark = place, len(section) + 1
        section.append(line)
    yield section


def _tables(said: Sequence[str]) -> dict[tuple[str, str, str], list[_Row]]:
    """Benchyard's own all-reduce works in place, so those columns count where there are any."""
    # Before 2022 the check's column held the largest error, which rounding makes more than 0.
    counts_wrong = not any("error" in found.string for found in matches(_COLUMNS, said))
    tables = defaultdict(list)
    for found in matches(_ROW, said):
        both = [found.groups()[4:8], found.groups()[8:]]
        _, algorithm, bus, _ = both[1] if both[1][0] else both[0]
        checks = [check for *_, check in both if check not in (None, "N/A")]
        try:
            wrong = counts_wrong and any(map(float, checks))
            row = _Row(int(found[1]), float(algorithm), float(bus), bool(checks), wrong)
        except ValueError:  # such as 1.2.3, which is no row after all
            continue
        root = "" if found[4] in (None, "-1") else "root"
        tables[found[2], found[3] or "", root].append(row)
    return tables


def _collective(said: Sequence[str], operation: str, root: str, rows: list[_Row]) -> str:
    """Older versions do not name themselves. Only an all-reduce's bus bandwidth can be the greater,
    and with two ranks only an all-reduce both sums and checks in place."""
    head = said[: next((n for n, line in enumerate(said) if _ROW.match(line)), len(said))]
    for found in reversed(list(matches(_PROGRAM, head))):
        if (name := found[1].replace("allreduce", "all_reduce")) in COLLECTIVES:
            return name
    ratio = _bus_ratio(rows)
    sends = any(row[8] != "N/A" and row[12] == "N/A" for row in matches(_ROW, said))
    is_sum = operation not in ("", "none") and not root
    if is_sum and (ratio > 1 + _ROUNDING or (ratio > 1 - _ROUNDING and not sends)):
        return "all_reduce"
    return ""


def _bus_ratio(rows: list[_Row]) -> float:
    fastest = max(rows, key=lambda row: row.algorithm_gb_s, default=None)
    return fastest.bus_gb_s / fastest.algorithm_gb_s if fastest and fastest.algorithm_gb_s else 0


def _described(said: Sequence[str], data_type: str, collective: str, rows: list[_Row]) -> LoggedRun:
    ranks = {found[1]: found for found in matches(_RANK, said)}
    models, hosts = ({found[group] for found in ranks.values()} for group in (4, 3))
    groups = len({found[2] for found in ranks.values()})
    gpus, notes = len(ranks) // groups if ranks else None, []
    expected = 2 * (gpus - 1) / gpus if gpus else 0
    precise = rows and max(row.algorithm_gb_s for row in rows) >= 1
    if collective == "all_reduce" and gpus and precise and abs(_bus_ratio(rows) - expected) > 0.01:
        notes.append(f"The log lists {gpus} ranks, but its figures are of another number.")
        gpus = None
    if len(models) > 1:
        notes.append(f"Its cards are of several models: {', '.join(sorted(models))}.")
    if not collective:
        notes.append("The log does not say which collective it is, and it is no all-reduce.")
    args: dict[str, int | float | bool | str] = {"hosts": len(hosts)} if len(hosts) > 1 else {}
    if data_type and data_type not in _PRECISIONS:
        args["type"] = data_type
    version = first(_VERSION, said)
    return LoggedRun(
        framework="other",
        method=METHOD,
        topology=COLLECTIVES.get(collective, OTHER_COLLECTIVE).name,
        could_be=(),
        device_kind="gpu",
        device_model=models.pop() if len(models) == 1 else "",
        gpus=gpus,
        precision=_PRECISIONS.get(data_type),
        args=args,
        metrics={},
        environment={"nccl": version[1]} if version else {},
        notes=notes,
    )


def _judged(run: LoggedRun, said: Sequence[str], rows: list[_Row]) -> LoggedRun:
    def failed(reason: Reason, detail: str) -> LoggedRun:
        return replace(run, state="failed", reason=reason.value, detail=readable(detail))

    bounds, average = first(_OUT_OF_BOUNDS, said), first(_AVERAGE, said)
    if any(row.wrong for row in rows) or (bounds and int(bounds[1])):
        return failed(Reason.WRONG_RESULT, bounds.string if bounds else "It counts wrong values.")
    if error := first(_ERROR, said):
        return failed(Reason.WORKLOAD_ERROR, error.string)
    if not rows or not (bounds or average or _reaches_its_last_size(said, rows)):
        return failed(*failure(said, "gpu"))
    largest, notes = max(rows, key=lambda row: row.size_bytes), list(run.notes)
    broken = (found for found in matches(_ROW_START, said) if not _ROW.match(found.string))
    if any(int(found[1]) > largest.size_bytes for found in broken):
        detail = "Other output broke its largest message's row. Set NCCL_DEBUG_FILE to avoid that."
        return failed(Reason.INCOMPLETE, detail)
    if not is_measure(largest.bus_gb_s):
        detail = "Its bus bandwidth is 0, as it is with one rank or with very small messages."
        return failed(Reason.INCOMPLETE, detail)
    if average:
        notes.append(
            f"Its figures are the largest message's. The log's average is {average[1]} GB/s."
        )
    if not largest.checked:
        notes.append("The results were not checked.")
    by_size = {
        row.size_bytes: row for row in rows[:: -(-len(rows) // _MOST_SIZES)] if row.size_bytes
    }
    return replace(
        run,
        args={**run.args, "size_mib": f"{largest.size_bytes / 2**20:.6g}"},
        metrics={"bus_bandwidth": largest.bus_gb_s, "algorithm_bandwidth": largest.algorithm_gb_s},
        parts=[
            Part(f"{name}_bandwidth", value, size_bytes=size)
            for size, row in by_size.items()
            for name, value in (("bus", row.bus_gb_s), ("algorithm", row.algorithm_gb_s))
        ],
        notes=notes,
    )


def _reaches_its_last_size(said: Sequence[str], rows: list[_Row]) -> bool:
    """For a table that was copied without its last lines."""
    settings, step = first(_SETTINGS, said), first(_FACTOR, said)
    if not (settings and step):
        return False
    last, by = rows[-1].size_bytes, int(step[1])
    return (last * by if step[2] == "factor" else last + by) > int(settings[1]) * (1 + _ROUNDING)
