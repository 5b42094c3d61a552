"""Matching a request's runs to the fleet, or saying why they cannot run."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from benchmarks.scheduling.demand import Demand, options
from benchmarks.scheduling.fleet import Fleet, StackView, any_fits, misfit
from benchmarks.scheduling.selection import device_choices, matching_stacks
from benchmarks.spec.problems import InvalidRequest, Problem, refusal
from benchmarks.spec.schema import RunSpec, check_run_count

_T = TypeVar("_T")


@dataclass(frozen=True)
class AdmittedRun:
    spec: RunSpec
    demand: Demand


@dataclass(frozen=True)
class Admission:
    runs: list[AdmittedRun]
    notes: list[str]


def admit(specs: Sequence[RunSpec], fleet: Fleet) -> Admission:
    """Raises InvalidRequest with the problems of all runs."""
    runs: list[AdmittedRun] = []
    problems: list[Problem] = []
    # Neither the network nor the batch size bears on where a run can go.
    known: dict[RunSpec, list[tuple[str, Demand]]] = {}
    for spec in specs:
        key = replace(spec, topology="", batch_size=0)
        if key not in known:
            known[key] = []
            try:
                known[key] = _demands(spec, fleet)
            except InvalidRequest as error:
                problems += error.problems
        for gpu_model, demand in known[key]:
            framework = fleet.stacks[demand.stacks[0]].framework
            runs.append(
                AdmittedRun(replace(spec, gpu_model=gpu_model, framework=framework), demand)
            )
        check_run_count(len(runs))
    if problems:
        raise InvalidRequest(problems)
    runs, notes = _share_stacks(_share_model(list(dict.fromkeys(runs)), fleet), fleet)
    return Admission(_fix_engines(runs, fleet), notes + _warmup_notes(runs))


def _demands(spec: RunSpec, fleet: Fleet) -> list[tuple[str, Demand]]:
    stacks = matching_stacks(spec, fleet)
    wanted = Demand(
        tuple(stack.id for stack in stacks), engine=spec.engine, memory_bytes=spec.memory or 0
    )
    choices = device_choices(spec, wanted, fleet)
    for _, demand in choices:
        # With no host yet there is nothing to judge by, and the run waits for the first one.
        if fleet.devices and not options(demand, fleet):
            raise _cannot_run(spec, demand, stacks, fleet)
    return choices


def _cannot_run(
    spec: RunSpec, demand: Demand, stacks: list[StackView], fleet: Fleet
) -> InvalidRequest:
    devices = replace(demand, memory_bytes=0).devices(fleet)
    if not devices:
        where = f"on {demand.host}" if demand.host else "in the fleet"
        return refusal(
            "host" if demand.host else "gpu_model", f"No such device is enabled {where}."
        )
    if not demand.devices(fleet):
        most = max(device.host_memory_bytes for device in devices) / 2**30
        return refusal("memory", f"The largest host that could run this has {most:.1f} GiB.")
    devices = demand.devices(fleet)
    suited = [stack for stack in stacks if stack.device_kind == devices[0].kind] or stacks
    causes = dict.fromkeys(misfit(s, d, demand.engine) for s in suited for d in devices)
    cause = "; ".join(filter(None, list(causes)[:3]))
    if otherwise := options(replace(demand, engine=""), fleet):
        return refusal("engine", f"{cause}. Choose the {otherwise[0].engine} engine.")
    others = [s.name for s in fleet.stacks.values() if any_fits([s], devices)]
    places = _unique(
        device.gpu_model for device in fleet.enabled_devices if any_fits(stacks, [device])
    )
    remedies = [f"use {' or '.join(others)}"] * bool(others)
    remedies += [f"run it on {' or '.join(places)}"] * bool(places)
    remedy = ", or ".join(remedies) or "ask an administrator to add a stack that does"
    return refusal("stack" if spec.stack else "gpu_model", f"{cause}. You could {remedy}.")


def _share_model(runs: list[AdmittedRun], fleet: Fleet) -> list[AdmittedRun]:
    """Keeps `any` to the models on which every such run of the request can go."""
    demands = {run.demand for run in runs if run.demand.shares_model}
    if not demands or not fleet.devices:
        return runs
    each = [{option.device.model for option in options(demand, fleet)} for demand in demands]
    if not (models := tuple(sorted(set.intersection(*each)))):
        raise refusal("gpu_model", "No one model can run all of this request. Name the models.")
    return [
        replace(run, demand=replace(run.demand, models=models)) if run.demand.shares_model else run
        for run in runs
    ]


def _share_stacks(runs: list[AdmittedRun], fleet: Fleet) -> tuple[list[AdmittedRun], list[str]]:
    """Narrows each choice of stacks to the newest that fits every device, where there is one."""
    groups: dict[tuple[tuple[int, ...], str], list[Demand]] = {}
    for demand in _unique(run.demand for run in runs):
        groups.setdefault((demand.stacks, demand.kind), []).append(demand)
    narrowed, notes = {}, []
    for (stack_ids, _), demands in groups.items():
        found = [(demand, option) for demand in demands for option in options(demand, fleet)]
        shared = [
            stack_id
            for stack_id in stack_ids
            if not any(misfit(fleet.stacks[stack_id], o.device, d.engine) for d, o in found)
        ]
        if found and shared:
            narrowed.update({demand: replace(demand, stacks=(shared[0],)) for demand in demands})
        elif found:
            uses = _unique(f"{fleet.stacks[o.stack_id].name} on {o.device.model}" for _, o in found)
            notes.append(f"No one stack fits every device, so it differs: {', '.join(uses)}.")
    return [replace(run, demand=narrowed.get(run.demand, run.demand)) for run in runs], notes


def _fix_engines(runs: list[AdmittedRun], fleet: Fleet) -> list[AdmittedRun]:
    """Otherwise a moment's silence from Docker would move a waiting run out of its container."""
    fixed = {}
    for demand in {run.demand for run in runs}:
        engines = {option.engine for option in options(demand, fleet)}
        fixed[demand] = replace(demand, engine=engines.pop()) if len(engines) == 1 else demand
    return [replace(run, demand=fixed[run.demand]) for run in runs]


def _warmup_notes(runs: list[AdmittedRun]) -> list[str]:
    if any(run.spec.framework == "caffe" and run.spec.warmup not in (None, 1) for run in runs):
        return ["Caffe has no warm-up option: it always makes one untimed pass."]
    return []


def _unique(items: Iterable[_T]) -> list[_T]:
    return list(dict.fromkeys(items))
