"""The shapes of the API's answers, for its documentation. Tests hold the answers to them."""

from datetime import datetime
from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel, Field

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


class _Ending(BaseModel):
    reason: str | None
    fault: Literal["user", "platform", "workload"] | None
    detail: str | None
    excerpt: list[Any]
    advice: str | None
    started_at: datetime | None
    finished_at: datetime | None


class Trial(_Ending):
    id: int
    number: int
    purpose: Literal["search", "measure", "profile", "imported"]
    state: Literal["assigned", "running", "succeeded", "failed", "cancelled", "lost"]
    batch_size: int | None
    fraction: float | None = Field(description="How far it is, from 0 to 1: an estimate.")
    left_s: float | None
    wall_time_s: float
    wall_time_from: str
    memory_bytes: int
    memory_from: str
    used_s: float | None
    peak_memory_bytes: int | None
    cpu_s: float | None
    energy_j: float | None = Field(description="From its start to its end.")
    price: float
    cost: float | None
    phases: list[dict[str, Any]]
    measurement: dict[str, Any] | None
    counts: bool = Field(description="Towards its run's result.")
    set_aside: str | None = Field(description="Why its measurement does not count.")
    doubts: list[dict[str, Any]]
    neighbours: list[dict[str, Any]]
    notes: list[str]
    environment: dict[str, Any]
    layers: list[dict[str, Any]]
    telemetry_thinned: bool


class _Terms(BaseModel):
    id: int
    name: str
    private: bool
    queue: str
    pool: str | None
    deadline: datetime | None
    budget: float | None
    cost: float


class Phase(BaseModel):
    throughput: float
    spread: float | None = Field(description="Standard deviation over the trials, as a share.")
    margin: float | None = Field(description="Half of the 95% interval, as a share.")
    low: float | None
    high: float | None
    median_s: float | None
    p95_s: float | None
    energy_j: float | None
    mean_power_w: float | None
    per_joule: float | None


class Summary(BaseModel):
    trials: int
    method: str
    timed_s: float | None
    lead_s: float = Field(description="From a trial's start to its first timed step.")
    step_s: float = Field(description="Of one iteration of every timed phase.")
    energy_j: float | None
    mean_power_w: float | None
    energy_method: str
    clock_mhz: float | None
    memory_clock_mhz: float | None
    temperature_c: float | None
    forward: Phase | None = None
    training: Phase | None = None


class Assessed(BaseModel):
    summary: Summary | None
    verdict: Literal["clean", "suspect", "unchecked"] | None
    standing: Literal["baseline", "steady", "regression", "unclear"] | None
    imported: bool
    setting: dict[str, Any] | None = Field(description="Of its card, as asked or as eco chose.")


class Run(_Terms, _Ending, Assessed, extra="allow"):
    """Also has each of its request fields. Once it is placed, they say what it got."""

    request: int
    title: str
    topology_title: str
    state: RunState
    waiting_for: str | None
    half_batch: int | None
    retried_in: int | None = Field(description="The request that retries it.")
    device: str | None
    device_model: str | None
    trials: list[Trial]
    parameters: int | None
    unit: str
    forward_throughput: float | None
    training_throughput: float | None
    provisional: bool = Field(description="Its figures are of its trials so far.")
    forward_flops: int | None
    training_flops: int | None
    forward_tflops: float | None
    training_tflops: float | None
    energy_j: float | None
    doubts: list[dict[str, Any]] = Field(description="Why it is suspect.")
    notes: list[str]
    fingerprint: dict[str, Any]
    against: dict[str, Any] | None = Field(description="Its baseline, and the change from it.")
    excluded: str | None = Field(description="Its owner's note.")
    pinned_at: datetime | None


class RunDetail(Run):
    place: int | None = Field(description="In its queue, from 1.")
    packages: dict[str, list[str]]


class LeftOut(BaseModel):
    field: str
    reason: str
    count: int
    runs: list[str] = Field(description="The first 20.")


class RequestSummary(_Terms):
    state: RequestState
    owner: str
    held: bool
    imported: bool
    simulated: bool
    notes: list[str]
    url: str
    created_at: datetime
    finished_at: datetime | None
    counts: dict[RunState, int]
    left_out: list[LeftOut]
    preset: int | None


class Request(RequestSummary):
    runs: list[Run] = Field([], description="Not with runs=false.")
    packages: dict[str, list[str]] = Field({}, description="By a trial's stack_digest.")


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
