"""What the load generator is asked to do, and what it records of each request."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple, Sequence


class Targets(NamedTuple):
    """The longest latencies with which a request counts as goodput."""

    ttft_ms: float | None = None
    tpot_ms: float | None = None
    e2e_ms: float | None = None


@dataclass(frozen=True)
class Load:
    url: str
    model: str
    requests: int
    concurrency: int | None = None
    rate: float | None = None  # Poisson arrivals a second, in place of a concurrency
    prompt_tokens: int = 512  # as the server counts: with its chat template and the shared prefix
    output_tokens: int = 128
    shared_prefix_tokens: int = 0
    prompts: Sequence[str] = field(default=(), repr=False)  # in place of random ones
    seed: int = 0
    targets: Targets = field(default_factory=Targets)
    stall_s: float = 60.0
    api_key: str = field(default="", repr=False)

    def __post_init__(self) -> None:
        if (self.concurrency is None) == (self.rate is None):
            raise ValueError("A load has either a concurrency or a rate.")


class Cause(Enum):
    """Why a request failed."""

    UNREACHABLE = "could not connect"
    STATUS = "had an error status"
    STREAM = "had an error in the answer"
    DROPPED = "broke off"
    STALLED = "stalled"
    EMPTY = "had no token"
    NOT_SENT = "went unsent"


@dataclass(frozen=True)
class Failure:
    cause: Cause
    text: str
    status: int | None = None  # HTTP's


@dataclass(frozen=True)
class Request:
    """One request's own figures. A latency that it never reached is None, as is a missing count."""

    due_s: float  # since the load began
    ended_s: float
    late_ms: float = 0.0  # by which the generator sent it after it was due
    connect_ms: float = 0.0
    ttft_ms: float | None = None
    tpot_ms: float | None = None
    e2e_ms: float | None = None
    chunks: int = 0  # that held text
    output_tokens: int = 0
    counted_by_server: bool = False  # otherwise each chunk was taken for a token
    prompt_tokens: int | None = None
    cached_tokens: int | None = None
    failure: Failure | None = None

    def misses(self, targets: Targets) -> list[str]:
        """The names of the targets that it missed. A failed request misses all."""
        own = (self.ttft_ms, self.tpot_ms, self.e2e_ms)
        return [
            name
            for name, target, latency in zip(Targets._fields, targets, own)
            if self.failure or (target is not None and (latency or 0) > target)
        ]


@dataclass
class Recording:
    """All that was seen of one load."""

    requests: list[Request] = field(default_factory=list)  # in the order of their ends
    # Between the chunks of answers that succeeded. Counted, so that long loads need little memory.
    gaps_us: Counter[int] = field(default_factory=Counter)
    lags_ms: list[float] = field(default_factory=list)  # of the generator's own regular beat
    busy_share: float = 0.0  # of one core, that the generator used
    shortage: str = ""  # the system's words, if it ran out of files or ports
    gave_up: bool = False

    @property
    def duration_s(self) -> float:
        return max(request.ended_s for request in self.requests)

    @property
    def succeeded(self) -> list[Request]:
        return [request for request in self.requests if not request.failure]

    @property
    def failures(self) -> list[Failure]:
        return [request.failure for request in self.requests if request.failure]


def rank_of(percentile: int, count: int) -> int:
    """The nearest rank: how many of `count` values must be at or below their percentile."""
    return -(-percentile * count // 100)
