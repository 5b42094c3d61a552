"""Refusing a request whose queue, deadline or budget cannot be kept, and quoting one that can."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from benchmarks.analysis.intervals import AUTO_FEWEST, AUTO_MOST
from benchmarks.scheduling.forecast import Moment, Slot, forecast
from benchmarks.scheduling.needs import Needs
from benchmarks.scheduling.purse import Purse
from benchmarks.scheduling.snapshot import QueueView, Snapshot, WaitingRun
from benchmarks.spec.fields import FIELDS
from benchmarks.spec.problems import Problem, either
from benchmarks.wording import duration, money, size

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
    open_ended: bool = False
    energy_kwh: float | None = None  # of the devices alone
    with_energy: int = 0  # the runs that this covers

    @property
    def cost_is_limit(self) -> bool:
        return self.from_history < self.runs - self.late

    @property
    def remarks(self) -> list[str]:
        slurm = "The times leave out the wait in Slurm's own queue, which Benchyard cannot know."
        auto = f'"repeats: auto" is counted at {AUTO_FEWEST} trials, and may take {AUTO_MOST}.'
        return self._basis() + [slurm] * self.in_pool + [auto] * self.open_ended

    def _basis(self) -> list[str]:
        if self.cost is None:
            return []
        if not self.cost_is_limit and self.end and self.end.latest:
            return ["A run ahead of it has no history, so the times count that at its wall time."]
        if not self.cost_is_limit:
            return ["From like runs and the present queue."]
        some = "some of these runs" if self.from_history else "runs like this"
        return [
            f"There is no history of {some}, so the figures are upper limits, from the wall time. "
            "Only a trial that outlasts it and is tried again would add to them."
        ]

    @property
    def warnings(self) -> list[str]:
        said = {
            f"{self.late:,} of its runs would miss the deadline, as the queue stands.": self.late,
            f"{self.unplaced:,} of its runs have no start. {self.why_unplaced}": self.unplaced,
            "The budget is likely to run out before the last run ends.": self.over_budget,
        }
        return [sentence for sentence, holds in said.items() if holds]


def broken_promises(runs: Iterable[tuple[WaitingRun, str]], snapshot: Snapshot) -> list[Problem]:
    """Each run comes with its place in a file. There, a field has the first run's problem."""
    needs = Needs(snapshot)
    purse = Purse(snapshot, needs)
    found: dict[tuple[str, str], Problem] = {}
    for run, place in runs:
        for problem in (*_beyond_queue(run, snapshot), *_unkeepable(run, snapshot, needs, purse)):
            own = place * (not FIELDS[problem.field].of_request)
            found.setdefault((problem.field, own), replace(problem, place=own))
    return list(found.values())


def quote(runs: Sequence[WaitingRun], snapshot: Snapshot) -> Quote:
    ahead = forecast(replace(snapshot, waiting=[*snapshot.waiting, *runs]))
    slots = [ahead.slots[run.id] for run in runs if run.id in ahead.slots]
    late = sum(run.id in ahead.late for run in runs)
    unplaced = [run for run in runs if run.id not in ahead.slots and run.id not in ahead.late]
    priced = slots + _if_all_were_open(unplaced, snapshot)
    budget, cost = snapshot.budgets.get(runs[0].request.id), sum(slot.cost for slot in priced)
    known_cost = sum(slot.cost for slot in priced if slot.from_history)
    ends, joules = [slot.end for slot in slots], [s.energy_j for s in priced if s.energy_j]
    return Quote(
        runs=len(runs),
        from_history=sum(slot.from_history for slot in priced),
        unplaced=len(unplaced),
        why_unplaced=_why_closed(unplaced[0], snapshot) if unplaced else "",
        late=late,
        start=min((slot.start for slot in slots), default=None),
        end=Moment(max(ends).at, any(end.latest for end in ends)) if ends else None,
        cost=None if not priced else cost if budget is None else min(cost, budget),
        over_budget=budget is not None and known_cost > budget,
        energy_kwh=sum(joules) / _JOULES_A_KWH if joules else None,
        with_energy=len(joules),
        in_pool=bool(runs[0].demand.pool),
        open_ended=any(run.open_ended for run in runs),
    )


def _if_all_were_open(runs: list[WaitingRun], snapshot: Snapshot) -> list[Slot]:
    if not runs:
        return []
    devices = tuple(
        replace(device, usable=True, drained=False, reserved_for=None, blocked="")
        for device in snapshot.fleet.devices
    )
    opened = replace(snapshot, fleet=replace(snapshot.fleet, devices=devices), waiting=runs)
    return list(forecast(opened).slots.values())


def _why_closed(run: WaitingRun, snapshot: Snapshot) -> str:
    needs = Needs(snapshot)
    if not (options := needs.options(run)):
        return "No host has joined yet."
    device = options[0].device
    return needs.closed_to(run, device) or f"{device.label} is not idle: {device.blocked}."


def _beyond_queue(run: WaitingRun, snapshot: Snapshot) -> Iterator[Problem]:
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


def _too_much(queue: QueueView, most: str, others: list[QueueView]) -> str:
    elsewhere = f", or choose the queue {either(o.name for o in others)}" if others else ""
    return f"The {queue.name} queue allows {most} at most. Ask for less{elsewhere}."


def _unkeepable(
    run: WaitingRun, snapshot: Snapshot, needs: Needs, purse: Purse
) -> Iterator[Problem]:
    basis = "its wall time" if run.wall_s else "judging by like runs"
    remedy = ", or shorten the wall time" if run.wall_s else ""
    if run.request.deadline is not None:
        left_s, needed_s = run.request.deadline - snapshot.now, needs.least_needed_s(run)
        if left_s <= 0:
            yield Problem("deadline", f"That was {duration(-left_s)} ago. Name a time to come.")
        elif left_s < needed_s:
            cause = f"It is {duration(left_s)} away, and a run needs {duration(needed_s)} ({basis})"
            yield Problem("deadline", f"{cause}. Move the deadline{remedy}.")
    options = needs.options(run)
    if not options and run.demand.exclusive and snapshot.queues[run.request.queue].devices:
        yield Problem(
            "exclusive", "Its queue may not use all the GPUs of any host that it could run on."
        )
    if run.request.id not in snapshot.budgets:
        return
    left_s = (run.request.deadline or math.inf) - snapshot.now
    if in_time := [option for option in options if needs.needed_s(run, option.device) <= left_s]:
        which = "allowed device" if in_time == options else "device that meets the deadline"
        device = min((o.device for o in in_time), key=lambda one: needs.needed_money(run, one))
        if not purse.could_ever_pay(run, needed := needs.needed_money(run, device)):
            price = money(needs.price(run, device))
            cost = f"The cheapest {which}, the {device.model}, costs {price} an hour"
            if needed_s := needs.needed_s(run, device):
                cost += f", which is {money(needed)} for a run of {duration(needed_s)} ({basis})"
            yield Problem("budget", f"{cost}. Raise the budget{remedy}.")
