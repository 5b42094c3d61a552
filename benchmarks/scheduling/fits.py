"""What one run would demand of the fleet, or why no device of it will do."""

from dataclasses import replace

from benchmarks.scheduling.abilities import stack_objection
from benchmarks.scheduling.demand import Demand, options
from benchmarks.scheduling.diagnostics import cannot_run, counts_of
from benchmarks.scheduling.fleet import Fleet, StackView
from benchmarks.scheduling.model_fit import with_assets
from benchmarks.scheduling.selection import device_choices, matching_stacks
from benchmarks.scheduling.snapshot import QueueView
from benchmarks.spec.planned import PlannedRun
from benchmarks.spec.problems import InvalidRequest, Problem, refusal

MOST_CPU_RANKS = 64  # each is a process, and they may outnumber the cores

# What one `gpu_model` of a run became, and its demand or why it can have none.
Fit = tuple[str, Demand | Problem]


def part_for(queue: QueueView | None, fleet: Fleet) -> Fleet:
    if not (queue and queue.devices):
        return fleet
    return replace(fleet, devices=tuple(one for one in fleet.devices if one.id in queue.devices))


def fits_of(spec: PlannedRun, fleet: Fleet, queue: QueueView | None) -> list[Fit]:
    own = part_for(queue, fleet)
    fits = _fits_on(spec, own)
    if own is fleet or queue is None or all(isinstance(fit, Demand) for _, fit in fits):
        return fits
    anywhere = _fits_on(spec, fleet)
    if not any(isinstance(fit, Demand) for _, fit in anywhere):
        return anywhere  # what no queue could run is not this one's fault
    models = ", ".join(dict.fromkeys(device.model for device in own.devices))
    if spec.gpus > 1:
        models = counts_of(one for one in own.enabled_devices if one.kind == "gpu") or models
    cause = f"The {queue.name} queue has no device that can run this; it has: {models}"
    problem = Problem("queue", f"{cause}. Choose another queue or GPU model.")
    return [(name, fit if isinstance(fit, Demand) else problem) for name, fit in fits]


def _fits_on(spec: PlannedRun, fleet: Fleet) -> list[Fit]:
    try:
        stacks = matching_stacks(spec, fleet)
        wanted = Demand(
            _able_stacks(stacks, spec),
            engine=spec.engine,
            memory_bytes=spec.memory or 0,
            precision=spec.precision,
            setting=spec.setting,
            eco=spec.eco,
            exclusive=spec.exclusive,
            gpus=spec.gpus,
        )
        choices = device_choices(spec, wanted, fleet)
        if spec.gpus > MOST_CPU_RANKS and any(one.kind == "cpu" for _, one in choices):
            raise refusal("gpus", f"On the CPU a run may have {MOST_CPU_RANKS} ranks at most.")
    except InvalidRequest as error:
        return [(spec.gpu_model, error.problems[0])]
    # With no host yet there is nothing more to judge by, and the run waits for the first one.
    return [
        (gpu_model, with_assets(spec, _of_one_framework(demand, fleet), fleet))
        if demand.stacks and (not fleet.devices or options(demand, fleet))
        else (gpu_model, cannot_run(spec, demand, stacks, fleet))
        for gpu_model, demand in choices
    ]


def _able_stacks(stacks: list[StackView], spec: PlannedRun) -> tuple[int, ...]:
    """In the order of the workload's frameworks, because the versions of two do not compare."""
    order = {name: place for place, name in enumerate(spec.workload.frameworks)}
    able = (stack for stack in stacks if not stack_objection(stack, spec))
    return tuple(stack.id for stack in sorted(able, key=lambda one: order.get(one.framework, 0)))


def _of_one_framework(demand: Demand, fleet: Fleet) -> Demand:
    """A workload's stacks may be of several."""
    best = next((option.stack_id for option in options(demand, fleet)), demand.stacks[0])
    framework = fleet.stacks[best].framework
    kept = (one for one in demand.stacks if fleet.stacks[one].framework == framework)
    return replace(demand, stacks=tuple(kept))
