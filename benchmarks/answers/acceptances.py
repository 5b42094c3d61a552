"""Acceptances of hosts."""

from pydantic import Field

from benchmarks.acceptance.evidence import Level
from benchmarks.acceptance.findings import Kind, Verdict
from benchmarks.acceptance.references import Source
from benchmarks.answers.base import Answer, Moment, TextOrNull
from benchmarks.states import State


class Evidence(Answer):
    kind: Kind
    verdict: Verdict = Field(description="`pass` for a remark.")
    text: str
    runs: list[int]


class AcceptedCard(Answer):
    id: str
    name: str = Field(description='Such as "GPU 5".')
    model: str
    serial: str | None
    verdict: Verdict | None = Field(description="Null until the acceptance has ended.")
    findings: list[str] = Field(description="Why it did not pass.")
    remarks: list[str] = Field(description="What is worth knowing, and no fault.")
    evidence: list[Evidence] = Field(description="The findings and remarks, with their runs.")


class AcceptanceFigure(Answer):
    metric: str
    precision: TextOrNull
    unit: str
    cards: list[str]
    value: float = Field(description="The median of `trials`.")
    trials: list[float]
    runs: list[int]
    references: dict[Source, float] = Field(description="What it was held against.")
    peak: float | None
    verdict: Verdict = Field(description="By those references alone.")


class Round(Answer):
    number: int
    request: int
    runs: int
    runs_ended: int
    doing: str = Field(description="The run that is under way, or why none is.")


class AcceptanceInBrief(Answer):
    id: int
    url: str
    host: str
    level: Level
    state: State = Field(description="`succeeded` once it has come to its end, with any verdict.")
    verdict: Verdict | None = Field(description="The worst of its cards'. Null until it has ended.")
    created_at: Moment
    finished_at: Moment | None


class Acceptance(AcceptanceInBrief):
    round: Round | None = Field(description="Null once it has ended.")
    findings: list[str] = Field(description="Those of the host, such as a card that is missing.")
    notes: list[str]
    cards: list[AcceptedCard]
    figures: list[AcceptanceFigure]


class WeeklyAcceptance(Answer):
    host: str
    level: Level
    weekday: str
    at: str = Field(description="HH:MM, in the time zone of whoever set it up.")
    due_at: Moment
    problem: TextOrNull
