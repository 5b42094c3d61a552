"""The reverse of a sweep: a list of runs, as the few fields that give them again."""

from collections.abc import Mapping, Sequence

from benchmarks.spec.configuration import without
from benchmarks.spec.fields import ARGUMENT
from benchmarks.spec.schema import DEFAULTS, FIELDS
from benchmarks.spec.written_request import nested
from benchmarks.workloads.registry import BUILT_IN

Fields = dict[str, object]

# What need not be said. A default that is a name, such as fp32, may depend on the lab or workload.
UNSAID = {
    name: field.kind.write(DEFAULTS[name])
    for name, field in FIELDS.items()
    if not isinstance(DEFAULTS[name], str)
}
_SWEPT = without((name for name, field in FIELDS.items() if field.sweeps), "batch_size")


def fold(runs: Sequence[Mapping[str, object]], terms: Mapping[str, object]) -> Fields:
    """`terms` are the request's own fields. The runs keep their order."""
    variants = [_flat(run) for run in runs]
    parameters = dict.fromkeys(n for one in variants for n in one if n.startswith(ARGUMENT))
    for name in reversed([*_SWEPT, *parameters, "batch_size"]):
        variants = _join_neighbours(variants, name)
    shared = {
        name: value
        for name, value in variants[0].items()
        if name != "name" and all(one.get(name) == value for one in variants)
    }
    own = [{n: value for n, value in one.items() if n not in shared} for one in variants]
    base = _flat({**terms, **shared})
    prototxt = {"prototxt": base.pop("prototxt")} if "prototxt" in base else {}
    listed = {"variants": list(map(nested, own))} if len(own) > 1 or own[0] else {}
    return {**nested(base), **listed, **prototxt}


def _flat(run: Mapping[str, object]) -> Fields:
    workload = BUILT_IN.get(str(run.get("topology")))
    unsaid = UNSAID | {"gpus": workload.fewest_gpus} if workload else UNSAID
    fields = {name: run[name] for name in FIELDS if run.get(name) not in (None, unsaid.get(name))}
    fields |= {name: value for name, value in run.items() if name.startswith(ARGUMENT)}
    if isinstance(args := run.get("args"), Mapping):
        fields |= {ARGUMENT + name: value for name, value in args.items()}
    return fields


def _join_neighbours(variants: list[Fields], name: str) -> list[Fields]:
    groups: list[tuple[Fields, dict[object, None]]] = []
    for one in variants:
        rest, value = {**one, name: None}, one.get(name)
        last, seen = groups[-1] if groups else ({}, {})
        if value is not None and rest == last and value not in seen and None not in seen:
            seen[value] = None
        else:
            groups.append((rest, {value: None}))
    joined = [
        {**rest, name: list(seen) if len(seen) > 1 else next(iter(seen))} for rest, seen in groups
    ]
    return [{n: value for n, value in one.items() if value is not None} for one in joined]
