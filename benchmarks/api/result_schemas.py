"""The shape of the planner's answer."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field

from benchmarks.api.schemas import RequestState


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
