"""Devices, queues and stacks."""

from pydantic import Field, JsonValue

from benchmarks.answers.base import Answer, Moment, TextOrNull
from benchmarks.hardware.health import Health
from benchmarks.hardware.links import Links
from benchmarks.states import Availability, InstallState


class Device(Answer, extra="allow"):
    """It also has its latest readings, named as in a run's telemetry. A missing one is null."""

    id: str
    kind: str
    model: str
    host: str
    pool: str | None
    state: Availability
    problem: TextOrNull
    price: float
    ranges: JsonValue = Field(description="Of its power limit and clocks, if they may be set.")
    index: int
    links: Links
    health: Health | None = Field(description="A card's, as it was last read.")
    faults: list[str] = Field(description="What its health shows to be wrong.")


class Queue(Answer):
    name: str
    policy: str
    default_wall_s: float
    max_wall_s: float | None
    default_memory_bytes: int | None
    max_memory_bytes: int | None
    devices: list[str] | None = Field(description="Null if it may use all.")
    share: float
    pool: str | None
    accepting: bool


class Waiting(Answer):
    run: int | None = Field(description="Null for somebody else's private one.")
    queue: str
    place: int
    waiting_for: TextOrNull
    start: Moment | None = Field(description="An estimate.")
    late: bool


class Install(Answer):
    id: int
    host: str
    engine: str
    state: InstallState
    digest: TextOrNull
    error: TextOrNull


class Stack(Answer):
    name: str
    title: TextOrNull
    framework: str
    source: TextOrNull
    version: TextOrNull
    device_kind: str
    cuda: TextOrNull
    cudnn: TextOrNull
    min_capability: TextOrNull
    max_capability: TextOrNull
    min_driver: TextOrNull
    untried: bool
    caution: TextOrNull
    engines: list[str]
    runs_on: list[str] = Field(description="The lab's device models that it fits.")
    installs: list[Install]
