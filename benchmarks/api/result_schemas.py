"""The shapes of the answers that put results side by side, and of the planner's."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from benchmarks.api.schemas import Assessed, RequestState


class Result(Assessed, extra="allow"):
    id: int
    request: int
    name: str
    title: str
    unit: str
    device_model: str
    stack: str | None
    finished_at: datetime


class Change(BaseModel):
    change: float = Field(description="As a share of the reference: -0.1 is 10% less.")
    low: float | None
    high: float | None
    conclusion: Literal["faster", "slower", "no measurable difference", "cannot tell"]


class ComparedResult(Result):
    changes: dict[Literal["forward", "training"], Change]
    interleaved: bool
    unlike: list[str]
    cautions: list[str]
    why: dict[Literal["fingerprint", "conditions", "layers"], list[dict[str, Any]]]


class Group(BaseModel):
    reference: Result
    differs_in: list[str]
    runs: list[ComparedResult]


class Comparison(BaseModel):
    varying: list[str]
    across: str | None
    groups: list[Group]
    unmatched: list[Result]
    left_out: list[dict[str, Any]]


class Series(BaseModel):
    card: str | None
    name: str
    baseline: Result | None
    runs: list[Result] = Field(description="`changed` names a new driver or stack.")


class Trend(BaseModel):
    title: str
    device_model: str
    unit: str
    older: int = Field(description="How many results are left off.")
    series: list[Series]


class Ranked(Result):
    throughput: float
    margin: float | None
    per_joule: float | None
    cost_per_million: float | None
    per_price: float | None = Field(description="Throughput for each 1,000 of purchase price.")


class Table(BaseModel):
    about: str
    device_kind: str | None
    unit: str
    rows: list[Ranked]


class Leaderboard(BaseModel):
    topology: str
    by: str
    phase: str
    tables: list[Table]


class SweetSpot(BaseModel):
    title: str
    unit: str
    phase: str
    points: list[dict[str, Any]]
    reference: dict[str, Any]
    reference_is_own: bool = Field(description="If not, the reference is the fastest setting.")
    advice: dict[str, Any] = Field(description="The best point, its saving and its slowdown.")
    fit: dict[str, Any] | None = Field(description="Of the model, for a sweep of clocks.")


class Simulation(BaseModel):
    id: int
    title: str
    state: RequestState
    progress: float
    detail: str | None
    options: dict[str, Any]
    notes: list[str]
    created_at: datetime
    results: list[dict[str, Any]] = Field([], description="One for each policy. Not in lists.")
