"""The lab's own history as a job set for the planner. Importing this loads SciPy."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np
from django.db.models import Count, Q, Sum

from accounts.models import User
from benchmarks.models import Run, RunQuerySet, State, clock
from benchmarks.models.run_queries import with_metrics
from benchmarks.planner.fitting import Fit
from benchmarks.planner.jobs import MAX_JOBS, BadJobs, Jobs
from benchmarks.reports.clock_fits import fit_of
from benchmarks.reports.runs import metric_names
from benchmarks.reports.sweet_spots import curves_in

_SWEPT_RUNS_READ = 5000
_SEVERAL_CARDS = (
    "A run on several GPUs is a job for each of them, and the planner may start those apart."
)
_AS_IT_IS = Q(setting=[None, None, None, True])


class _Row(NamedTuple):
    """A run, with the sums over those of its trials whose energy was read."""

    pk: int
    network_key: str
    device_model: str
    finished_at: datetime
    submitted_at: datetime
    deadline: datetime | None
    gpus: int | None  # a demand need not name it
    seconds: float
    joules: float


def lab_jobs(user: User, days: int, allowance: float) -> tuple[Jobs, list[str]]:
    """Each GPU run that the user may see, with notes on what was assumed.

    A run without a deadline may take `allowance` longer, from its submission, than it really did.
    """
    done = Run.objects.visible_to(user).filter(
        state=State.SUCCEEDED, device_kind="gpu", imported=False
    )
    recent = done.filter(finished_at__gte=clock.now() - timedelta(days=days))
    with_energy = Q(trials__energy_j__isnull=False)
    latest = (
        recent.filter(_AS_IT_IS)
        .values_list(
            "pk",
            "network_key",
            "device_model",
            "finished_at",
            "request__created_at",
            "request__deadline",
            "demand__gpus",
        )
        .annotate(
            seconds=Sum("trials__used_s", filter=with_energy),
            joules=Sum("trials__energy_j"),
        )
        .alias(known=Count("trials", with_energy))
        .filter(known__gt=0)
        .order_by("-pk")[:MAX_JOBS]
    )
    runs = [_Row(*columns) for columns in latest]
    named = [job for run in runs for job in _by_card(run)][:MAX_JOBS][::-1]
    rows = [row for _, row in named]
    if not rows:
        raise BadJobs(
            f"No GPU run of the last {days} days has its energy, at the card's own settings."
        )
    fits, first = _fits(done), min(row.submitted_at for row in rows)
    own = [fits.get((row.network_key, row.device_model)) for row in rows]
    numbers = np.array(
        [_job(row, fit, first, allowance) for row, fit in zip(rows, own, strict=True)]
    )
    jobs = Jobs(np.array([name for name, _ in named]), *numbers.T)
    notes = _notes(own, recent.count() - len({row.pk for row in rows}), allowance)
    if any((row.gpus or 1) > 1 for row in rows):
        notes.append(_SEVERAL_CARDS)
    return jobs, notes


def _by_card(run: _Row) -> list[tuple[str, _Row]]:
    """The planner's jobs have one GPU each, so each card is a job with its share of the energy."""
    if (cards := run.gpus or 1) == 1:
        return [(f"run-{run.pk}", run)]
    share = run._replace(joules=run.joules / cards)
    return [(f"run-{run.pk}-{rank}", share) for rank in reversed(range(cards))]


def _fits(runs: RunQuerySet) -> dict[tuple[str, str], Fit]:
    """The latest sweep of clocks for each network and model."""
    swept = runs.comparable().filter(request__sweeps_settings=True).order_by("-pk")
    latest = with_metrics(swept[:_SWEPT_RUNS_READ])
    found: dict[tuple[str, str], Fit] = {}
    for name in metric_names(latest):
        for curve in curves_in(latest, name):
            key = (curve[0].network_key, curve[0].device_model)
            if key not in found and (fitted := fit_of(curve, name)):
                found[key] = fitted.fit
    return found


def _job(row: _Row, fit: Fit | None, first: datetime, allowance: float) -> list[float]:
    """In the order of a job file's columns. Without a fit, clocks change nothing."""
    submitted, minutes, watts = row.submitted_at, row.seconds / 60, row.joules / row.seconds
    due = row.deadline or submitted + (row.finished_at - submitted) * (1 + allowance)
    fixed, by_core, by_memory = _shares(fit.time if fit else (1, 0, 0))
    scaled = by_core + by_memory
    return [
        (submitted - first).total_seconds() / 60,
        minutes / max((due - submitted).total_seconds() / 60, minutes),
        *(minutes * scaled, minutes * fixed, by_core / scaled if scaled else 0),
        *(watts * share for share in _shares(fit.power if fit else (1, 0, 0))),
    ]


def _shares(weights: Sequence[float]) -> list[float]:
    return [weight / sum(weights) for weight in weights]


def _notes(fits: list[Fit | None], left_out: int, allowance: float) -> list[str]:
    fitted = len(list(filter(None, fits)))
    notes = [
        f"{fitted:,} of the {len(fits):,} jobs have a fitted sweep of clocks; for the others, "
        "clocks change nothing. The planner takes all GPUs to be alike.",
        f"A run without a deadline may end {allowance:.0%} later than it did, counted from its "
        "submission.",
    ]
    if fitted:
        notes.append(
            "The planner may choose clocks beyond those that were swept: that is extrapolation."
        )
    if left_out:
        notes.append(
            f"Left out: {left_out:,} without a reading of energy, or at a set power limit or clock."
        )
    return notes
