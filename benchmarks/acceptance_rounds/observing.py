"""Reading what the runs of a round have shown, and what earlier acceptances found."""

from collections import defaultdict
from collections.abc import Iterator

from django.db.models import Max, Q

from benchmarks.acceptance.case import Case
from benchmarks.acceptance.checks import RULES
from benchmarks.acceptance.evidence import (
    BURN_IN,
    Check,
    Condition,
    EarlierFigure,
    Figure,
    Level,
    Observation,
    Task,
)
from benchmarks.acceptance.findings import Verdict
from benchmarks.acceptance_rounds.starting import label_of
from benchmarks.analysis.verdicts import DoubtReason
from benchmarks.hardware.health import TrialHealth
from benchmarks.models import Acceptance, CardVerdict, Device, Run, State, Trial
from benchmarks.reasons import Reason
from benchmarks.wording import fact


def observe_round(acceptance: Acceptance) -> Iterator[Observation]:
    """At least one for each task, so that none is ever run twice."""
    case = Case(Level(acceptance.level), acceptance.cards)
    rows = Run.objects.filter(request=acceptance.request_id or 0, request__deleted=False)
    runs = {run.label: run for run in rows.prefetch_related("trials__health_records")}
    lost = set(
        Device.objects.filter(pk__in=case.cards).exclude(problem="").values_list("pk", flat=True)
    )
    left_out = acceptance.request.left_out if acceptance.request else []
    for number, task in enumerate(acceptance.tasks):
        if not (run := runs.get(label_of(case, number, task))):
            reason = Reason.STACK_UNAVAILABLE if left_out else Reason.CANCELLED
            yield Observation(
                None, task, reason=reason, detail=" ".join(one["reason"] for one in left_out)
            )
            continue
        trials = [trial for trial in run.trials.all() if trial.started_at]
        yield from (_of_trial(case, task, trial) for trial in trials)
        gone = tuple(card for card in task.cards if card in lost)
        if not trials or (gone and run.state != State.SUCCEEDED):
            reason_given = Reason.DEVICE_LOST if gone else run.reason
            yield Observation(run.pk, task, reason=reason_given, detail=run.detail, at_fault=gone)


def _of_trial(case: Case, task: Task, trial: Trial) -> Observation:
    health = {record.device_id: record.health for record in trial.health_records.all()}
    # A busy host matters to a figure of the host's, and a card's own are made not to depend on it.
    on_a_card = case.cards[task.cards[0]].is_gpu
    disturbing = {DoubtReason.FOREIGN_PROCESS}
    if not (on_a_card and all(RULES[name].of_the_card for name in trial.metrics if name in RULES)):
        disturbing.add(DoubtReason.BUSY_HOST)
    return Observation(
        trial.run_id,
        task,
        figures=tuple(_figures(task, trial)) if trial.counts else (),
        conditions={
            card: _condition(trial, position, card, health.get(card))
            for position, card in enumerate(task.cards)
        },
        setup=_setup(trial),
        disturbed=any(doubt.reason in disturbing for doubt in trial.doubts),
        reason=trial.reason,
        detail=trial.detail,
        at_fault=tuple(trial.faulty_devices or ()),
    )


def _figures(task: Task, trial: Trial) -> Iterator[Figure]:
    """A metric's parts by card or by pair, or else its one value for all the task's cards."""
    found: dict[tuple[str, tuple[str, ...]], list[float]] = defaultdict(list)
    for part in trial.measurement.parts if trial.measurement else ():
        positions = [at for at in (part.gpu, part.peer) if at is not None]
        if positions and max(positions) < len(task.cards):
            found[part.metric, tuple(sorted(task.cards[at] for at in positions))].append(part.value)
    for name in trial.metrics.keys() - {name for name, _ in found}:
        found[name, tuple(sorted(task.cards))].append(trial.metrics[name])
    load_s = task.seconds if task.workload == BURN_IN else 0
    for (name, cards), values in found.items():
        if name in RULES and (value := min(values)) > 0:  # of a pair, the slower direction
            yield Figure(Check(name, task.precision, load_s), cards, value)


def _condition(trial: Trial, position: int, card: str, health: TrialHealth | None) -> Condition:
    if not (whole := trial.measurement):
        return Condition(health=health)
    own = whole.by_device.get(card, whole)
    wrong = (p.value for p in whole.parts if p.metric == "wrong_results" and p.gpu == position)
    return Condition(
        own.conditions.temperature_c,
        own.conditions.highest_temperature_c,
        own.conditions.clock_mhz,
        own.mean_power_w,
        tuple(own.conditions.slowdowns),
        round(sum(wrong)),
        health,
    )


def _setup(trial: Trial) -> str:
    facts = trial.environment
    driver, limit_w = facts.get("driver"), facts.get("power_limit_w")
    named = [
        facts.get("stack"),
        driver and f"driver {driver}",
        limit_w and f"a limit of {fact(limit_w)} W",
    ]
    return ", ".join(filter(None, named))


def earlier_figures(acceptance: Acceptance) -> Iterator[EarlierFigure]:
    """All of its own cards', and the latest of each other card of their models. Oldest first."""
    models, own = {card.model for card in acceptance.cards}, [card.id for card in acceptance.cards]
    alike = CardVerdict.objects.filter(device__model__in=models, acceptance__state=State.SUCCEEDED)
    latest = alike.order_by().values("device").annotate(last=Max("pk")).values("last")
    rows = alike.filter(Q(device__in=own) | Q(pk__in=latest))
    for model, host_id, figures in rows.values_list("device__model", "acceptance__host", "figures"):
        for one in figures:
            if one.verdict is not Verdict.FAIL:
                here, doubted = host_id == acceptance.host_id, one.verdict is not Verdict.PASS
                yield EarlierFigure(one.figure, model, one.setup, here, doubted)
