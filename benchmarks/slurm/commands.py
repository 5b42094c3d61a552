"""Slurm's commands. No other module runs one, or reads what one prints."""

import re
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

_TIMEOUT_SECONDS = 30
_AWAY = re.compile(
    r"Unable to contact|timed out|Zero Bytes|temporarily|Connection refused|Submit.*Limit"
)
_NOT_ENDED = (
    *("PENDING", "CONFIGURING", "RUNNING", "COMPLETING", "SUSPENDED", "STOPPED", "SIGNALING"),
    *("STAGE_OUT", "RESIZING", "REQUEUED", "REQUEUE_FED", "REQUEUE_HOLD", "RESV_DEL_HOLD"),
)


class SlurmError(Exception):
    """Slurm has refused, and would again."""


class PartitionClosed(SlurmError):
    pass


class SlurmAway(SlurmError):
    """It may work later."""


@dataclass(frozen=True)
class Job:
    name: str
    state: str
    reason: str = ""
    comment: str = ""

    @property
    def ended(self) -> bool:
        return self.state not in _NOT_ENDED


class Slurm:
    def __init__(self, environment: Mapping[str, str]) -> None:
        """A job gets this environment and no other."""
        self._environment = environment

    def time_limit_s(self, partition: str) -> int | None:
        """Raises SlurmError unless the partition takes jobs."""
        lines = self._run(
            "sinfo", "--noheader", f"--partition={partition}", "--format=%a|%l"
        ).split()
        if not lines:
            raise PartitionClosed(f"Slurm has no partition {partition}.")
        state, _, limit = lines[0].partition("|")
        if state != "up":
            raise PartitionClosed(f"The partition {partition} is {state}.")
        if not (found := re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+)", limit)):
            return None
        parts = zip(found.groups("0"), (86_400, 3600, 60, 1), strict=True)
        return sum(int(part) * unit for part, unit in parts)

    def submit(self, script: str, options: Sequence[str]) -> str:
        return self._run("sbatch", "--parsable", *options, stdin=script).strip().partition(";")[0]

    def cancel(self, job_id: str) -> None:
        self._run("scancel", job_id)

    def jobs(self) -> dict[str, Job]:
        """This user's, by id. Slurm forgets one some minutes after its end.

        Without --all, it leaves out those in a hidden partition.
        """
        listed = self._run(
            "squeue", "--me", "--all", "--noheader", "--states=all", "--format=%i|%j|%T|%r|%k"
        )
        rows = (line.split("|", 4) for line in listed.splitlines())
        return {
            row[0]: Job(row[1], row[2], row[3], row[4].replace("(null)", ""))
            for row in rows
            if len(row) == 5
        }

    def past_state(self, job_id: str) -> str:
        """Blank where Slurm keeps no accounts."""
        ask = (
            "sacct",
            "--allocations",
            "--noheader",
            "--parsable2",
            "--format=state",
            f"--jobs={job_id}",
        )
        for source in ((), ("--completion",)):
            try:
                if words := self._run(*ask, *source).split():  # such as "CANCELLED by 0"
                    return words[0]
            except SlurmError:
                continue
        return ""

    def _run(self, *command: str, stdin: str = "") -> str:
        try:
            done = subprocess.run(
                command,
                input=stdin,
                env=self._environment,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=_TIMEOUT_SECONDS,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise SlurmAway(f"{command[0]} did not answer in {_TIMEOUT_SECONDS} s.") from None
        except OSError as error:
            raise SlurmAway(f"The portal cannot run {command[0]}: {error.strerror}.") from None
        if done.returncode:
            said = " ".join(done.stderr.split())[-500:] or f"{command[0]} failed."
            raise (SlurmAway if _AWAY.search(said) else SlurmError)(said)
        return done.stdout
