"""Keeping what a trial saw of its cards' health."""

from collections.abc import Mapping
from dataclasses import replace

from django.db.models import QuerySet

from benchmarks.hardware.health import TrialHealth
from benchmarks.models import Device, HealthRecord, Trial, clock
from benchmarks.models.prepared import Given, IsAmong, Prepared


@Prepared
def _kept() -> QuerySet[HealthRecord, tuple[int]]:
    return HealthRecord.objects.filter(trial=Given("trial")).order_by().values_list("pk")


@Prepared
def _cards() -> QuerySet[Device]:
    return Device.objects.filter(IsAmong("pk")).select_related("host").only("index", "host__name")


def keep_health(trial: Trial, health: Mapping[str, TrialHealth]) -> None:
    """`health` is by the id of the card that was read, which in a pool is not the trial's slot.

    It is kept once, even if the trial was ended without it: a card may be what silenced its host.
    """
    if not health or _kept.raw_rows(trial=trial.pk):
        return
    cards = _cards.instances(health)
    in_order = trial.cards_read
    HealthRecord.objects.bulk_create(
        HealthRecord(
            trial=trial,
            run_id=trial.run_id,
            device=card,
            position=in_order.index(card.pk)
            if card.pk in in_order
            else list(health).index(card.pk),
            host_name=card.host.name,
            index=card.index,
            read_at=trial.finished_at or clock.now(),
            eventful=bool(health[card.pk].incidents),
            health=health[card.pk],
        )
        for card in cards
    )
    for card_id, seen in health.items():
        # A limit that was set for the trial ends with it.
        latest = replace(seen.latest, power_limit_w=None) if trial.run.card_setting else seen.latest
        Device.objects.filter(pk=card_id).update(health=latest)
