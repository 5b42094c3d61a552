"""A request's admitted runs as rows that are not yet saved."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby

from benchmarks.analysis.intervals import AUTO_FEWEST
from benchmarks.models import Definition, Request, Run
from benchmarks.models.bulk import copy_of
from benchmarks.scheduling.admission import AdmittedRun
from benchmarks.spec.configuration import network_keys, work_keys
from benchmarks.spec.planned import apart_from_batch


def rows_of(
    runs: Iterable[AdmittedRun], request: Request, definitions: Mapping[tuple[str, str], Definition]
) -> Iterator[Run]:
    """`definitions` are by the workload's name and the commit's hash."""
    blanks = {name: Run(request=request, definition=one) for name, one in definitions.items()}
    plain = Run(request=request, definition=None)
    for _, group in groupby(runs, lambda run: (apart_from_batch(run.spec), run.demand)):
        alike = list(group)
        specs, workload = [run.spec for run in alike], alike[0].spec.workload
        blank = blanks.get((specs[0].topology, specs[0].commit), plain)
        shared = _shared_columns(alike[0])
        keys = work_keys(specs, workload), network_keys(specs, workload)
        for run, work_key, network_key in zip(alike, *keys, strict=True):
            own = {
                "spec": run.spec,
                "batch_size": run.spec.batch_size,
                "search_from": None if run.spec.batch_size else workload.usual_batch,
                "interleave_group": run.interleave_group,
                "work_key": work_key,
                "network_key": network_key,
            }
            yield copy_of(blank, shared | own)


def _shared_columns(run: AdmittedRun) -> dict[str, object]:
    """Those that do not depend on its batch size."""
    spec = run.spec
    return {
        "demand": dict(vars(run.demand)),
        "label": spec.name,
        "framework": spec.framework,
        "topology": spec.topology,
        "topology_title": spec.workload.title,
        "unit": spec.workload.unit,
        "precision": spec.precision,
        "iterations": spec.iterations,
        "repeats": spec.repeats,
        "trials_left": spec.repeats or AUTO_FEWEST,
        "soak": spec.soak,
        "eco": spec.eco,
        "setting": None if spec.eco else spec.setting,
        "profiling": spec.profiling,
        "wall_time": spec.wall_time,
        "engine": run.demand.engine,
    }
