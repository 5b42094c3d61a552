"""Refusing a request whose queue, deadline or budget cannot be kept, and quoting one that can."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from benchmarks.analysis.intervals import AUTO_FEWEST, DEFAULT_REPEATS
from benchmarks.scheduling.budget import Budgets
from benchmarks.scheduling.demand import Demand
from benchmarks.scheduling.first_estimate import START_S, FirstEstimate
from benchmarks.scheduling.fleet import DeviceView
from benchmarks.scheduling.forecast import Moment, Slot, forecast
from benchmarks.scheduling.needs import HOUR, Needs
from benchmarks.scheduling.snapshot import QueueView, Snapshot, WaitingRun
from benchmarks.spec.problems import Problem, either
from benchmarks.wording import duration, money, money_at_least, size

_JOULES_A_KWH = 3.6e6


@dataclass(frozen=True)
class Quote:
    runs: int
    from_history: int  # the others are counted at their wall time
    unplaced: int  # no device is open to them now, so they have a cost but no time
    why_unplaced: str
    late: int  # they would miss the deadline
    start: Moment | None
    end: Moment | None
    cost: float | None
    over_budget: bool
    in_pool: bool = False
    open_ended: bool = False  # a run may add trials of its own accord
    energy_kwh: float | None = None  # of the devices alone
    with_energy: int = 0  # the runs that this covers
    estimate: FirstEstimate | None = None  # where the end and the cost are only limits

    @property
    def cost_is_limit(self) -> bool:
        return self.from_history < self.runs - self.late

    @property
    def remarks(self) -> list[str]:
        slurm = "The times leave out the wait in Slurm's own queue, which Benchyard cannot know."
        auto = f"A run is counted at {AUTO_FEWEST} trials. A noisy one takes more, and costs more."
        said = {slurm: self.in_pool, auto: self.open_ended and not self.cost_is_limit}
        return self._basis() + [sentence for sentence, holds in said.items() if holds]

    def _basis(self) -> list[str]:
        if self.cost is None:
            return []
        if not self.cost_is_limit and self.end and self.end.latest:
            return ["A run ahead of it has no history, so the times count that at its wall time."]
        if not self.cost_is_limit:
            return ["From like runs and the present queue."]
        some = "some of these runs" if self.from_history else "runs like this"
        if self.estimate:
            return [
                f"There is no history of {some}. The estimate is from the workload's own plan, "
                f"with {START_S:g} s to start each trial; a slow or noisy run takes longer. The "
                "limits are from the wall time, and the request is never billed more."
            ]
        return [
            f"There is no history of {some}, so the figures are upper limits, from the wall time. "
            "The request is never billed more."
        ]

    @property
    def warnings(self) -> list[str]:
        said = {
            f"{self.late:,} of its runs would miss the deadline, as the queue stands.": self.late,
            f"{self.unplaced:,} of its runs have no start. {self.why_unplaced}": self.unplaced,
            "The budget is likely to run out before the last run ends.": self.over_budget,
        }
        return [sentence for sentence, holds in said.items() if holds]


def broken_promises(runs: Sequence[tuple[WaitingRun, str]], snapshot: Snapshot) -> list[Problem]:
    """Each run comes with its place in a file. There, a field has the first run's problem.

    The deadline and the budget have that of the run that needs most, so that its remedy is enough.
    """
    needs = Needs(snapshot)
    found: dict[tuple[str, str], Problem] = {}
    for run, place in runs:
        for problem in _beyond_queue(run, snapshot, needs):
            found.setdefault((problem.field, place), replace(problem, place=place))
    waiting = [run for run, _ in runs]
    return [
        *found.values(),
        *_past_deadline(waiting, snapshot, needs),
        *_over_budget(waiting, snapshot, needs),
    ]


def cost_limit(runs: Sequence[WaitingRun], snapshot: Snapshot) -> float | None:
    """The most that the runs can cost, on whichever devices they get. None if history tells."""
    needs = Needs(snapshot)
    left_s = (runs[0].request.deadline or math.inf) - snapshot.now
    sorts: dict[Demand, list[tuple[float, DeviceView]]] = {}  # one device of each price and model
    limit, all_known = 0.0, True
    for run in runs:
        if run.demand not in sorts:
            devices = (option.device for option in needs.options(run))
            priced = ((needs.price(run, device, dearest=True), device) for device in devices)
            sorts[run.demand] = list({(price, d.model): (price, d) for price, d in priced}.values())
        each = sorts[run.demand]
        all_known = all_known and all(d.model in past for _, d in each for past in run.pasts)
        costs = (price * min(needs.longest_s(run, d), left_s) / HOUR for price, d in each if price)
        limit += max(costs, default=0)
    return None if all_known else limit


def quote(runs: Sequence[WaitingRun], snapshot: Snapshot) -> Quote:
    with_them = replace(snapshot, waiting=[*snapshot.waiting, *runs])
    ahead = forecast(with_them, until=[run.id for run in runs])
    slots = [ahead.slots[run.id] for run in runs if run.id in ahead.slots]
    late = sum(run.id in ahead.late for run in runs)
    unplaced = [run for run in runs if run.id not in ahead.slots and run.id not in ahead.late]
    priced = slots + _if_all_were_open(unplaced, snapshot)
    cost, over_budget = _cost(runs, priced, snapshot)
    ends, joules = [slot.end for slot in slots], [s.energy_j for s in priced if s.energy_j]
    return Quote(
        runs=len(runs),
        from_history=sum(slot.from_history for slot in priced),
        unplaced=len(unplaced),
        why_unplaced=_why_closed(unplaced[0], snapshot) if unplaced else "",
        late=late,
        start=min((slot.start for slot in slots), default=None),
        end=Moment(max(ends).at, any(end.latest for end in ends)) if ends else None,
        cost=cost if priced else None,
        over_budget=over_budget,
        energy_kwh=sum(joules) / _JOULES_A_KWH if joules else None,
        with_energy=len(joules),
        in_pool=bool(runs[0].demand.pool),
        open_ended=any(not run.repeats for run in runs),
    )


def _cost(runs: Sequence[WaitingRun], slots: list[Slot], snapshot: Snapshot) -> tuple[float, bool]:
    """The cost, and whether it is over the budget. Only a budget that is enough caps it."""
    budget = snapshot.budgets.get(runs[0].request.id, math.inf)
    known = sum(slot.cost for slot in slots if slot.from_history)
    if all(slot.from_history for slot in slots):
        return known, known > budget
    limit = cost_limit(runs, snapshot) or 0.0
    if budget == math.inf:
        return limit, False
    needs = Needs(snapshot)
    least = sum(
        min((needs.needed_money(run, one.device) for one in needs.options(run)), default=0)
        for run in runs
    )
    over_budget = max(known, least) > budget
    return limit if over_budget else min(limit, budget), over_budget


def _if_all_were_open(runs: list[WaitingRun], snapshot: Snapshot) -> list[Slot]:
    if not runs:
        return []
    opened = replace(snapshot, fleet=snapshot.fleet.opened(), waiting=runs)
    return list(forecast(opened).slots.values())


def _why_closed(run: WaitingRun, snapshot: Snapshot) -> str:
    needs = Needs(snapshot)
    if not (options := needs.options(run)):
        return "No host has joined yet."
    devices = [option.device for option in options]
    device = next((d for d in devices if d.blocked or needs.closed_to(run, d)), devices[0])
    return needs.closed_to(run, device) or f"{device.label} is not idle: {device.blocked}."


def _beyond_queue(run: WaitingRun, snapshot: Snapshot, needs: Needs) -> Iterator[Problem]:
    queue, queues = snapshot.queues[run.request.queue], snapshot.queues.values()
    if (most_s := queue.max_wall_s) and (wall_s := run.wall_s or 0) > most_s:
        longer = [other for other in queues if (other.max_wall_s or wall_s) >= wall_s]
        yield Problem("wall_time", _too_much(queue, duration(most_s), longer))
    if most_s and run.soak_s >= most_s:
        longer = [other for other in queues if (other.max_wall_s or math.inf) > run.soak_s]
        yield Problem("soak", _too_much(queue, f"a trial of {duration(most_s)}", longer))
    if (most := queue.max_memory_bytes) and (wanted := run.demand.memory_bytes) > most:
        larger = [other for other in queues if (other.max_memory_bytes or wanted) >= wanted]
        yield Problem("memory", _too_much(queue, size(most), larger))
    if run.demand.exclusive and queue.devices and not needs.options(run):
        yield Problem(
            "exclusive", "Its queue may not use all the GPUs of any host that it could run on."
        )


def _too_much(queue: QueueView, most: str, others: list[QueueView]) -> str:
    elsewhere = f", or choose the queue {either(o.name for o in others)}" if others else ""
    return f"The {queue.name} queue allows {most} at most. Ask for less{elsewhere}."


def _past_deadline(runs: list[WaitingRun], snapshot: Snapshot, needs: Needs) -> Iterator[Problem]:
    if (deadline := runs[0].request.deadline) is None:
        return
    run = max(runs, key=needs.least_needed_s)
    left_s, needed_s = deadline - snapshot.now, needs.least_needed_s(run)
    if left_s <= 0:
        yield Problem("deadline", f"That was {duration(-left_s)} ago. Name a time to come.")
    elif left_s < needed_s:
        cause = (
            f"It is {duration(left_s)} away, and a run needs {duration(needed_s)} ({_basis(run)})"
        )
        yield Problem("deadline", f"{cause}. Move the deadline{_or_shorten(run)}.")


def _over_budget(runs: list[WaitingRun], snapshot: Snapshot, needs: Needs) -> Iterator[Problem]:
    if runs[0].request.id not in snapshot.budgets:
        return
    left_s = (runs[0].request.deadline or math.inf) - snapshot.now
    cheapest = []
    for run in runs:
        allowed = [option.device for option in needs.options(run)]
        if in_time := [device for device in allowed if needs.needed_s(run, device) <= left_s]:
            device = min(in_time, key=partial(needs.needed_money, run))
            cheapest.append((needs.needed_money(run, device), run, device, in_time == allowed))
    if not cheapest:
        return
    needed, run, device, all_in_time = max(cheapest, key=lambda one: one[0])
    if not Budgets(snapshot, needs).could_ever_pay(run, needed):
        which = "allowed device" if all_in_time else "device that meets the deadline"
        price = money(needs.price(run, device), snapshot.currency)
        cost = f"The cheapest {which}, the {device.model}, costs {price} an hour"
        if run.demand.cards > 1:
            cost += f" for {run.demand.cards} cards"
        if needed_s := needs.needed_s(run, device):
            length = f"{duration(needed_s)} ({_basis(run)})"
            cost += f", which is {money_at_least(needed, snapshot.currency)} for a run of {length}"
        remedy = f"Raise the budget{_or_shorten(run)}."
        if needed_s and run.repeats == DEFAULT_REPEATS and not run.wall_s:
            whole = money_at_least(AUTO_FEWEST * needed, snapshot.currency)
            remedy += f" That is one trial; a result with an interval takes at least {whole}."
        yield Problem("budget", f"{cost}. {remedy}")


def _basis(run: WaitingRun) -> str:
    return "its wall time" if run.wall_s else "judging by like runs"


def _or_shorten(run: WaitingRun) -> str:
    return ", or shorten the wall time" if run.wall_s else ""
