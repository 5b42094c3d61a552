"""What makes two runs the same, for each purpose. All of it follows from the roles of fields."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from datetime import timedelta

from benchmarks.spec.fields import Role
from benchmarks.spec.schema import RUN_FIELDS, RunSpec
from benchmarks.workloads.protocol import Workload


def _with_role(*roles: Role) -> list[str]:
    return [name for role in roles for name, field in RUN_FIELDS.items() if field.role is role]


def without(names: Iterable[str], *left_out: str) -> list[str]:
    return [name for name in names if name not in left_out]


WORK = list(dict.fromkeys(["topology", "args", "batch_size", *_with_role(Role.WORK)]))
STEP = [*WORK, *_with_role(Role.IMPLEMENTATION)]
CONDITIONS = _with_role(Role.CONDITION)
CONFIGURATION = [*STEP, *CONDITIONS]
CARD_SETTING = [name for name in CONDITIONS if RUN_FIELDS[name].compared_as == "setting"]
# Runs that differ only in these do the same work, so a request has them to compare them.
RIVALS = _with_role(Role.IMPLEMENTATION, Role.VARIANT)
# Runs that differ in one of these have figures that mean different things, on any one device.
MEANING = without([*WORK, *CONDITIONS], "gpu_model")
_TRIAL = without([*CONFIGURATION, *_with_role(Role.LENGTH)], "gpu_model", "eco")


def configuration_key(measured: RunSpec, workload: Workload) -> str:
    """Equal for runs that share a baseline and a trend, whatever their variant.

    `measured` has the batch size, the device model and the card's setting that the run got.
    """
    return next(_keys([measured], CONFIGURATION, workload.digest))


def work_key(spec: RunSpec, workload: Workload) -> str:
    """Equal for runs whose trials should take the same time and memory on one device model."""
    return next(work_keys([spec], workload))


def work_keys(sizes: Sequence[RunSpec], workload: Workload) -> Iterator[str]:
    """The `work_key` of each of these runs, which differ only in their batch size."""
    return _keys(sizes, _TRIAL, workload.digest, workload.script_digest)


def network_keys(sizes: Sequence[RunSpec], workload: Workload) -> Iterator[str]:
    """The key of each of these runs, which differ only in their batch size. It is equal for runs
    whose steps do the same, on any device and at any setting."""
    return _keys(sizes, STEP, workload.digest, workload.script_digest)


def _keys(sizes: Sequence[RunSpec], names: list[str], *digests: str | None) -> Iterator[str]:
    """Keys are stored, so a change to this text needs a migration that computes them afresh."""
    shared = {**sizes[0].chosen(names), "args": dict(sizes[0].args)}
    shared.pop("batch_size", None)
    for spec in sizes:
        text = _KEY_ENCODER.encode([shared | spec.chosen(["batch_size"]), *digests])
        yield hashlib.sha256(text.encode()).hexdigest()[:32]


_KEY_ENCODER = json.JSONEncoder(sort_keys=True, default=timedelta.total_seconds)


def values_of(spec: RunSpec, names: Iterable[str]) -> Hashable:
    """Equal for runs that agree in these fields. The order of `args` does not count."""
    own = vars(spec)
    return tuple(frozenset(spec.args) if name == "args" else own[name] for name in names)


def _fields_by_aspect() -> dict[str, list[str]]:
    found = defaultdict(list)
    for name in (*CONFIGURATION, *_with_role(Role.VARIANT)):
        field = RUN_FIELDS.get(name)
        found[(field and field.compared_as) or name].append(name)
    return dict(found)


_FIELDS_BY_ASPECT = _fields_by_aspect()
_OWN_LABELS = {"args": "Arguments", "setting": "Power limit and clocks"}
# What a comparison can tell runs apart by, with its label. It matches runs in this order.
ASPECTS = {
    **{name: _OWN_LABELS.get(name) or RUN_FIELDS[name].label for name in _FIELDS_BY_ASPECT},
    "script": "Script",
    "card": "Card",
}


def aspects_of(spec: RunSpec, workload: Workload, card: str | None) -> dict[str, Hashable]:
    """A run's value of each of `ASPECTS`. `card` is the one that it asked for, if it did."""
    found = {aspect: values_of(spec, names) for aspect, names in _FIELDS_BY_ASPECT.items()}
    topology = (found["topology"], workload.digest)
    return {**found, "topology": topology, "script": workload.script_digest, "card": card}
