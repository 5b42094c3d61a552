"""A project's commit, made ready on one host for one stack and engine."""

from collections.abc import Iterable

from django.db import models

from benchmarks.models import clock
from benchmarks.models.host_jobs import HostJob
from benchmarks.models.installs import Install
from benchmarks.models.projects import ProjectCommit
from benchmarks.models.runs import Run
from benchmarks.scheduling.demand import CheckoutKey, InstallKey
from benchmarks.states import InstallState

_OPEN = (InstallState.PENDING, InstallState.BUILDING)


class Checkout(HostJob):
    """As with an install, a further attempt is a new row."""

    KIND = "checkout"
    MOVES = {
        InstallState.BUILDING: (InstallState.PENDING,),
        InstallState.PENDING: (InstallState.BUILDING,),
        InstallState.READY: (InstallState.BUILDING,),
        InstallState.FAILED: (InstallState.BUILDING,),
        InstallState.GONE: (*_OPEN, InstallState.READY),
    }
    OPEN = _OPEN

    state = models.CharField(max_length=16, default=InstallState.PENDING)
    commit = models.ForeignKey(ProjectCommit, models.CASCADE, related_name="checkouts")
    install = models.ForeignKey(Install, models.CASCADE, related_name="checkouts")
    built = models.BooleanField(default=False, help_text="A set-up step ran; not all were cached.")
    log = models.TextField(blank=True)
    reason = models.CharField(max_length=30, blank=True)  # a `Reason`
    error = models.TextField(blank=True)
    created_at = models.DateTimeField(default=clock.now)
    started_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)
    used_at = models.DateTimeField(null=True)

    class Meta:
        indexes = [models.Index(fields=["state"], name="checkouts_by_state")]
        constraints = [
            models.UniqueConstraint(
                fields=["commit", "install"],
                condition=models.Q(state__in=_OPEN),
                name="one_open_checkout",
            )
        ]

    def __str__(self) -> str:
        return f"{self.commit} on {self.install.host}"


def checkout_of(run: Run) -> Checkout | None:
    """The one that it waits for, or ran in, or failed with."""
    if not (run.spec.commit and run.install_id):
        return None
    rows = Checkout.objects.filter(commit=run.commit, install=run.install_id).order_by("pk")
    return (rows.filter(created_at__lte=run.finished_at) if run.finished_at else rows).last()


def preparation_log(run: Run) -> str:
    """Of its stack's install, and then of its commit's set-up."""
    parts = (run.install, checkout_of(run))
    return "".join(part.log for part in parts if part)


def current_checkouts(commit_ids: Iterable[int]) -> dict[CheckoutKey, Checkout]:
    """The latest attempt at each of these commits, with each stack, host and engine."""
    rows = Checkout.objects.filter(commit__in=list(commit_ids)).select_related("install")
    latest = {
        CheckoutKey(
            row.commit_id, InstallKey(row.install.stack_id, row.install.host_id, row.install.engine)
        ): row
        for row in rows.defer("log", "install__log").order_by("pk")
    }
    return {key: row for key, row in latest.items() if row.state != InstallState.GONE}
