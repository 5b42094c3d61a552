"""Accepting a simulation. Importing this loads NumPy."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import asdict
from functools import partial
from typing import Any

from django.core.files.uploadedfile import UploadedFile
from django.db import transaction

from accounts.models import User
from benchmarks.models import Simulation, SimulationFile
from benchmarks.models.overview import current_fleet
from benchmarks.planner import generation
from benchmarks.planner.jobs import MAX_JOB_FILE_BYTES, Jobs, jobs_csv, read_jobs, validate
from benchmarks.planner.simulation import POLICIES, Cluster
from benchmarks.spec import lists, values
from benchmarks.spec.given import read_each
from benchmarks.spec.problems import quoted, refusal

SOURCES = ("offline", "online", "file", "history")
SOURCES_OF = {
    **dict.fromkeys(("seed", "load"), ("offline", "online")),
    **dict.fromkeys(("days", "allowance"), ("history",)),
}
_MOST_OPEN = 5
_GENERATED = (
    "Generated jobs save far more by DVFS than real cards do. See the manual's page on energy."
)


def _number(highest: float, value: object, *, above_zero: bool = False) -> float:
    try:
        number = values.decimal(values.text(value))
    except ValueError:
        number = -1
    if not 0 <= number <= highest or (above_zero and not number):
        lowest = "above 0" if above_zero else "from 0"
        raise ValueError(f"Expected a number {lowest}, up to {highest:,.0f}, not {quoted(value)}.")
    return number


def _policies(value: object) -> list[str]:
    names = [values.one_of("policy", one, [*POLICIES, "all"]) for one in lists.entries(value)]
    return [name for name in POLICIES if name in names or "all" in names]


_READERS: dict[str, Callable[[Any], Any]] = {
    "source": lambda value: values.one_of("source", value, SOURCES),
    "seed": lambda value: values.count(value, 0, 10**9, ()),
    "load": partial(_number, 1000, above_zero=True),
    "days": lambda value: values.count(value, 1, 3650, ()),
    "allowance": partial(_number, 100_000),
    "gpus": lambda value: values.count(value, 1, 100_000, ()),
    "gpus_per_node": lambda value: values.count(value, 1, 128, ()),
    **dict.fromkeys(("idle_w", "turn_on", "sleep_after"), partial(_number, 1e6)),
    **dict.fromkeys(("sleep", "dvfs"), values.boolean),
    "theta": partial(_number, 1, above_zero=True),
    "policy": _policies,
}
FIELDS = tuple(_READERS)


def start_simulation(
    owner: User, fields: Mapping[str, object], file: "UploadedFile[bytes] | None", **marks: Any
) -> Simulation:
    """Raises InvalidRequest. The jobs are stored with it, so that it can be repeated anywhere."""
    given = read_each(fields, _READERS)
    source = given.setdefault("source", "file" if file else "offline")
    if owner.simulations.filter(state__in=Simulation.OPEN).count() >= _MOST_OPEN:
        raise refusal("source", f"You have {_MOST_OPEN} simulations waiting. Let one end first.")
    if (source == "file") != bool(file):
        raise refusal("file", 'A job file goes with the source "file", and only with that.')
    if strays := [name for name in given if source not in SOURCES_OF.get(name, SOURCES)]:
        raise refusal(strays[0], f'It has no meaning for the source "{source}".')
    cluster = _cluster(given)
    try:
        title, jobs, notes = _jobs(owner, given, file, cluster)
        validate(jobs)
    except ValueError as error:
        raise refusal("file" if file else "source", str(error)) from None
    options = {"cluster": asdict(cluster), "policies": given.get("policy") or list(POLICIES)}
    options |= {
        "dvfs": given.get("dvfs", True),
        "theta": given.get("theta", 1.0),
        "jobs": len(jobs),
    }
    with transaction.atomic():
        made = Simulation.objects.create(
            owner=owner, title=title, options=options, notes=notes, **marks
        )
        made.keep(SimulationFile.JOBS, jobs_csv(jobs))
    return made


def _cluster(given: Mapping[str, Any]) -> Cluster:
    hosts = Counter(one.host_id for one in current_fleet().enabled_devices if one.kind == "gpu")
    own = (
        {"gpus": hosts.total(), "gpus_per_node": min(max(hosts.values()), 128)}
        if hosts and given["source"] == "history"
        else {}
    )
    chosen = {name: given[name] for name in asdict(Cluster()) if name in given}
    return Cluster(
        **{**own, **chosen, **({} if given.get("sleep", True) else {"sleep_after": None})}
    )


def _jobs(
    owner: User, given: Mapping[str, Any], file: "UploadedFile[bytes] | None", cluster: Cluster
) -> tuple[str, Jobs, list[str]]:
    if file:
        name = "".join(filter(str.isprintable, file.name or "A file"))[: values.MAX_TEXT]
        return name, read_jobs(file.read(MAX_JOB_FILE_BYTES + 1)), []
    if (source := given["source"]) == "history":
        from benchmarks.simulations.lab_jobs import lab_jobs

        days = given.get("days", 30)
        jobs, notes = lab_jobs(owner, days, given.get("allowance", 25) / 100)
        if "idle_w" not in given:
            notes.append(
                f"An idle GPU is taken to draw {cluster.idle_w:g} W. Give your own cards' figure."
            )
        return f"The lab's last {days} days", jobs, notes
    seed = given.get("seed", 0)
    jobs = generation.generate(source, seed, given.get("load"), cluster.gpus)
    return f"Generated {source} jobs, seed {seed}", jobs, [_GENERATED]
