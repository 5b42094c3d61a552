"""An acceptance as the API answers it, and as its mail tells it."""

from django.conf import settings

from benchmarks.acceptance.case import Case
from benchmarks.acceptance.checks import RULES
from benchmarks.acceptance.evidence import Card, Level
from benchmarks.acceptance.findings import Verdict
from benchmarks.acceptance.results import JudgedFigure
from benchmarks.answers import acceptances as answers
from benchmarks.hardware.health import Health
from benchmarks.models import Acceptance, CardVerdict, Run, State

_OUTCOMES = {
    Verdict.PASS: "passed",
    Verdict.FAIL: "failed",
    Verdict.INCONCLUSIVE: "is inconclusive",
}


def case_of(acceptance: Acceptance) -> Case:
    return Case(Level(acceptance.level), acceptance.cards, acceptance.observations)


def identity_of(case: Case, card: Card) -> Health:
    """As the card was at the end of its last trial."""
    readings = case.health(card)
    return readings[-1][1].latest if readings else Health()


def brief_answer(acceptance: Acceptance) -> answers.AcceptanceInBrief:
    return answers.AcceptanceInBrief.read(
        acceptance,
        url=settings.BENCHYARD_URL + acceptance.get_absolute_url(),
        host=acceptance.host_name,
        verdict=acceptance.verdict or None,
    )


def acceptance_answer(acceptance: Acceptance) -> answers.Acceptance:
    case, verdicts = case_of(acceptance), {one.device_id: one for one in acceptance.verdicts.all()}
    return answers.Acceptance(
        **dict(brief_answer(acceptance)),
        round=_round(acceptance),
        findings=[acceptance.host_problem] if acceptance.host_problem else [],
        notes=acceptance.notes,
        cards=[_card(case, card, verdicts.get(card.id)) for card in acceptance.cards],
        figures=[_figure(one) for verdict in verdicts.values() for one in verdict.figures],
    )


def _round(acceptance: Acceptance) -> answers.Round | None:
    if not (acceptance.is_open and (request := acceptance.request)):
        return None
    counts, doing = request.counts(), "Judging the results."
    open_runs = request.runs.filter(state__in=Run.OPEN).for_display()
    if run := open_runs.filter(state=State.RUNNING).first():
        doing = f"{run.topology_title} on {run.label.partition('. ')[2]}."
    elif run := open_runs.first():
        doing = "Its stack is being installed." if run.state == State.PREPARING else run.waiting_for
    return answers.Round(
        number=acceptance.rounds,
        request=request.pk,
        runs=sum(counts.values()),
        runs_ended=sum(count for state, count in counts.items() if state not in Run.OPEN),
        doing=doing,
    )


def _card(case: Case, card: Card, verdict: CardVerdict | None) -> answers.AcceptedCard:
    evidence = list(map(answers.Evidence.read, verdict.findings if verdict else ()))
    return answers.AcceptedCard(
        id=card.id,
        name=str(card),
        model=card.model,
        serial=identity_of(case, card).serial,
        verdict=Verdict(verdict.verdict) if verdict else None,
        findings=[f"{card}: {one.text}" for one in evidence if one.verdict is not Verdict.PASS],
        remarks=[f"{card}: {one.text}" for one in evidence if one.verdict is Verdict.PASS],
        evidence=evidence,
    )


def _figure(judged: JudgedFigure) -> answers.AcceptanceFigure:
    check = judged.figure.check
    return answers.AcceptanceFigure.read(
        judged,
        metric=check.metric,
        precision=check.precision,
        unit=RULES[check.metric].unit,
        cards=judged.figure.cards,
        value=judged.figure.value,
    )


def headline(acceptance: Acceptance) -> str:
    if acceptance.state == State.CANCELLED:
        return f"The {acceptance.level} acceptance of {acceptance.host_name} was cancelled"
    outcome = _OUTCOMES[Verdict(acceptance.verdict)]
    return f"The {acceptance.level} acceptance of {acceptance.host_name} {outcome}"


def subject_and_body(acceptance: Acceptance) -> tuple[str, str]:
    answer = acceptance_answer(acceptance)
    parts = [
        f"{headline(acceptance)}.",
        *answer.findings,
        *answer.notes,
        "\n".join(f"{card.name}: {card.verdict}" for card in answer.cards),
        *(f"{finding}." for card in answer.cards for finding in card.findings),
        f"The report: {answer.url}",
    ]
    return headline(acceptance), "\n\n".join(parts) + "\n"
