"""What trials use up beside devices. Each resource has its capacity."""

from dataclasses import dataclass


@dataclass(frozen=True)
class HostMemory:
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
