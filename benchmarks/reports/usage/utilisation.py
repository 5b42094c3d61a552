"""How much of its time in the lab each GPU was held by a trial."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import timedelta
from itertools import chain

from django.db.models import QuerySet, Sum

from benchmarks.answers.dashboard import Utilisation
from benchmarks.models import Device, Usage
from benchmarks.reports.usage.coverage import Coverage
from benchmarks.reports.usage.ledger import HOUR_S, card_name, every_device
from benchmarks.reports.usage.periods import ALL_TIME, Period
from benchmarks.reports.usage.scopes import Counted, Scope, own_gpus


def utilisation(period: Period) -> list[Utilisation]:
    """A card that was not in the lab during the period is left out."""
    held_s, found = _seconds_held(period), []
    own = set(own_gpus().order_by().values_list("pk", flat=True))
    for card in every_device.instances():
        if card.pk in own and (present_s := _seconds_present(card, period)):
            found.append(
                Utilisation(
                    device=card_name(card),
                    device_id=card.pk,
                    hours=held_s[card.pk] / HOUR_S,
                    hours_in_lab=present_s / HOUR_S,
                    percent=100 * held_s[card.pk] / present_s,
                )
            )
    return found


def percent_of_all(cards: Iterable[Utilisation]) -> float | None:
    listed = list(cards)
    present = sum(card.hours_in_lab for card in listed)
    return 100 * sum(card.hours for card in listed) / present if present else None


def _seconds_present(card: Device, period: Period) -> float:
    left_at = card.removed_at if card.removed else None
    return period.seconds_shared(card.added_at, left_at or period.until)


def _seconds_held(period: Period) -> dict[str, float]:
    """The database adds up all trials but the few that reach over an end of the period. Those ended
    in a gap, since a span with one of them is left a gap. Other devices than GPUs are included."""
    scope, coverage = Scope(Counted.HELD, period), Coverage.of(period, period.since)
    past = scope.sums(coverage).values_list("device").annotate(Sum("held_s"))
    held_s: dict[str, float] = defaultdict(float, past)
    reaching_over = []
    for gap in coverage.gaps:
        ended = _ended_in(gap, period)
        within = ended.filter(started_at__gte=period.since).values_list("device")
        for card, used_s in within.annotate(Sum("used_s")):
            held_s[card] += used_s
        reaching_over.append(ended.filter(started_at__lt=period.since))
    later = Coverage.of(Period(period.until, ALL_TIME.until), period.until)
    reaching_over += (_ended_in(gap, period) for gap in later.gaps)
    times = (rows.values_list("device", "started_at", "used_s") for rows in reaching_over)
    for card, start, used_s in chain.from_iterable(times):
        assert start  # `_ended_in` has only trials that started
        held_s[card] += period.seconds_shared(start, start + timedelta(seconds=used_s))
    for card, start in scope.open_leases().values_list("device", "trial__started_at"):
        held_s[card] += period.seconds_shared(start or period.until, period.until)
    return held_s


def _ended_in(gap: Period, period: Period) -> QuerySet[Usage]:
    """The ledger's entries that ended in the gap, and started before the period's end."""
    return Usage.objects.filter(gap.holds("finished_at"), started_at__lt=period.until)
