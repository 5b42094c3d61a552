"""Accepting a simulation. Importing this loads NumPy."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import asdict
from functools import partial

from django.core.files.uploadedfile import UploadedFile
from django.db import transaction
from pydantic import BaseModel, TypeAdapter

from accounts.models import User
from benchmarks.models import Simulation, SimulationFile
from benchmarks.models.fleet_views import current_fleet
from benchmarks.planner import generation
from benchmarks.planner.jobs import MAX_JOB_FILE_BYTES, Jobs, jobs_csv, read_jobs, validate
from benchmarks.planner.simulation import POLICIES, Cluster
from benchmarks.spec import lists, values
from benchmarks.spec.problems import quoted, refusal, refused_as
from benchmarks.spec.written_request import read_each

SOURCES = ("offline", "online", "file", "history")
SOURCES_OF = {
    **dict.fromkeys(("seed", "load"), ("offline", "online")),
    **dict.fromkeys(("days", "allowance"), ("history",)),
}
_MOST_OPEN = 5
_GENERATED = (
    "Generated jobs save far more by DVFS than real cards do. See the manual's page on the planner."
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


_READERS: dict[str, Callable[[object], object]] = {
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


class _Asked(BaseModel):
    """What `_READERS` have read, but for the cluster."""

    source: str
    seed: int = 0
    load: float | None = None
    days: int = 30
    allowance: float = 25
    idle_w: float | None = None
    dvfs: bool = True
    theta: float = 1.0
    policy: list[str] = []


def start_simulation(
    owner: User, fields: Mapping[str, object], file: "UploadedFile[bytes] | None", **marks: str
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
    asked, cluster = _Asked.model_validate(given), _cluster(given)
    with refused_as("file" if file else "source"):
        title, jobs, notes = _jobs(owner, asked, file, cluster)
        validate(jobs)
    options = {
        "cluster": asdict(cluster),
        "policies": asked.policy or list(POLICIES),
        "dvfs": asked.dvfs,
        "theta": asked.theta,
        "jobs": len(jobs),
    }
    with transaction.atomic():
        made = Simulation.objects.create(
            owner=owner, title=title, options=options, notes=notes, **marks
        )
        made.keep(SimulationFile.JOBS, jobs_csv(jobs))
    return made


def _cluster(given: Mapping[str, object]) -> Cluster:
    hosts = Counter(one.host_id for one in current_fleet().enabled_devices if one.kind == "gpu")
    own = (
        {"gpus": hosts.total(), "gpus_per_node": min(max(hosts.values()), 128)}
        if hosts and given["source"] == "history"
        else {}
    )
    awake = {} if given.get("sleep", True) else {"sleep_after": None}
    return TypeAdapter(Cluster).validate_python({**own, **given, **awake})


def _jobs(
    owner: User, asked: _Asked, file: "UploadedFile[bytes] | None", cluster: Cluster
) -> tuple[str, Jobs, list[str]]:
    if file:
        name = "".join(filter(str.isprintable, file.name or "A file"))[: values.MAX_TEXT]
        return name, read_jobs(file.read(MAX_JOB_FILE_BYTES + 1)), []
    if asked.source == "history":
        from benchmarks.simulations.lab_jobs import lab_jobs

        jobs, notes = lab_jobs(owner, asked.days, asked.allowance / 100)
        if asked.idle_w is None:
            notes.append(
                f"An idle GPU is taken to draw {cluster.idle_w:g} W. Give your own cards' figure."
            )
        return f"The lab's last {asked.days} days", jobs, notes
    jobs = generation.generate(asked.source, asked.seed, asked.load, cluster.gpus)
    return f"Generated {asked.source} jobs, seed {asked.seed}", jobs, [_GENERATED]
