"""Which cards may take a power limit or clocks, and what "all" of them stands for."""

from collections.abc import Iterator, Sequence

from benchmarks.hardware.settings import Setting
from benchmarks.scheduling.fleet import DeviceView, Fleet
from benchmarks.spec.planned import PlannedRun
from benchmarks.spec.problems import Problem, refusal
from benchmarks.spec.schema import WHOLE_RANGE, RunSpec

_USUAL = {**Setting()._asdict(), "eco": False}
_WITH_A_RANGE = ("power_limit", "gpu_clock", "memory_clock")


def setting_objection(device: DeviceView, setting: Setting, eco: bool = False) -> Problem | None:
    if not (setting or eco):
        return None
    asked = {**setting._asdict(), "eco": eco}
    field = next(name for name, value in asked.items() if value != _USUAL[name])
    if device.kind != "gpu":
        return Problem(field, "Only a GPU's power limit and clocks can be set.")
    if device.pool:
        return Problem(field, "In a pool the cards are Slurm's, so their settings are left alone.")
    if not device.allows_settings:
        cause = f"{device.host} may not change its cards' power limits or clocks"
        return Problem(field, f"{cause}. An administrator can allow it under Admin > Hosts.")
    if eco and not (device.ranges.power_w or device.ranges.clocks_mhz):
        return Problem(field, f"The {device.model} has no power limit or clocks that can be set.")
    if found := device.ranges.objection(setting):
        return Problem(found[0], f"The {device.model} {found[1]}.")
    return None


def refusal_by_all(devices: Sequence[DeviceView], setting: Setting, eco: bool) -> Problem | None:
    """Why no device takes the setting, in the words of the one that comes nearest. Else None."""
    nearest = sorted(devices, key=lambda one: (one.kind != "gpu", not one.allows_settings))
    problems = [setting_objection(device, setting, eco) for device in nearest]
    return problems[0] if problems and all(problems) else None


def beyond_every_card(fleet: Fleet, field: str, value: object) -> str | None:
    """Why the lab cannot take that value, whatever the request's other fields say."""
    if field not in _USUAL:
        return None
    alone = RunSpec.model_validate({field: value})
    problem = refusal_by_all(fleet.enabled_devices, alone.setting, alone.eco)
    return problem.message if problem else None


def over_the_range(spec: PlannedRun, devices: Sequence[DeviceView]) -> list[PlannedRun]:
    """The card as it is comes first, for the others to be measured against."""
    if problem := refusal_by_all(devices, Setting(), eco=True):
        raise refusal(whole_ranges(spec)[0], problem.message)
    cards = [device for device in devices if device.allows_settings]
    if len({card.model for card in cards}) != 1:
        raise refusal("gpu_model", 'A range belongs to one GPU model. Name it, or choose "all".')
    return list(_expanded(spec, cards[0]))


def _expanded(spec: PlannedRun, card: DeviceView) -> Iterator[PlannedRun]:
    if not (fields := whole_ranges(spec)):
        yield spec
        return
    field, ranges = fields[-1], card.ranges  # the memory clock first: it bounds the core's
    if not (values := ranges.sweep(field, spec.memory_clock)):
        raise refusal(field, f"The {card.model} reports no range of it that can be set.")
    for value in (None, *values):
        yield from _expanded(spec.but(**{field: value}), card)


def whole_ranges(spec: PlannedRun) -> list[str]:
    return [name for name in _WITH_A_RANGE if getattr(spec, name) == WHOLE_RANGE]
