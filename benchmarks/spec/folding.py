"""The reverse of a sweep: a list of runs, as the few fields that give them again."""

from collections.abc import Mapping, Sequence
from typing import Any

from benchmarks.spec.fields import ARGUMENT, FIELDS
from benchmarks.spec.given import nested
from benchmarks.spec.sweeps import SWEPT

Fields = dict[str, Any]

_USUAL = {
    **dict.fromkeys(["iterations", "warmup"], "auto"),
    **dict.fromkeys(["weight_update", "profiling", "exclusive", "eco", "private"], False),
    "gpu_boost": "on",
}


def fold(runs: Sequence[Mapping[str, Any]], terms: Mapping[str, Any]) -> Fields:
    """`terms` are the request's own fields. The runs keep their order."""
    variants = [_flat(run) for run in runs]
    parameters = dict.fromkeys(n for one in variants for n in one if n.startswith(ARGUMENT))
    for name in reversed([*SWEPT[:-1], *parameters, SWEPT[-1]]):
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


def _flat(run: Mapping[str, Any]) -> Fields:
    fields = {name: run[name] for name in FIELDS if run.get(name) not in (None, _USUAL.get(name))}
    fields |= {name: value for name, value in run.items() if name.startswith(ARGUMENT)}
    return fields | {ARGUMENT + name: value for name, value in (run.get("args") or {}).items()}


def _join_neighbours(variants: list[Fields], name: str) -> list[Fields]:
    groups: list[tuple[Fields, dict[Any, None]]] = []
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
