"""The rows that stand for a host's work: trials, installs, asset copies and checkouts."""

from typing import ClassVar

from benchmarks.models.transitions import Stateful


class HostJob(Stateful):
    KIND: ClassVar[str]

    class Meta:
        abstract = True

    @property
    def job(self) -> str:
        """The name of its spool, and the label of its processes and containers."""
        return job_name(self.KIND, self.pk)


def job_name(kind: str, row_id: int) -> str:
    return f"{kind}-{row_id}"


def kind_and_id(job: str) -> tuple[str, int]:
    """The id is 0 for a name that stands for no row."""
    kind, _, number = job.partition("-")
    return kind, int(number) if number.isdecimal() else 0
