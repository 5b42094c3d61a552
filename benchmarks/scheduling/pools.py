"""Choosing between a pool and the portal's own workers. A request never has both."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from benchmarks.scheduling.admission import Admission, AdmittedRun, admit
from benchmarks.scheduling.fleet import Fleet
from benchmarks.scheduling.snapshot import QueueView
from benchmarks.spec import values
from benchmarks.spec.planned import PlannedRun
from benchmarks.spec.problems import InvalidRequest, Problem, refusal, refused_as

OWN = "none"


def pools_of(fleet: Fleet) -> list[str]:
    return sorted({device.pool for device in fleet.enabled_devices} - {""})


def pool_named(name: str, fleet: Fleet) -> str:
    """Blank for the portal's own workers."""
    with refused_as("pool"):
        found = values.one_of("pool", name, [*pools_of(fleet), OWN])
    return "" if found == OWN else found


def admit_to_pool(
    specs: Sequence[PlannedRun], fleet: Fleet, pool: str, queue: QueueView, max_runs: int
) -> Admission:
    if pool and any(spec.gpu_model.lower() == "each" for spec in specs):
        raise refusal("gpu_model", 'In a pool Slurm chooses the card, so "each" cannot be kept.')
    try:
        admission = admit(specs, fleet.part(pool), queue, max_runs)
    except InvalidRequest as error:
        for other in (
            one for one in ("", *pools_of(fleet)) if one != pool and fleet.part(one).devices
        ):
            with suppress(InvalidRequest):
                admit(specs, fleet.part(other), queue, max_runs)
                error.problems.append(
                    Problem("pool", f'With the pool "{other or OWN}" it could run.')
                )
        raise
    demands = {one: replace(one, pool=pool) for one in {run.demand for run in admission.runs}}
    runs = [
        # In a pool each run has a job and cards of its own, so none takes turns with another.
        AdmittedRun(run.spec, demands[run.demand], None if pool else run.interleave_group)
        for run in admission.runs
    ]
    return replace(admission, runs=runs)
