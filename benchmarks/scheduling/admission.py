"""Matching a request's runs to the fleet, or saying why they cannot run."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import starmap
from operator import attrgetter
from typing import TypeVar

from benchmarks.scheduling.abilities import compilation_note
from benchmarks.scheduling.clocks import over_the_range, whole_ranges
from benchmarks.scheduling.demand import Demand, options
from benchmarks.scheduling.fits import Fit, fits_of, part_for
from benchmarks.scheduling.fleet import Fleet, misfit
from benchmarks.scheduling.interleaving import interleave
from benchmarks.scheduling.selection import device_choices
from benchmarks.scheduling.snapshot import QueueView
from benchmarks.spec.files.limits import MAX_RUNS
from benchmarks.spec.planned import (
    LeftOut,
    PlannedRun,
    apart_from_batch,
    check_run_count,
    none_left,
)
from benchmarks.spec.problems import InvalidRequest, Problem, refusal
from benchmarks.workloads.assets import Format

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


def admit(
    specs: Sequence[PlannedRun],
    fleet: Fleet,
    queue: QueueView | None = None,
    max_runs: int = MAX_RUNS,
) -> Admission:
    """Leaves out what cannot run. Raises InvalidRequest if that is everything."""
    alike, sizes, left_out = _each_by_itself(specs, fleet, queue, max_runs)
    if not alike:
        return _once_docker_answers(specs, left_out, fleet, queue, max_runs)
    _check_searches(alike)
    own = part_for(queue, fleet)
    alike, notes = _share_stacks(_share_model(alike, own), own)
    alike = _fix_engines(alike, own)
    runs = [
        AdmittedRun(alike[at].spec.but(batch_size=size), alike[at].demand) for at, size in sizes
    ]
    runs = _share_hosts(runs, own)
    for index, (group, demand) in interleave([(r.spec, r.demand) for r in runs], own).items():
        runs[index] = AdmittedRun(runs[index].spec, demand, group)
    return Admission(runs, _unique([*notes, *_notes(runs, own)]), _unique(left_out))


def _each_by_itself(
    specs: Sequence[PlannedRun], fleet: Fleet, queue: QueueView | None, max_runs: int
) -> tuple[list[AdmittedRun], list[tuple[int, int | None]], list[LeftOut]]:
    """Runs that differ only in their batch size are admitted as one. The second list has each
    run as an index into the first list, and its batch size."""
    alike: dict[Hashable, tuple[int, AdmittedRun]] = {}
    sizes: list[tuple[int, int | None]] = []
    left_out: list[LeftOut] = []
    known: dict[Hashable, list[Fit]] = {}
    likeness, indexes, refused = None, list[int](), list[LeftOut]()
    for spec in _with_ranges(specs, part_for(queue, fleet), left_out):
        size = spec.batch_size
        if likeness != (likeness := _likeness(spec)):
            if (key := (_bearing_on_its_place(spec), size is None)) not in known:
                known[key] = fits_of(spec, fleet, queue)
            outcomes = [_completed(spec, gpu_model, fit, fleet) for gpu_model, fit in known[key]]
            refused = [one for one in outcomes if isinstance(one, LeftOut)]
            indexes = [
                alike.setdefault((_likeness(one.spec), one.demand), (len(alike), one))[0]
                for one in outcomes
                if isinstance(one, AdmittedRun)
            ]
        sizes += [(at, size) for at in indexes]
        left_out += [LeftOut(one.run.but(batch_size=size), one.problem) for one in refused]
        check_run_count(len(sizes), max_runs, at_least=True)
    return [run for _, run in alike.values()], _unique(sizes), left_out


def _likeness(spec: PlannedRun) -> Hashable:
    return apart_from_batch(spec), spec.batch_size is None


def _completed(
    spec: PlannedRun, gpu_model: str, demand: Demand | Problem, fleet: Fleet
) -> AdmittedRun | LeftOut:
    """With its framework, and the arguments that its workload chooses by the kind of device."""
    if isinstance(demand, Problem):
        return LeftOut(spec.but(gpu_model=gpu_model), demand)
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


def _check_searches(runs: list[AdmittedRun]) -> None:
    message = 'On a CPU, "max" fills the memory limit. Set one, such as 4G.'
    if problems := [
        Problem("memory", message, run.spec.place)
        for run in runs
        if run.spec.batch_size is None and run.demand.kind != "gpu" and not run.spec.memory
    ]:
        raise InvalidRequest(problems)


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
