"""The health of a trial's cards, from its start to its end."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace

from benchmarks.hardware import nvml
from benchmarks.hardware.health import TrialHealth
from benchmarks.hardware.nvml_health import read_health
from benchmarks.hardware.nvml_queries import handle_of
from benchmarks.hardware.nvml_watch import CardWatch
from benchmarks.hardware.readings import DeviceLost, Reading
from benchmarks.runner.spool import Spool


class HealthWatch:
    """What it has seen is also in the spool, for the agent to find if this process dies."""

    def __init__(self, card_ids: Sequence[str], spool: Spool) -> None:
        self._card_ids, self._spool = card_ids, spool
        self._watches: dict[str, CardWatch] = {}
        self._spooled: dict[str, TrialHealth] = {}

    @property
    def seen(self) -> dict[str, TrialHealth]:
        return {uuid: watch.seen for uuid, watch in self._watches.items()}

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Use it inside an NVML session. The cards are read side by side, to save time."""
        with ThreadPoolExecutor() as threads:
            started = zip(self._card_ids, threads.map(_watch, self._card_ids), strict=True)
            self._watches = {uuid: watch for uuid, watch in started if watch}
        try:
            self._write_down()
            yield
        finally:
            with ThreadPoolExecutor() as threads:
                list(threads.map(CardWatch.finish, self._watches.values()))

    def look(self, readings: Sequence[Reading]) -> None:
        """With one reading of each of the trial's devices."""
        for uuid, reading in zip(self._card_ids, readings, strict=False):
            if watch := self._watches.get(uuid):
                with suppress(DeviceLost):  # the card's next reading reports that
                    watch.look(reading)
        self._write_down()

    def _write_down(self) -> None:
        if (seen := self.seen) != self._spooled:
            self._spool.write_health(seen)
            self._spooled = seen


def _watch(uuid: str) -> CardWatch | None:
    try:
        return CardWatch(uuid)
    except DeviceLost:  # the card's first reading reports that
        return None


def health_left_in(spool: Spool) -> dict[str, TrialHealth]:
    """Of a trial whose runner died: what it had seen, with the cards' counters as they are now."""
    health = spool.health()
    if health:
        with suppress(nvml.NvmlUnavailable), nvml.session():
            for uuid, seen in health.items():
                with suppress(DeviceLost):
                    health[uuid] = replace(seen, after=read_health(handle_of(uuid)))
    return health
