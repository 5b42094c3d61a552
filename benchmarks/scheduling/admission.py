"""Matching a request's runs to the fleet, or saying why they cannot run."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import starmap
from operator import attrgetter
from typing import TypeVar

from benchmarks.scheduling.abilities import compilation_note, stack_objection
from benchmarks.scheduling.clocks import over_the_range, whole_ranges
from benchmarks.scheduling.demand import Demand, options
from benchmarks.scheduling.diagnostics import cannot_run, counts_of
from benchmarks.scheduling.fleet import Fleet, StackView, misfit
from benchmarks.scheduling.interleaving import interleave
from benchmarks.scheduling.model_fit import with_assets
from benchmarks.scheduling.selection import device_choices, matching_stacks
from benchmarks.scheduling.snapshot import QueueView
from benchmarks.spec.files.limits import MAX_RUNS
from benchmarks.spec.planned import LeftOut, PlannedRun, check_run_count, none_left
from benchmarks.spec.problems import InvalidRequest, Problem, refusal
from benchmarks.workloads.assets import Format

MOST_CPU_RANKS = 64  # each is a process, and they may outnumber the cores

_T = TypeVar("_T")
_NO_BEARING = {"args", "origin", "name", "iterations", "batch_size"}  # on where a run can go
_bearing_on_its_place = attrgetter(*PlannedRun.model_fields.keys() - _NO_BEARING)
_NEEDS_DOCKER = (
    "Its stack runs only in Docker, which did not answer on any host that could take it. "
    "Nothing starts until an administrator has Docker running there."
)


@dataclass(frozen=True)
class AdmittedRun:
    spec: PlannedRun
    demand: Demand
    interleave_group: int | None = None


@dataclass(frozen=True)
class Admission:
    runs: list[AdmittedRun]
    notes: list[str]
    left_out: list[LeftOut]


# What one `gpu_model` of a run became, and its demand or why it can have none.
_Fit = tuple[str, Demand | Problem]


def admit(
    specs: Sequence[PlannedRun],
    fleet: Fleet,
    queue: QueueView | None = None,
    max_runs: int = MAX_RUNS,
) -> Admission:
    """Leaves out what cannot run. Raises InvalidRequest if that is everything."""
    runs: list[AdmittedRun] = []
    left_out: list[LeftOut] = []
    known: dict[Hashable, list[_Fit]] = {}
    for spec in _with_ranges(specs, _part_for(queue, fleet), left_out):
        key = (_bearing_on_its_place(spec), spec.batch_size is None)
        if key not in known:
            known[key] = _fits(spec, fleet, queue)
        for gpu_model, fit in known[key]:
            if isinstance(fit, Problem):
                left_out.append(LeftOut(spec.but(gpu_model=gpu_model), fit))
            elif isinstance(one := _completed(spec, gpu_model, fit, fleet), LeftOut):
                left_out.append(one)
            else:
                runs.append(one)
        check_run_count(len(runs), max_runs, at_least=True)
    if not runs:
        return _once_docker_answers(specs, left_out, fleet, queue, max_runs)
    _check_searches(runs)
    own = _part_for(queue, fleet)
    runs, notes = _share_stacks(_share_model(_unique(runs), own), own)
    runs = _share_hosts(_fix_engines(runs, own), own)
    for index, (group, demand) in interleave([(r.spec, r.demand) for r in runs], own).items():
        runs[index] = AdmittedRun(runs[index].spec, demand, group)
    return Admission(runs, _unique([*notes, *_notes(runs, own)]), _unique(left_out))


def _completed(
    spec: PlannedRun, gpu_model: str, demand: Demand, fleet: Fleet
) -> AdmittedRun | LeftOut:
    """With its framework, and the arguments that its workload chooses by the kind of device."""
    framework = fleet.stacks[demand.stacks[0]].framework
    args = spec.workload.args_on(dict(spec.args), demand.kind or fleet.default_kind)
    run = spec.but(gpu_model=gpu_model, framework=framework, args=tuple(args.items()))
    problem = next(_objections(run), None)
    return LeftOut(run, problem) if problem else AdmittedRun(run, demand)


def _objections(run: PlannedRun) -> Iterator[Problem]:
    workload, args, assets = run.workload, dict(run.args), dict(run.assets)
    yield from starmap(Problem, workload.argument_objections(args, run.framework))
    yield from starmap(Problem, workload.asset_objections(args, assets, run.framework))
    has_gguf = any(asset.format == Format.GGUF for asset in assets.values())
    if has_gguf and run.precision != workload.precisions[0]:
        yield Problem("precision", "A GGUF file is loaded as it is. Leave this out.")


def _with_ranges(
    specs: Sequence[PlannedRun], fleet: Fleet, left_out: list[LeftOut]
) -> Iterator[PlannedRun]:
    """Turns a power limit or clock of "all" into values, for each model that the run stands for."""
    for spec in specs:
        if not whole_ranges(spec):
            yield spec
            continue
        try:
            choices = device_choices(spec, Demand(()), fleet)
        except InvalidRequest as error:
            left_out.append(LeftOut(spec, error.problems[0]))
            continue
        for gpu_model, demand in choices:
            own = spec.but(gpu_model=gpu_model)
            try:
                yield from over_the_range(own, demand.devices(fleet))
            except InvalidRequest as error:
                left_out.append(LeftOut(own, error.problems[0]))


def _once_docker_answers(
    specs: Sequence[PlannedRun],
    left_out: list[LeftOut],
    fleet: Fleet,
    queue: QueueView | None,
    max_runs: int,
) -> Admission:
    """A stack that was asked for, and exists only as an image, waits as for an offline host."""
    devices = (d if d.pool else replace(d, engines=("docker", "local")) for d in fleet.devices)
    mended = replace(fleet, devices=tuple(devices))
    named = all(spec.stack or spec.source or spec.cuda or spec.cudnn for spec in specs)
    if named and mended != fleet and all(one.problem.field != "engine" for one in left_out):
        with suppress(InvalidRequest):
            admission = admit(specs, mended, queue, max_runs)
            return replace(admission, notes=[_NEEDS_DOCKER, *admission.notes])
    raise none_left(left_out)


def _part_for(queue: QueueView | None, fleet: Fleet) -> Fleet:
    if not (queue and queue.devices):
        return fleet
    return replace(fleet, devices=tuple(one for one in fleet.devices if one.id in queue.devices))


def _fits(spec: PlannedRun, fleet: Fleet, queue: QueueView | None) -> list[_Fit]:
    own = _part_for(queue, fleet)
    fits = _fits_on(spec, own)
    if own is fleet or queue is None or all(isinstance(fit, Demand) for _, fit in fits):
        return fits
    anywhere = _fits_on(spec, fleet)
    if not any(isinstance(fit, Demand) for _, fit in anywhere):
        return anywhere  # what no queue could run is not this one's fault
    models = ", ".join(_unique(device.model for device in own.devices))
    if spec.gpus > 1:
        models = counts_of(one for one in own.enabled_devices if one.kind == "gpu") or models
    cause = f"The {queue.name} queue has no device that can run this; it has: {models}"
    problem = Problem("queue", f"{cause}. Choose another queue or GPU model.")
    return [(name, fit if isinstance(fit, Demand) else problem) for name, fit in fits]


def _fits_on(spec: PlannedRun, fleet: Fleet) -> list[_Fit]:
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


def _check_searches(runs: list[AdmittedRun]) -> None:
    message = 'On a CPU, "max" fills the memory limit. Set one, such as 4G.'
    if problems := [
        Problem("memory", message, run.spec.place)
        for run in runs
        if run.spec.batch_size is None and run.demand.kind != "gpu" and not run.spec.memory
    ]:
        raise InvalidRequest(problems)


def _of_one_framework(demand: Demand, fleet: Fleet) -> Demand:
    """A workload's stacks may be of several."""
    best = next((option.stack_id for option in options(demand, fleet)), demand.stacks[0])
    framework = fleet.stacks[best].framework
    kept = (one for one in demand.stacks if fleet.stacks[one].framework == framework)
    return replace(demand, stacks=tuple(kept))


def _share_model(runs: list[AdmittedRun], fleet: Fleet) -> list[AdmittedRun]:
    """Keeps `any` to the models on which every such run of the request can go."""
    demands = {run.demand for run in runs if run.demand.shares_model}
    if not demands or not fleet.devices:
        return runs
    each = [{option.device.model for option in options(demand, fleet)} for demand in demands]
    if not (models := tuple(sorted(set.intersection(*each)))):
        raise refusal("gpu_model", "No one model can run all of this request. Name the models.")
    kept = {demand: replace(demand, models=models) for demand in demands}
    return [AdmittedRun(run.spec, kept.get(run.demand, run.demand)) for run in runs]


def _share_hosts(runs: list[AdmittedRun], fleet: Fleet) -> list[AdmittedRun]:
    """Runs that name no host keep to one for each model, among those that can take them all."""
    groups: dict[str, list[Demand]] = {}
    for run in runs:
        if not (run.spec.host or run.demand.device):
            groups.setdefault(run.spec.gpu_model, []).append(run.demand)
    shared: dict[tuple[str, Demand], Demand] = {}
    for gpu_model, demands in groups.items():
        each = {one: {o.device.host for o in options(one, fleet)} for one in set(demands)}
        common = set.intersection(*each.values())
        if len(demands) > 1 and (common or not fleet.devices):
            hosts = () if all(able == common for able in each.values()) else tuple(sorted(common))
            most = max(demand.cards for demand in each)
            shared |= {
                (gpu_model, one): replace(one, hosts=hosts, shares_host=True, sweep_gpus=most)
                for one in each
            }
    return [
        run
        if run.spec.host
        else AdmittedRun(run.spec, shared.get((run.spec.gpu_model, run.demand), run.demand))
        for run in runs
    ]


def _share_stacks(runs: list[AdmittedRun], fleet: Fleet) -> tuple[list[AdmittedRun], list[str]]:
    """Narrows each choice of stacks to the newest that fits every run, where there is one."""
    groups: dict[object, list[Demand]] = {}
    for choice, demand in _unique((_choice(run), run.demand) for run in runs):
        groups.setdefault(choice, []).append(demand)
    shared, notes = {}, []
    for choice, demands in groups.items():
        found = [(demand, option) for demand in demands for option in options(demand, fleet)]
        fitting = [
            one
            for one in demands[0].stacks
            if all(
                one in d.stacks and not misfit(fleet.stacks[one], o.device, d.engine)
                for d, o in found
            )
        ]
        if found and fitting:
            shared[choice] = (fitting[0],)
        elif found:
            uses = _unique(f"{fleet.stacks[o.stack_id].name} on {o.device.model}" for _, o in found)
            notes.append(f"No one stack fits every run, so it differs: {', '.join(uses)}.")
    narrowed = {
        (choice, demand): replace(demand, stacks=shared.get(choice, demand.stacks))
        for choice, demands in groups.items()
        for demand in demands
    }
    return [AdmittedRun(run.spec, narrowed[_choice(run), run.demand]) for run in runs], notes


def _choice(run: AdmittedRun) -> object:
    """Equal for runs that leave the same choice of stack to Benchyard."""
    spec = run.spec
    workload = spec.workload.stacks and spec.topology
    return spec.framework, spec.source, spec.cuda, spec.cudnn, spec.stack, workload, run.demand.kind


def _fix_engines(runs: list[AdmittedRun], fleet: Fleet) -> list[AdmittedRun]:
    """Otherwise a moment's silence from Docker would move a waiting run out of its container."""
    fixed = {}
    for demand in {run.demand for run in runs}:
        engines = {option.engine for option in options(demand, fleet)}
        fixed[demand] = replace(demand, engine=engines.pop()) if len(engines) == 1 else demand
    return [AdmittedRun(run.spec, fixed[run.demand]) for run in runs]


def _notes(runs: list[AdmittedRun], fleet: Fleet) -> Iterator[str]:
    for demand in _unique(run.demand for run in runs):
        for option in options(demand, fleet):
            if (stack := fleet.stacks[option.stack_id]).caution:
                yield f"{stack.label}: {stack.caution}"
            if note := compilation_note(stack, option.device):
                yield note
    for workload, framework, warmup in _unique(
        (run.spec.workload, run.spec.framework, run.spec.warmup) for run in runs
    ):
        yield from workload.notes(framework, warmup)


def _unique(items: Iterable[_T]) -> list[_T]:
    return list(dict.fromkeys(items))
