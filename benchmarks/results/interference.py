"""What is known of a measurement beyond its own trial: the rest of the host, and its run's past."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.db.models import Q, QuerySet

from benchmarks.analysis import card_errors, verdicts
from benchmarks.analysis.conditions import Window
from benchmarks.analysis.verdicts import Doubt, DoubtReason, Neighbour
from benchmarks.models import (
    AssetCopy,
    Checkout,
    Device,
    Install,
    InstallState,
    Run,
    State,
    Trial,
)
from benchmarks.models.acceptances import failed_cards
from benchmarks.models.prepared import Given, IsAmong, Prepared
from benchmarks.runner.plan import Outcome

_SIMULATED = "Simulated: these figures describe no real hardware."
_SPAN = ("started_at", "finished_at")
_DURING = Q(started_at__lt=Given("last")) & (
    Q(finished_at__gt=Given("first")) | Q(state__in=[State.RUNNING, InstallState.BUILDING])
)


def assess_trial(trial: Trial, outcome: Outcome) -> dict[str, object]:
    """The trial's doubts, notes and neighbours."""
    measured, environment = outcome.measurement, outcome.environment
    if not (measured and trial.started_at):
        return {}
    neighbours = list(_neighbours(trial, trial.started_at, measured.windows))
    busy_above = settings.BENCHYARD_BUSY_SHARES[trial.device.kind]
    notes = [_SIMULATED] if settings.BENCHYARD_SIMULATED else []
    notes += verdicts.remarks(measured, environment)
    names = _card_names({*measured.by_device, *outcome.health})
    notes += card_errors.remarks(outcome.health, names)
    if trial.run.search_from and (
        retreated := trial.run.trials.filter(batch_size__gt=trial.batch_size or 0).first()
    ):
        notes.append(
            f"The search found a batch of {retreated.batch_size:,}, but a whole measurement did "
            "not fit at that size."
        )
    return {
        "doubts": [
            *card_errors.doubts(outcome.health, names),
            *_of_failed_cards(trial),
            *verdicts.doubts(
                measured, environment, neighbours, busy_above, names, _length(trial.run)
            ),
        ],
        "notes": notes,
        "neighbours": neighbours,
    }


def _length(run: Run) -> verdicts.Length:
    if run.iterations:
        return verdicts.Length.ASKED
    return verdicts.Length.AUTO if run.workload.takes("iterations") else verdicts.Length.FIXED


def _of_failed_cards(trial: Trial) -> Iterator[Doubt]:
    if trial.run.request.for_acceptance:
        return
    failed_in = failed_cards()
    for card, name in _card_names(failed_in.keys() & trial.device_ids).items():
        text = f"{name} failed acceptance {failed_in[card]}. After a repair, accept its host again."
        yield Doubt(
            DoubtReason.FAILED_ACCEPTANCE, text, device=card if trial.further_devices else None
        )


def _card_names(ids: set[str]) -> dict[str, str]:
    return {card: f"GPU {index}" for card, index in _numbers.raw_rows(ids)} if ids else {}


@Prepared
def _numbers() -> QuerySet[Device, tuple[str, int]]:
    return Device.objects.filter(IsAmong("pk")).values_list("pk", "index")


@Prepared
def _builds() -> QuerySet[Install]:
    builds = Install.objects.filter(_DURING, host=Given("host")).select_related("stack")
    was_built = Q(built=True) | ~Q(state=InstallState.READY)  # or it was only looked for
    return builds.filter(was_built).only(*_SPAN, "stack__name")


@Prepared
def _fetches() -> QuerySet[AssetCopy]:
    return AssetCopy.objects.filter(_DURING, host=Given("host")).select_related("pinned")


@Prepared
def _set_ups() -> QuerySet[Checkout]:
    return Checkout.objects.filter(_DURING, install__host=Given("host"), built=True).only(*_SPAN)


@Prepared
def _trials() -> QuerySet[Trial]:
    trials = Trial.objects.filter(_DURING, device__host=Given("host"))
    shown = ("further_devices", "device__index", "run__request__private", "run__request__project")
    return trials.select_related("device", "run__request").only(*_SPAN, *shown)


def _neighbours(trial: Trial, began: datetime, windows: list[Window]) -> Iterator[Neighbour]:
    """A pool is one host to the scheduler, but its jobs may be on any of its nodes."""
    if trial.device.is_slot:
        return
    start_s, end_s = min(start for start, _ in windows), max(end for _, end in windows)
    first, last = (began + timedelta(seconds=seconds) for seconds in (start_s, end_s))

    def span(row: Trial | Install | AssetCopy | Checkout) -> tuple[float, float]:
        since, until = row.started_at or first, row.finished_at or last
        return max((since - began).total_seconds(), start_s), min(
            (until - began).total_seconds(), end_s
        )

    during: dict[str, Any] = {"host": trial.device.host_id, "first": first, "last": last}
    for build in _builds.instances(**during):
        yield Neighbour("install", f"the install of {build.stack.name}", span(build))
    for copy in _fetches.instances(**during):
        yield Neighbour("install", f"the fetch of {copy.pinned.name}", span(copy))
    for checkout in _set_ups.instances(**during):
        yield Neighbour("install", "the set-up of a project", span(checkout))
    for other in _trials.instances(**during):
        if other.device_id in trial.device_ids:
            continue
        hidden = (
            not other.run.request.is_open_to_all and other.run.request_id != trial.run.request_id
        )
        name = "a private run" if hidden else f"run {other.run_id}"
        more = f" and {len(other.device_ids) - 1} more" if other.further_devices else ""
        yield Neighbour("trial", f"{name} on GPU {other.device.index}{more}", span(other))
