"""What an ended trial cost, whose turn it used, and what it teaches about like runs."""

from decimal import ROUND_DOWN, Decimal

from django.db.models import Case, F, QuerySet, Value, When

from accounts.models import User
from benchmarks.access_policy import Audience
from benchmarks.models import (
    Device,
    Lease,
    Request,
    Run,
    Span,
    State,
    Team,
    Trial,
    Usage,
    WorkHistory,
    clock,
)
from benchmarks.models.money import SMALLEST
from benchmarks.models.prepared import Given, Prepared
from benchmarks.reasons import Fault
from benchmarks.runner.plan import Outcome


@Prepared
def _leases() -> QuerySet[Lease]:
    return Lease.objects.filter(trial=Given("trial"))


@Prepared
def _owner() -> QuerySet[User]:
    return User.objects.filter(pk=Given("pk")).only("device_seconds", "counted_at")


@Prepared
def _history() -> QuerySet[WorkHistory]:
    return WorkHistory.objects.filter(
        work_key=Given("work_key"), purpose=Given("purpose"), model=Given("model")
    )


def leases_of(trial: Trial) -> list[Lease]:
    return _leases.instances(trial=trial.pk)


def usage_of(trial: Trial, outcome: Outcome) -> dict[str, object]:
    """A trial whose worker died counts up to its last word. It costs nothing until it is billed."""
    used_s = (
        trial.progress.get("elapsed_s", 0) if outcome.duration_s is None else outcome.duration_s
    )
    return {
        "used_s": used_s,
        "cpu_s": outcome.cpu_s,
        "energy_j": outcome.energy_j,
        "peak_memory_bytes": outcome.peak_memory_bytes,
        "cost": Decimal(0),
    }


def book(trial: Trial, outcome: Outcome) -> None:
    """Records an ended trial's time and usage. Call it once, under the scheduling lock."""
    _enter_in_ledger(trial, list(outcome.energy_by_device_j.values()) or [trial.energy_j])
    if not (used_s := trial.used_s):
        return
    run, now = trial.run, clock.now()
    Device.objects.filter(pk__in=trial.device_ids).update(used_s=F("used_s") + used_s)
    [owner], card_s = _owner.instances(pk=run.request.owner_id), used_s * len(trial.device_ids)
    User.objects.filter(pk=owner.pk).update(
        device_seconds=owner.recent_device_seconds(now) + card_s, counted_at=now
    )
    if run.request.team_id:
        team = Team.objects.filter(pk=run.request.team_id)
        team.update(device_seconds=team.get().recent_device_seconds(now) + card_s, counted_at=now)
    if trial.state == State.SUCCEEDED:
        known = _history_of(trial)
        known.remember(used_s, trial.peak_memory_bytes, trial.energy_j)
        known.save(update_fields=["trials"] if known.pk else None)


def _history_of(trial: Trial) -> WorkHistory:
    """The row for its kind of work and its request's audience. It may be a new one."""
    user_id, team_id = trial.run.request.private_to or Audience()
    kind = {"work_key": trial.run.work_key, "purpose": trial.purpose, "model": trial.device.model}
    for known in _history.instances(**kind):
        if (known.private_to_id, known.private_to_team_id) == (user_id, team_id):
            return known
    return WorkHistory(**kind, private_to_id=user_id, private_to_team_id=team_id)


def bill(trial: Trial, *, tried_again: bool) -> None:
    """Charges for a trial, once its run has been updated. The user does not pay for what the
    platform discards, and that includes earlier trials that this one has set aside."""
    run = trial.run
    if not (trial.price or run.cost):
        return
    for discarded in run.trials.exclude(set_aside="").filter(cost__gt=0):
        _set_cost(discarded, run, Decimal(0))
    fault = trial.cause and trial.cause.fault(run.author)
    if trial.price and fault != Fault.PLATFORM and not (trial.cause and tried_again):
        _set_cost(trial, run, _charge(trial))


def _charge(trial: Trial) -> Decimal:
    """The second or two that it takes to stop a trial is not charged for."""
    billed_s = min(trial.used_s or 0, trial.wall_time.total_seconds())
    limits = [(trial.price * Decimal(billed_s) / 3600).quantize(SMALLEST)]
    if trial.reserved is not None:
        limits.append(trial.reserved)
    request = Request.objects.only("cost", "cost_limit").get(pk=trial.run.request_id)
    if request.cost_limit is not None:
        limits.append(max(request.cost_limit - request.cost, Decimal(0)))
    return min(limits)


def _set_cost(trial: Trial, run: Run, cost: Decimal) -> None:
    more = cost - (trial.cost or 0)
    Trial.objects.filter(pk=trial.pk).update(cost=cost)
    # Its cards are of one model, and share alike. The first takes what rounding leaves.
    share = (cost / len(trial.device_ids)).quantize(SMALLEST, ROUND_DOWN)
    first = cost - share * (len(trial.device_ids) - 1)
    shares = Case(When(position=0, then=Value(first)), default=Value(share))
    Usage.objects.filter(trial_id=trial.pk, ran_here=True).update(cost=shares)
    Span.outdate(trial.finished_at)
    Run.objects.filter(pk=run.pk).update(cost=F("cost") + more)
    Request.objects.filter(pk=run.request_id).update(cost=F("cost") + more)


def _enter_in_ledger(trial: Trial, energies_j: list[float | None]) -> None:
    copied = ("state", "reason", "started_at", "finished_at", "used_s")
    cards = trial.cards_read
    energy_of = dict(zip(cards, energies_j, strict=False))
    idle = [one.device_id for one in leases_of(trial) if one.device_id not in trial.device_ids]
    Usage.objects.bulk_create(
        Usage(
            trial_id=trial.pk,
            run_id=trial.run_id,
            user_id=trial.run.request.owner_id,
            team_id=trial.run.request.team_id,
            device_id=held,
            ran_here=held in cards,
            position=cards.index(held) if held in cards else 0,
            energy_j=energy_of.get(held),
            **{name: getattr(trial, name) for name in copied},
        )
        for held in (*cards, *idle)
    )
    Span.outdate(trial.finished_at)
