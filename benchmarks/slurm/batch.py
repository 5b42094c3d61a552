"""What Slurm is asked for, and what the end of a job means."""

import math
import shlex
import sys
from pathlib import Path

from benchmarks.dispatch.waiting_rows import waiting_view
from benchmarks.models import Pool, State, Trial
from benchmarks.reasons import Reason
from benchmarks.runner.plan import Outcome
from benchmarks.scheduling.limits import longest_at
from benchmarks.slurm.commands import Job, SlurmError
from benchmarks.wording import duration

_OWN_MEMORY_MIB = 512  # for the runner, beside the workload
_OWN_SECONDS = 60
# Nodes share no disk with the portal, so a job that fails leaves its last words in its comment.
# Without the trap the shell would end at Slurm's SIGTERM, and the runner be killed in mid-upload.
_SCRIPT = """#!/bin/sh
trap : TERM
home=$(mktemp -d) || exit
(
export PATH="$PATH":{programs}
{setup}
BENCHYARD_HOME=$home exec benchyard slurm-job {trial}
) >"$home/output" 2>&1
status=$?
words=$(tail -c 400 "$home/output" | tr '\\n' ' ')
[ $status = 0 ] || scontrol update "job=$SLURM_JOB_ID" "comment=$words"
rm -rf "$home"
exit $status
"""
_ENDS = {
    "CANCELLED": (Reason.CANCELLED, "was cancelled in Slurm"),
    "TIMEOUT": (Reason.WALL_TIME, "reached its time limit"),
    "OUT_OF_MEMORY": (Reason.OUT_OF_HOST_MEMORY, "ran out of memory"),
    "DEADLINE": (Reason.DEADLINE, "could not end by its deadline"),
    "PREEMPTED": (Reason.INTERRUPTED, "was pre-empted"),
    "NODE_FAIL": (Reason.WORKER_LOST, "lost its node"),
    "BOOT_FAIL": (Reason.WORKER_LOST, "had a node that did not boot"),
}


def job_name(trial: Trial) -> str:
    return f"benchyard-{trial.job}"


def is_job_of(trial: Trial, job: Job) -> bool:
    """Slurm's ids come round again. A job is named after the first of its trials."""
    of_the_job = trial.run.trials.filter(slurm_job=trial.slurm_job)
    return job.name == job_name(trial) or job.name in map(job_name, of_the_job)


def script(pool: Pool, trial: Trial) -> str:
    programs = shlex.quote(str(Path(sys.executable).parent))
    return _SCRIPT.format(programs=programs, setup=pool.setup.replace("\r", ""), trial=trial.pk)


def options(pool: Pool, trial: Trial, limit_s: int | None) -> list[str]:
    """`limit_s` is the partition's. A wall time that the user set must fit in it."""
    wall_s = trial.wall_time.total_seconds()
    if limit_s and trial.wall_time_from == "request" and wall_s > limit_s:
        raise SlurmError(f"The partition allows {duration(limit_s)}. Ask for a shorter wall time.")
    asked_s = _all_trials_s(trial) + pool.install_time.total_seconds() + _OWN_SECONDS
    asked_s = min(asked_s, limit_s or math.inf)
    memory_mib = min(
        math.ceil(trial.memory_bytes / 2**20) + _OWN_MEMORY_MIB, pool.node_memory_bytes >> 20
    )
    gpus = trial.run.spec.gpus if pool.gpu_model else 1
    gres = ":".join(filter(None, ("gpu", pool.gres_type, str(gpus))))
    return [
        *shlex.split(pool.options),
        *(f"--job-name={job_name(trial)}", f"--partition={pool.partition}"),
        *("--nodes=1", "--ntasks=1", f"--cpus-per-task={pool.cpus * gpus}"),
        *(f"--mem={memory_mib}M", f"--time={math.ceil(asked_s / 60)}"),
        *([f"--gres={gres}"] if pool.gpu_model else []),
        *(["--exclusive"] if trial.run.demand["exclusive"] or not pool.gpu_model else []),
        *("--no-requeue", "--export=ALL", "--chdir=/tmp", "--output=/dev/null"),
    ]


def _all_trials_s(trial: Trial) -> float:
    """The job goes on with the run's further trials, and one may have to be replaced."""
    run, wall_s = trial.run, trial.wall_time.total_seconds()
    longest_s = longest_at(waiting_view(run, run.request.view()), wall_s)
    return longest_s if run.repeats == 1 else longest_s + wall_s


def outcome_of(trial: Trial, job: Job) -> Outcome:
    """For a job that has ended, and whose runner did not end the trial."""
    named = f"Job {trial.slurm_job}"
    if trial.cancel_asked:
        return Outcome(Reason.CANCELLED)
    if job.state in _ENDS:
        reason, words = _ENDS[job.state]
        return Outcome(reason, f"{named} {words} ({job.state}).")
    if trial.reason:  # a signal ended its workload, and it was not Slurm's
        return Outcome(trial.reason, trial.detail, trial.excerpt)
    ending = f"ended as {job.state}" if job.state else "is no longer known to Slurm"
    if job.state in ("FAILED", "COMPLETED") and trial.started_at is None:
        # Once may be a database that was away. Twice is the pool's set-up.
        again = trial.run.trials.filter(state=State.LOST, started_at=None).exists()
        return Outcome(
            Reason.PLATFORM_ERROR if again else Reason.WORKER_LOST,
            f"{named} {ending} before its trial began. {job.comment}".strip(),
        )
    return Outcome(Reason.WORKER_LOST, f"{named} {ending}, with no result. {job.comment}".strip())
