"""`benchyard simulate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from benchmarks import wording
from portal.client import display
from portal.client.commands import AsJson
from portal.client.display import Document
from portal.client.errors import FAILED, BadInput
from portal.client.files import content_of, write_file

if TYPE_CHECKING:
    from benchmarks.planner.jobs import Jobs

_LATE_JOBS_NAMED = 10
_ENERGIES = {
    "Run": "run_energy",
    "Idle": "idle_energy",
    "Turn-on": "turn_on_energy",
    "Total": "total_energy",
}
_POLICY = "best, all, or edf or lpt with spt, ff, bf, wf or bin, as in edf+spt. Or a list."


def simulate(
    file: Annotated[
        Path | None, typer.Argument(help="Jobs, as CSV. A dash reads the input.")
    ] = None,
    policy: Annotated[str, Option(help=_POLICY)] = "best",
    dvfs: Annotated[bool, Option(help="Choose each job's clocks.")] = True,
    theta: Annotated[float, Option(help="spt may cut a job's time to this share.")] = 1.0,
    gpus: Annotated[int, Option(help="GPUs in the whole cluster.")] = 2048,
    gpus_per_node: Annotated[int, Option(help="GPUs that are powered together.")] = 1,
    idle_w: Annotated[float, Option(help="What a powered GPU draws without a job.")] = 85,
    turn_on: Annotated[float, Option(help="Watt-minutes to turn a node on.")] = 200,
    sleep_after: Annotated[float, Option(help="Minutes until an idle node sleeps.")] = 2,
    sleep: Annotated[bool, Option(help="Let idle nodes sleep.")] = True,
    generate: Annotated[str | None, Option(help="offline or online, in place of a file.")] = None,
    seed: Annotated[int | None, Option(help="The seed of --generate.", show_default="0")] = None,
    load: Annotated[float | None, Option(help="For --generate: jobs for each GPU.")] = None,
    save_jobs: Annotated[Path | None, Option(help="Write the job set to this file.")] = None,
    schedule: Annotated[Path | None, Option(help="Write the schedule to this file.")] = None,
    as_json: AsJson = False,
) -> None:
    """Plan jobs on a cluster for least energy. Exits 1 if a deadline is missed.

    Needs no portal.
    """
    from benchmarks.planner import simulation
    from benchmarks.planner.jobs import jobs_csv

    names = policy.lower().replace(",", " ").split()
    names = list(simulation.POLICIES) if "all" in names else names or [policy]
    if schedule and names[1:]:
        raise BadInput("--schedule needs one policy.")
    if 0 < theta < 1 and not any(name.endswith("spt") for name in names):
        raise BadInput("--theta changes only edf+spt and lpt+spt.")
    _refuse_overwriting(file, save_jobs, schedule)
    try:
        cluster = simulation.Cluster(
            gpus, gpus_per_node, idle_w, turn_on, sleep_after if sleep else None
        )
        jobs = _jobs(file, generate, seed, load, gpus)
        plans = [simulation.simulate(jobs, cluster, one, dvfs=dvfs, theta=theta) for one in names]
    except ValueError as error:
        raise BadInput(str(error)) from None
    if save_jobs:
        write_file(save_jobs, jobs_csv(jobs).encode())
    if schedule:
        write_file(schedule, plans[0].schedule_csv().encode())
    _report([dict(plan.summary()) for plan in plans], as_json)


def _refuse_overwriting(*paths: Path | None) -> None:
    named = [path.resolve() for path in paths if path]
    if len(set(named)) < len(named):
        raise BadInput("The job file, --save-jobs and --schedule must be different files.")


def _jobs(
    file: Path | None, kind: str | None, seed: int | None, load: float | None, gpus: int
) -> "Jobs":
    from benchmarks.planner import generation, jobs

    if kind and not file:
        return generation.generate(kind, seed or 0, load, gpus)
    if kind or not file:
        raise BadInput("Give either a job file or --generate offline|online.")
    if seed is not None or load is not None:
        raise BadInput("--seed and --load go with --generate, not with a file.")
    return jobs.read_jobs(content_of(file, jobs.MAX_JOB_FILE_BYTES))


def _report(summaries: list[Document], as_json: bool) -> None:
    if as_json:
        display.as_json(summaries if summaries[1:] else summaries[0])
    else:
        _table(summaries)
    for summary in summaries:
        _name_late_jobs(summary)
    if any(summary["deadline_misses"] for summary in summaries):
        raise typer.Exit(FAILED)


def _table(summaries: list[Document]) -> None:
    first = summaries[0]
    factory, bound = (wording.figure(first[key], 3) for key in ("factory_energy", "bound"))
    print(f"Jobs: {first['jobs']:,}. At factory clocks: {factory} W·min. Bound: {bound} W·min.\n")
    header = ("Policy", *_ENERGIES, "Above bound", "Nodes", "Late")
    rows = (
        (
            one["policy"],
            *(wording.figure(one[key], 3) for key in _ENERGIES.values()),
            "" if one["above_bound"] is None else f"{one['above_bound']:,.2%}",
            *(f"{one[key]:,}" for key in ("nodes_used", "deadline_misses")),
        )
        for one in summaries
    )
    display.table(header, rows, numbers=header[1:])


def _name_late_jobs(summary: Document) -> None:
    by_cause: dict[str, list[str]] = {}
    for job in summary["late_jobs"]:
        by_cause.setdefault(job["why"], []).append(job["job_id"])
    for why, ids in by_cause.items():
        named = wording.first_few(ids, _LATE_JOBS_NAMED)
        jobs = "jobs" if len(ids) > 1 else "job"
        display.remark(f"Late under {summary['policy']}, {jobs} {named}: {why}")
