"""Holding a card at a setting for one trial. The way back is written down first."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from benchmarks.hardware import nvml, nvml_control
from benchmarks.hardware.readings import DeviceLost
from benchmarks.hardware.settings import Setting
from benchmarks.runner.spool import Spool
from benchmarks.workloads.events import Fact


@contextmanager
def held_at(setting: Setting, uuids: Sequence[str], spool: Spool) -> Iterator[dict[str, Fact]]:
    """Yields what to record. Without a setting the card is not touched."""
    if not setting:
        yield {}
        return
    uuid, *others = uuids
    if others:  # the spool keeps the way back for one card
        raise nvml_control.Refused("A power limit or a clock can be held only on a single card.")
    try:
        with nvml.session():
            core = nvml_control.Controls(uuid, partial(spool.write_undos, uuid)).apply(setting)
        yield {
            "setting": str(setting),
            "held_clock_mhz": core,
            "held_memory_clock_mhz": setting.memory_clock,
            "held_power_limit_w": setting.power_limit,
        }
    finally:
        restore(spool)  # if it fails, the undos stay for the agent


def restore(spool: Spool) -> str:
    """Returns why the card is not yet as it was, or nothing."""
    uuid, undos = spool.undos()
    if undos:
        try:
            with nvml.session():
                cards, silent = nvml.discover()
                if silent or uuid in (card.id for card in cards):  # else it has been taken out
                    nvml_control.undo(uuid, undos)
        except (nvml.NvmlUnavailable, nvml_control.Refused, DeviceLost) as error:
            return str(error)
        spool.forget_undos()
    return ""
