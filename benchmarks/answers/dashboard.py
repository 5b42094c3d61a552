"""The lab over a period, for its administrators."""

from pydantic import Field

from benchmarks.answers.base import Answer
from benchmarks.states import Availability


class Trouble(Answer):
    place: str
    state: Availability
    why: str


class QueueLoad(Answer):
    """A wait is from submission to the run's first start."""

    queue: str
    waiting: int
    running: int
    oldest_s: float | None
    started: int
    median_wait_s: float | None
    p95_wait_s: float | None


class Utilisation(Answer):
    """The part of the period in which a trial ran on a GPU, or held it."""

    device: str
    hours: float
    percent: float


class Failures(Answer):
    """A trial that failed may have been followed by a good one, and a run can fail without any."""

    reason: str
    summary: str
    runs: int
    trials: int


class UserUsage(Answer):
    user: str
    cost: float
    trials: int
    gpu_hours: float
    cpu_hours: float
    trials_with_energy: int
    energy_wh: float | None = Field(description="Of whole trials, on the devices that report it.")


class Applicant(Answer):
    id: int
    email: str


class Dashboard(Answer):
    days: int
    devices: dict[Availability, int]
    trouble: list[Trouble]
    queues: list[QueueLoad]
    utilisation: list[Utilisation]
    trials: int
    failures: list[Failures]
    users: list[UserUsage]
    awaiting_approval: list[Applicant]
    unsent_mail: int
