"""Holding cards at a setting for one trial. The way back is written down first."""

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
    """Yields what to record. Without a setting no card is touched."""
    if not setting:
        yield {}
        return
    try:
        with nvml.session():
            for uuid in uuids:  # they are of one model, so each takes the same core clock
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
    """Returns why some card is not yet as it was, or nothing. It holds up none of the others."""
    problems = []
    for uuid, undos in spool.undos().items():
        try:
            _restore_card(uuid, undos)
        except (nvml.NvmlUnavailable, nvml_control.Refused, DeviceLost) as error:
            problems.append(str(error))
        else:
            spool.forget_undos(uuid)
    return "; ".join(dict.fromkeys(problems))


def _restore_card(uuid: str, undos: list[nvml_control.Undo]) -> None:
    with nvml.session():
        try:
            nvml_control.undo(uuid, undos)
        except (nvml_control.Refused, DeviceLost):
            cards, silent = nvml.discover()
            if silent or uuid in (card.id for card in cards):  # else it has been taken out
                raise
