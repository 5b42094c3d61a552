"""One module for each aggregate. A state changes only through `Stateful.move`."""

from benchmarks.models.catalogue import Install, Stack
from benchmarks.models.hosts import Device, Host
from benchmarks.models.requests import Request, Run
from benchmarks.models.streams import Chunk, TelemetryBlock
from benchmarks.models.trials import Lease, Trial

__all__ = [
    "Chunk",
    "Device",
    "Host",
    "Install",
    "Lease",
    "Request",
    "Run",
    "Stack",
    "TelemetryBlock",
    "Trial",
]
