"""A job set, and its CSV file."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from benchmarks.planner.model import Flags, Floats, Indices
from benchmarks.planner.number_table import listed, read_table
from benchmarks.spec.problems import quoted
from benchmarks.text_files import csv_cell

MAX_JOBS = 50_000
MAX_JOB_FILE_BYTES = 16 * 2**20

# Beyond 1e8 minutes, a float no longer tells a late job from a punctual one.
_RANGES = {
    "arrival": (0, 1e8),
    "utilization": (1e-9, 1e6),
    "D": (0, 1e6),
    "t0": (0, 1e6),
    "delta": (0, 1),
    "power_basic": (0, 1e6),
    "gamma": (0, 1e6),
    "cg": (0, 1e6),
}
COLUMNS = ("job_id", *_RANGES)


class BadJobs(ValueError):
    """Its text is for the user."""


@dataclass(frozen=True, eq=False)
class Jobs:
    job_id: NDArray[np.generic]
    arrival: Floats
    utilization: Floats
    D: Floats
    t0: Floats
    delta: Floats
    power_basic: Floats
    gamma: Floats
    cg: Floats

    def __post_init__(self) -> None:
        for name in COLUMNS:
            column = np.asarray(getattr(self, name), str if name == "job_id" else float)
            object.__setattr__(self, name, column)
            if column.shape != (self.job_id.size,):
                raise BadJobs(f"{name} needs one value for each job.")

    def __len__(self) -> int:
        return len(self.job_id)

    def __getitem__(self, which: Indices | Flags | slice) -> "Jobs":
        return Jobs(*(getattr(self, name)[which] for name in COLUMNS))

    @property
    def allowed(self) -> Floats:
        """The minutes from arrival to deadline."""
        return (self.t0 + self.D) / self.utilization

    @property
    def deadline(self) -> Floats:
        return self.arrival + self.allowed


def read_jobs(content: bytes) -> Jobs:
    if len(content) > MAX_JOB_FILE_BYTES:
        raise BadJobs(f"A job file may have {MAX_JOB_FILE_BYTES // 2**20} MiB. Split it.")
    try:
        table = read_table(content, COLUMNS, MAX_JOBS)
    except ValueError as error:
        raise BadJobs(str(error)) from None
    jobs = Jobs(np.array(table.names), *np.array(table.numbers).T.copy())
    validate(jobs, lambda index: f"Row {table.rows[index]}")
    return jobs


def validate(jobs: Jobs, place: Callable[[int], str] = lambda index: f"Job {index + 1}") -> None:
    if not 1 <= len(jobs) <= MAX_JOBS:
        raise BadJobs(f"A job set has from 1 to {MAX_JOBS:,} jobs, not {len(jobs):,}.")
    if faults := [f"{place(index)}: {said}" for index, said in sorted(_faults(jobs, place))]:
        raise BadJobs(listed(faults))


def _faults(jobs: Jobs, place: Callable[[int], str]) -> Iterator[tuple[int, str]]:
    for name, (low, high) in _RANGES.items():
        column, least = getattr(jobs, name), np.format_float_positional(low, trim="-")
        for index in np.flatnonzero(~((low <= column) & (column <= high))).tolist():
            yield index, f"{name} must be from {least} to {high:,.0f}, not {column[index]:.10g}."
    for index in np.flatnonzero(abs(jobs.t0) + abs(jobs.D) < 1e-9).tolist():
        yield index, "The job takes no time. Give it a D or a t0 above 0."
    seen: dict[str, int] = {}
    for index, name in enumerate(jobs.job_id.tolist()):
        if (first := seen.setdefault(name, index)) != index:
            yield index, f"{place(first)} already has the job_id {quoted(name)}."


def jobs_csv(jobs: Jobs) -> str:
    return as_csv(COLUMNS, (getattr(jobs, name) for name in COLUMNS))


def as_csv(header: Sequence[str], columns: Iterable[NDArray[np.generic]]) -> str:
    """At full precision."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(header)
    writer.writerows(zip(*(map(csv_cell, column.tolist()) for column in columns), strict=True))
    return text.getvalue()
