"""What a user can tell about old logs, where the logs themselves are silent."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

from pydantic import TypeAdapter

from benchmarks.spec import dates, kinds, values
from benchmarks.spec.names import WORKLOAD, one_topology
from benchmarks.spec.problems import quoted, refusal
from benchmarks.spec.written_request import read_each
from benchmarks.workloads.job import MAX_BATCH, NETWORK_PRECISIONS
from benchmarks.workloads.networks.topologies import TOPOLOGIES

# The networks that a log can be of, with their titles.
NETWORK_TITLES = {name: one.title for name, one in TOPOLOGIES.items()}
AS_LOGGED = "logged"  # as a correction's topology


@dataclass(frozen=True)
class Told:
    name: str = ""
    topology: str = ""
    gpu_model: str = ""
    batch_size: int | None = None
    precision: str = ""
    date: datetime | None = None
    private: bool = False


@dataclass(frozen=True)
class Correction:
    """Changes to an imported run. A blank field leaves its value as it is."""

    date: datetime | None = None
    gpu_model: str = ""
    topology: str = ""


def _date(value: object) -> datetime:
    day = dates.day_in(values.text(value))
    moment = datetime(day.year, day.month, day.day, 12, tzinfo=UTC)  # that day in most zones
    if day.year < 2000 or (moment - datetime.now(UTC)).days > 0:
        raise ValueError(f"Name a day from 2000 up to today, not {quoted(value)}.")
    return min(moment, datetime.now(UTC))


_READERS: dict[str, Callable[[object], object]] = {
    "name": values.text,
    "topology": lambda value: values.one_of("topology", value, TOPOLOGIES),
    "gpu_model": values.text,
    "batch_size": lambda value: values.count(value, 1, MAX_BATCH),
    "precision": kinds.choice("precision", NETWORK_PRECISIONS).read,
    "date": _date,
    "private": values.boolean,
}


def read_told(fields: Mapping[str, object]) -> Told:
    return TypeAdapter(Told).validate_python(read_each(_with_one_topology(fields), _READERS))


def read_correction(fields: Mapping[str, object]) -> Correction:
    readers = {name: _READERS[name] for name in ("date", "gpu_model")}
    readers["topology"] = lambda value: values.one_of("topology", value, [*TOPOLOGIES, AS_LOGGED])
    if not (given := read_each(_with_one_topology(fields), readers)):
        raise refusal("date", "Give a date, a GPU model or a topology.")
    return TypeAdapter(Correction).validate_python(given)


def _with_one_topology(fields: Mapping[str, object]) -> dict[str, object]:
    rest = dict(fields)
    rest["topology"] = one_topology(fields.get("topology"), rest.pop(WORKLOAD, None))
    return rest
