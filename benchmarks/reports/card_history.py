"""A card's health and its runs over its whole life, as far as a reader may see them."""

from collections.abc import Iterable
from dataclasses import replace

from django.db.models import Q, QuerySet

from accounts.models import User
from benchmarks.answers import cards as answers
from benchmarks.hardware.health import TrialHealth
from benchmarks.models import Device, HealthRecord, Run, RunQuerySet, Trial


def runs_on(card: Device, reader: User) -> RunQuerySet:
    """Newest first. A run's own column has only the first of its cards."""
    as_further_card = card.health_records.filter(position__gt=0).values("run_id")
    runs = Run.objects.filter(Q(device=card) | Q(pk__in=as_further_card))
    return runs.visible_to(reader).order_by("-pk")


def record_ids(card: Device, *, incidents_only: bool) -> QuerySet[HealthRecord, int]:
    """Newest first."""
    records = card.health_records.filter(eventful=True) if incidents_only else card.health_records
    return records.order_by("-pk").values_list("pk", flat=True)


def records_for(reader: User, ids: Iterable[int]) -> list[answers.HealthRecord]:
    """The counters are the card's, so every user sees them. Whose work it was may be hidden."""
    records = list(HealthRecord.objects.filter(pk__in=list(ids)).order_by("-pk"))
    trials = Trial.objects.filter(pk__in=[one.trial_id for one in records if one.trial_id])
    by_id = trials.only("run_id", "number").in_bulk()
    runs = Run.objects.filter(pk__in={trial.run_id for trial in by_id.values()})
    visible = set(runs.visible_to(reader).values_list("pk", flat=True))
    shown = {pk: trial for pk, trial in by_id.items() if trial.run_id in visible}
    return [record_answer(record, shown.get(record.trial_id)) for record in records]


def record_answer(record: HealthRecord, trial: Trial | None) -> answers.HealthRecord:
    """Without its trial, it tells nothing of the work that was done."""
    return answers.HealthRecord.read(
        record.health if trial else _of_the_card_alone(record.health),
        device=record.device_id,
        rank=record.position,
        host=record.host_name,
        index=record.index,
        read_at=record.read_at,
        run=trial and trial.run_id,
        trial=trial and trial.number,
    )


def _of_the_card_alone(seen: TrialHealth) -> TrialHealth:
    """Less the workload's own Xid events, and the power limit that its run may have set."""
    return replace(
        seen,
        before=replace(seen.before, power_limit_w=None),
        after=seen.after and replace(seen.after, power_limit_w=None),
        xids=seen.xids and {code: seen.xids[code] for code in seen.card_xids},
    )
