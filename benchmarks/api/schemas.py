"""The shapes of the API's answers, for its documentation. Tests hold the answers to them."""

from datetime import datetime
from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel, Field

from benchmarks.answers.runs import LeftOut

_Item = TypeVar("_Item")

RequestState = Literal["queued", "running", "succeeded", "failed", "cancelled"]
RunState = Literal["queued", "preparing", "running", "succeeded", "failed", "cancelled"]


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
