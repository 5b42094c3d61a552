"""A sweep of power limits or clocks: its frontier, and the best setting for a given slowdown."""

from collections import defaultdict
from collections.abc import Hashable, Iterable

from benchmarks.analysis.sweet_spot import Operating, advise, frontier
from benchmarks.models import Run
from benchmarks.reports.documents import Document

USUAL_SLOWDOWN_PCT = 10.0


def curves_in(runs: Iterable[Run], phase: str) -> list[list[Run]]:
    """The results that differ only in their card's setting, where there are several."""
    groups: dict[Hashable, list[Run]] = defaultdict(list)
    for run in runs:
        if not run.eco and run.summary.get(phase, {}).get("per_joule"):
            groups[run.network_key, run.batch_size, run.device_id, run.stack_id, run.soak].append(
                run
            )
    return [group for group in groups.values() if len({run.card_setting for run in group}) > 1]


def curve_title(runs: list[Run]) -> str:
    return f"{runs[0].network_title}, {runs[0].stack}, on {runs[0].device}"


def sweet_spot(runs: list[Run], phase: str, slowdown: float) -> Document:
    """The reference is the card as it is, or without such a run the fastest setting."""
    from benchmarks.reports.clock_fits import fit_document, fit_of

    figures = [run.summary[phase] for run in runs]
    points = [Operating(one["throughput"], 1 / one["per_joule"]) for one in figures]
    first = max(range(len(runs)), key=lambda i: _as_reference(runs[i], points[i]))
    candidates = _candidates(runs, first)
    trusted = [points[index] for index in candidates]
    best = [candidates[index] for index in frontier(trusted)]
    advice, fitted = advise(trusted, points[first], slowdown), fit_of(runs, phase)
    assert advice is not None  # the reference itself is allowed
    listed = [
        {
            "run": run.pk,
            "setting": run.card_setting._asdict(),
            "name": str(run.card_setting),
            **point._asdict(),
            **{name: one[name] for name in ("margin", "mean_power_w")},
            "clock_mhz": run.summary["clock_mhz"],
            "verdict": run.verdict,
            "on_frontier": index in best,
        }
        for index, (run, point, one) in enumerate(zip(runs, points, figures, strict=True))
    ]
    return {
        "title": curve_title(runs),
        "unit": runs[0].unit,
        "phase": phase,
        "points": listed,
        "reference": listed[first],
        "reference_is_own": not runs[first].card_setting,
        "advice": {**vars(advice), "best": listed[candidates[advice.best]]},
        "fit": fitted and fit_document(fitted, runs[first], slowdown),
    }


def _as_reference(run: Run, point: Operating) -> tuple[bool, bool, float]:
    return not run.card_setting, run.verdict != "suspect", point.throughput


def _candidates(runs: list[Run], reference: int) -> list[int]:
    """A suspect result is advised only where there is no other beside the reference."""
    trusted = [i for i, run in enumerate(runs) if i == reference or run.verdict != "suspect"]
    return trusted if len(trusted) > 1 else list(range(len(runs)))
