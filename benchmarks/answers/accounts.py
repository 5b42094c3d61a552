"""A user's own account, and what they keep in it."""

from pydantic import Field, JsonValue

from benchmarks.answers.base import Answer, Moment, TextOrNull
from benchmarks.states import State


class Account(Answer):
    email: str
    name: str
    time_zone: str
    administrator: bool


class Token(Answer):
    id: int
    name: str
    prefix: str
    created_at: Moment
    used_at: Moment | None
    expires_at: Moment | None
    read_only: bool


class NewToken(Token):
    token: str | None = Field(description="It is not stored, so a replayed answer has null.")


class Preset(Answer):
    id: int
    name: str
    owner: str
    team: str | None = Field(description="The team that its fields name, and that shares it.")
    fields: dict[str, JsonValue]
    repeat: str
    weekday: str
    at: str
    skips_unchanged: bool
    bisects: bool
    due_at: Moment | None
    problem: TextOrNull = Field(description="Why its last turn submitted nothing.")


class SimulationSummary(Answer):
    id: int
    title: str
    state: State
    progress: float
    detail: TextOrNull
    options: dict[str, JsonValue]
    notes: list[str]
    created_at: Moment


class Simulation(SimulationSummary):
    results: list[dict[str, JsonValue]] = Field(description="One for each policy.")


class Download(Answer):
    id: int
    state: State
    progress: float
    file_name: str
    runs: int
    detail: TextOrNull
    created_at: Moment
    expires_at: Moment | None
