"""A run's parts, arranged for its page: a table by card, heat maps of pairs, curves over sizes."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from benchmarks.analysis.intervals import Results
from benchmarks.analysis.measurements import RANK_STEP, Part
from benchmarks.metrics import Better
from benchmarks.wording import metric_value

_MOST_COLUMNS = 6
_BINARY_UNITS = ((2**30, "GiB"), (2**20, "MiB"), (2**10, "KiB"))


@dataclass(frozen=True)
class Cell:
    text: str
    shortfall_pct: int  # how far it is from the map's best, as a share of the larger of the two


@dataclass(frozen=True)
class HeatMap:
    heading: str
    rows: list[tuple[str, list[Cell | None]]]  # by the card that sends


@dataclass(frozen=True)
class Point:
    size_bytes: int
    size: str
    value: float
    line: str  # blank unless there is one for each card or pair


@dataclass(frozen=True)
class Curve:
    heading: str
    points: list[Point]


class Breakdowns:
    """`names` has a name for each rank."""

    def __init__(self, parts: Sequence[Part], results: Results, names: Sequence[str]) -> None:
        self._results, self.names = results, names
        self._by_card: dict[str, dict[int, float]] = defaultdict(dict)
        self._by_pair: dict[str, dict[tuple[int, int], float]] = defaultdict(dict)
        self._by_size: dict[str, list[Point]] = defaultdict(list)
        self.left_out = 0  # parts that have no place here
        for part in parts:
            self._place(part)

    def _place(self, part: Part) -> None:
        ranks = [rank for rank in (part.gpu, part.peer) if rank is not None]
        if any(rank >= len(self.names) for rank in ranks):
            self.left_out += 1
        elif part.size_bytes:
            line = " → ".join(self.names[rank] for rank in ranks)
            point = Point(part.size_bytes, _size(part.size_bytes), part.value, line)
            self._by_size[part.metric].append(point)
        elif part.gpu is not None and part.peer is not None:
            self._by_pair[part.metric][part.gpu, part.peer] = part.value
        elif part.gpu is not None and self._has_room_for(part.metric):
            self._by_card[part.metric][part.gpu] = part.value
        else:
            self.left_out += 1

    def _has_room_for(self, metric: str) -> bool:
        return metric in self._by_card or len(self._by_card) < _MOST_COLUMNS

    @property
    def card_headings(self) -> list[str]:
        return [self._heading(metric) for metric in self._by_card]

    def of_card(self, rank: int) -> list[tuple[str, str]]:
        """Each of `card_headings`, with this rank's figure."""
        return [
            (self._heading(metric), self._text(metric, values[rank]) if rank in values else "")
            for metric, values in self._by_card.items()
        ]

    @property
    def heat_maps(self) -> list[HeatMap]:
        return [self._heat_map(metric, values) for metric, values in self._by_pair.items()]

    @property
    def curves(self) -> list[Curve]:
        return [
            Curve(self._heading(metric), sorted(points, key=lambda point: point.size_bytes))
            for metric, points in self._by_size.items()
        ]

    def _heat_map(self, metric: str, values: Mapping[tuple[int, int], float]) -> HeatMap:
        """Colour goes by the distance from the best pair, so that noise stays pale."""
        result = self._results.get(metric)
        lower_is_better = result is not None and result.metric.better is Better.LOWER
        best = min(values.values()) if lower_is_better else max(values.values())

        def cell(pair: tuple[int, int]) -> Cell | None:
            if (value := values.get(pair)) is None:
                return None
            shortfall = abs(value - best) / (max(abs(value), abs(best)) or 1)
            return Cell(self._text(metric, value, 3), min(round(100 * shortfall), 100))

        ranks = range(len(self.names))
        rows = [(self.names[gpu], [cell((gpu, peer)) for peer in ranks]) for gpu in ranks]
        return HeatMap(self._heading(metric), rows)

    def _heading(self, metric: str) -> str:
        if metric == RANK_STEP:
            return "Own step (ms)"
        return self._results[metric].metric.heading if metric in self._results else metric

    def _text(self, metric: str, value: float, digits: int = 4) -> str:
        if metric == RANK_STEP:
            return metric_value(1000 * value, "ms", digits)
        unit = self._results[metric].metric.unit if metric in self._results else ""
        return metric_value(value, unit, digits)


def _size(count: int) -> str:
    scale, unit = next((one for one in _BINARY_UNITS if count >= one[0]), (1, "B"))
    return f"{count / scale:,.4g} {unit}"
