"""Runs that differ only in how they do their work share a card, and take a trial each in turn."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from benchmarks.scheduling.demand import Demand, options
from benchmarks.scheduling.fleet import Fleet
from benchmarks.scheduling.snapshot import Snapshot
from benchmarks.spec.configuration import CARD_SETTING, RIVALS, values_of, without
from benchmarks.spec.schema import RunSpec

_SAME_ON_ONE_CARD = without(RunSpec.model_fields, "name", *CARD_SETTING)
_SAME_IN_TURNS = without(_SAME_ON_ONE_CARD, *RIVALS)


def interleave(
    runs: Sequence[tuple[RunSpec, Demand]], fleet: Fleet
) -> dict[int, tuple[int, Demand]]:
    """By a run's index: its group, and its demand narrowed to the cards that suit the group."""
    found, shared = {}, dict[frozenset[Demand], tuple[str, ...] | None]()
    for number, members in enumerate(_groups([spec for spec, _ in runs])):
        if len({values_of(runs[index][0], [*RIVALS, *CARD_SETTING]) for index in members}) > 1:
            demands = frozenset(runs[index][1] for index in members)
            if demands not in shared:
                shared[demands] = _common_hosts(demands, fleet)
            if (hosts := shared[demands]) is not None:
                for index in members:
                    demand = runs[index][1]
                    found[index] = number, replace(demand, hosts=hosts or demand.hosts)
    return found


def _groups(specs: list[RunSpec]) -> Iterable[list[int]]:
    """Indexes of runs that are there to be compared. Single trials share a card only to set it."""
    groups = defaultdict(list)
    has_settings = any(spec.setting or spec.eco for spec in specs)
    for index, spec in enumerate(specs):
        if spec.repeats != 1:
            groups[values_of(spec, _SAME_IN_TURNS)].append(index)
        elif has_settings:
            groups[values_of(spec, _SAME_ON_ONE_CARD)].append(index)
    return groups.values()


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
