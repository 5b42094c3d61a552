"""A sweep of stacks or of settings shares one card, and its runs take a trial each in turn."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from benchmarks.hardware.settings import Setting
from benchmarks.scheduling.demand import Demand, options
from benchmarks.scheduling.fleet import Fleet
from benchmarks.scheduling.snapshot import Snapshot
from benchmarks.spec.schema import RunSpec

_OF_THE_STACK: dict[str, Any] = dict.fromkeys(("framework", "source", "cuda", "cudnn", "stack"), "")
_OF_THE_CARD: dict[str, Any] = {**Setting()._asdict(), "eco": False}


def interleave(
    runs: Sequence[tuple[RunSpec, Demand]], fleet: Fleet
) -> dict[int, tuple[int, Demand]]:
    """By a run's index: its group, and its demand narrowed to the cards that suit the group."""
    groups: dict[RunSpec, list[int]] = defaultdict(list)
    has_settings = any(spec.setting or spec.eco for spec, _ in runs)
    for index, (spec, _) in enumerate(runs):
        if spec.repeats != 1 or has_settings:
            same = {**_OF_THE_CARD, **(_OF_THE_STACK if spec.repeats != 1 else {})}
            groups[replace(spec, **same, name="", variant=0)].append(index)
    found, shared = {}, dict[frozenset[Demand], tuple[str, ...] | None]()
    for number, members in enumerate(groups.values()):
        demands = frozenset(runs[index][1] for index in members)
        if len({(demand.stacks, demand.setting, demand.eco) for demand in demands}) > 1:
            if demands not in shared:
                shared[demands] = _common_hosts(demands, fleet)
            if (hosts := shared[demands]) is not None:
                for index in members:
                    demand = runs[index][1]
                    found[index] = number, replace(demand, hosts=hosts or demand.hosts)
    return found


def _common_hosts(demands: frozenset[Demand], fleet: Fleet) -> tuple[str, ...] | None:
    """Empty if each can go wherever the others can, and None if they have no card in common."""
    each = [{option.device.host for option in options(demand, fleet)} for demand in demands]
    common = set.intersection(*each)
    if all(hosts == common for hosts in each):
        return ()
    return tuple(sorted(common)) or None


def waiting_for_partners(snapshot: Snapshot) -> dict[int, int]:
    """For each run that must wait, the run whose turn it is."""
    ahead = {
        (trial.request.id, trial.interleave_group): trial.run_id
        for trial in snapshot.running
        if not trial.ended
    }
    taking = sorted(
        (r for r in snapshot.waiting if r.interleave_group is not None), key=lambda r: r.round
    )
    first = {
        run.id: ahead.setdefault((run.request.id, run.interleave_group), run.id) for run in taking
    }
    return {run_id: other for run_id, other in first.items() if other != run_id}
