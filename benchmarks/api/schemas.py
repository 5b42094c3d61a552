"""The shapes of the API's answers, for its documentation. Tests hold the answers to them."""

from datetime import datetime
from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel, Field

from benchmarks.answers.runs import LeftOut

_Item = TypeVar("_Item")

RequestState = Literal["queued", "running", "succeeded", "failed", "cancelled"]
RunState = Literal["queued", "preparing", "running", "succeeded", "failed", "cancelled"]
Repeat = Literal["never", "nightly", "weekly"]
Weekday = Literal["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]


class Error(BaseModel):
    field: str
    message: str = Field(description="For a file, it starts with the row or line.")


class Errors(BaseModel):
    errors: list[Error]


class Page(BaseModel, Generic[_Item]):
    count: int
    next: str | None
    items: list[_Item]


class Quote(BaseModel):
    runs: int
    planned: list[dict[str, Any]] = Field(description="The request fields and title of each run.")
    left_out: list[LeftOut]
    runs_with_history: int
    start: datetime | None
    finish: datetime | None
    cost: float | None
    energy_kwh: float | None = Field(description="Of the devices, for the runs_with_energy.")
    runs_with_energy: int
    upper_limits: dict[str, bool]
    notes: list[str]


class Preset(BaseModel):
    id: int
    name: str
    fields: dict[str, Any]
    repeat: Repeat
    weekday: Weekday
    at: str
    due_at: datetime | None
    problem: str | None = Field(description="Why its last turn submitted nothing.")


class Device(BaseModel, extra="allow"):
    """Also has the other readings that telemetry has."""

    id: str
    kind: Literal["gpu", "cpu"]
    model: str
    host: str
    state: str
    problem: str | None
    price: float
    temperature_c: float | None
    clock_mhz: float | None
    power_w: float | None


class Waiting(BaseModel):
    run: int | None = Field(description="Null for somebody else's private one.")
    queue: str
    place: int
    waiting_for: str | None
    start: datetime | None = Field(description="An estimate.")
    late: bool


class Token(BaseModel):
    id: int
    name: str
    prefix: str
    created_at: datetime
    used_at: datetime | None


class NewToken(Token):
    token: str | None = Field(description="It is not stored, so a replayed answer has null.")


class Account(BaseModel):
    email: str
    name: str
    time_zone: str
    administrator: bool
