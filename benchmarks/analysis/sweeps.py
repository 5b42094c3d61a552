"""A sweep's results as series against one of the fields that it swept."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

Fields = Mapping[str, object]


@dataclass(frozen=True)
class Series:
    names: tuple[tuple[str, object], ...]  # the fields that set it apart, with their values
    repeat: int  # from 1; equal rows of a plan are not averaged, and do not hide each other
    members: list[int]  # indexes into the results


def swept(asked: Sequence[Fields]) -> list[str]:
    names = dict.fromkeys(name for run in asked for name in run)
    return [name for name in names if len({run.get(name) for run in asked}) > 1]


def independent(asked: Sequence[Fields], x: str) -> list[str]:
    """The other swept fields, less those that follow from the ones before them."""
    kept: list[str] = []
    for name in swept(asked):
        if name != x and _count(asked, [*kept, name]) > _count(asked, kept):
            kept.append(name)
    return kept


def series(
    results: Sequence[Fields], x: str, by: Sequence[str], confounders: Sequence[str] = ()
) -> list[Series]:
    """A confounder that differs within a series splits it, though nobody swept it."""
    names = list(by)
    for name in confounders:
        if _count(results, [*names, name]) > _count(results, names):
            names.append(name)
    seen: Counter[Hashable] = Counter()
    found: dict[Hashable, Series] = {}
    for index, result in enumerate(results):
        key = tuple((name, result.get(name)) for name in names)
        seen[key, result.get(x)] += 1
        repeat = seen[key, result.get(x)]
        found.setdefault((key, repeat), Series(key, repeat, [])).members.append(index)
    return list(found.values())


def _count(runs: Sequence[Fields], names: Sequence[str]) -> int:
    return len({tuple(run.get(name) for name in names) for run in runs})
