"""What trials use up beside devices. Each resource has its capacity."""

from dataclasses import dataclass
from typing import NamedTuple


class HostMemory(NamedTuple):  # a tuple hashes faster, and a pass hashes one for each busy card
    capacity: int
    host_id: int


@dataclass(frozen=True)
class UserCap:
    capacity: int
    user_id: int


@dataclass(frozen=True)
class QueueShare:
    capacity: int
    queue: str
    kind: str


Resource = HostMemory | UserCap | QueueShare
Uses = dict[Resource, int]
