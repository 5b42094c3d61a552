"""Watching a card's health while it works. Use it inside a session."""

import math
import time
from collections import Counter
from contextlib import suppress

import pynvml

from benchmarks.hardware.health import Health, PcieLink, TrialHealth
from benchmarks.hardware.nvml_health import pcie_link_now, read_health
from benchmarks.hardware.nvml_queries import attempt, handle_of, optional
from benchmarks.hardware.readings import DeviceLost, Reading

_BUSY_PCT = 50  # below this a card may stay in a power state that slows its PCIe link
_LOOK_SECONDS = 1.0
_WAIT_MS = 1
_MOST_EVENTS_AT_ONCE = 1000  # a broken card can send them without end


class CardWatch:
    """The counters are read only at the start and the end, when nothing is being timed."""

    def __init__(self, uuid: str) -> None:
        self._handle = handle_of(uuid)
        self._before = read_health(self._handle)
        self._after: Health | None = None
        self._events = _xid_events_of(self._handle)
        self._xids: Counter[int] | None = None if self._events is None else Counter()
        self._links: Counter[PcieLink] = Counter()
        self._link_read_at = -math.inf
        self._events_read_at = time.monotonic()

    @property
    def seen(self) -> TrialHealth:
        """So far. The PCIe link is the usual one, since the first look may catch it speeding up."""
        return TrialHealth(
            before=self._before,
            after=self._after,
            pcie_under_load=max(self._links, key=self._by_frequency, default=None),
            xids=None if self._xids is None else dict(self._xids),
        )

    def look(self, reading: Reading) -> None:
        """Call it with each of the card's readings. It asks the card only once a second."""
        now = time.monotonic()
        busy = (reading.utilization_pct or 0) >= _BUSY_PCT
        if busy and now - self._link_read_at >= _LOOK_SECONDS:
            self._link_read_at = now
            if link := pcie_link_now(self._handle):
                self._links[link] += 1
        if now - self._events_read_at >= _LOOK_SECONDS:
            self._events_read_at = now
            self._take_events()

    def finish(self) -> None:
        """A lost card has no last reading, but its events may tell why it was lost."""
        self._take_events()
        with suppress(DeviceLost):
            self._after = read_health(self._handle)
        if self._events is not None:
            _free(self._events)
            self._events = None

    def _by_frequency(self, link: PcieLink) -> tuple[int, int, int]:
        return self._links[link], link.generation, link.width

    def _take_events(self) -> None:
        if self._events is None or self._xids is None:
            return
        with suppress(DeviceLost):
            for _ in range(_MOST_EVENTS_AT_ONCE):
                if not (event := optional("nvmlEventSetWait_v2", self._events, _WAIT_MS)):
                    return
                self._xids[event.eventData] += 1


def _xid_events_of(handle: object) -> object:
    """An event set that gathers them from now on, or None where the driver sends none."""
    if (events := optional("nvmlEventSetCreate")) is None:
        return None
    code = None
    with suppress(DeviceLost):  # the card's next reading reports that
        kind = pynvml.nvmlEventTypeXidCriticalError
        _, code = attempt("nvmlDeviceRegisterEvents", handle, kind, events)
    if code != pynvml.NVML_SUCCESS:
        _free(events)
        return None
    return events


def _free(events: object) -> None:
    with suppress(pynvml.NVMLError):
        pynvml.nvmlEventSetFree(events)
