"""Making a project's commit ready on this host. Its install worker does, with no device."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import partial
from pathlib import Path

from django.conf import settings
from django.db.models.functions import Coalesce

from benchmarks.agent.preparations import Interrupted, Progress, Unwanted, prepare_once
from benchmarks.dispatch.passes import dispatch
from benchmarks.engines.base import EngineError, Installed
from benchmarks.engines.registry import engine_named
from benchmarks.engines.workspaces import Workspace
from benchmarks.models import (
    Checkout,
    Host,
    Install,
    InstallState,
    ProjectCommit,
    Run,
    Trial,
    clock,
)
from benchmarks.projects import stored_files
from benchmarks.reasons import Reason
from benchmarks.repositories.checkout_store import KEPT_FOR, CheckoutStore, Missing, prune
from benchmarks.repositories.setup_steps import OnProgress, SetupFailed, Site
from benchmarks.repositories.trees import BadTree, File

_MEMORY_SHARE = 0.5  # of the host's, for a set-up step
_ROWS_KEPT_FOR = timedelta(days=90)  # for their logs


class NotReady(Exception):
    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


class _StoredCommit:
    """A commit as the store reads it, from the database."""

    def __init__(self, commit: ProjectCommit) -> None:
        self.hash, self.setup, self._commit = commit.hash, commit.setup, commit

    def files(self) -> list[File]:
        return stored_files.files_of(self._commit)

    def read(self, files: list[File]) -> Iterator[tuple[File, bytes]]:
        return stored_files.read_files(self._commit, files)


def prepare(
    commit: ProjectCommit,
    install: Install,
    job: str,
    on_progress: OnProgress,
    on_step: Callable[[], None] = lambda: None,
) -> None:
    """Into this host's store. Raises NotReady."""
    _check_engine(commit, install)
    engine = engine_named(install.engine, settings.BENCHYARD_ENGINES)
    try:
        if (installed := engine.find(install.parsed_recipe)) is None:
            raise EngineError(f"{install.stack} is no longer on this host.")
        site = _site(install, installed, job)
        _store_of(commit).prepare(_StoredCommit(commit), site, on_progress, on_step)
    except SetupFailed as error:
        raise NotReady(Reason.SETUP_FAILED, f"Commit {commit}: {error}") from None
    except (BadTree, EngineError, OSError) as error:
        raise NotReady(Reason.CHECKOUT_UNAVAILABLE, f"Commit {commit}: {error}") from None


@contextmanager
def workspace_of(trial: Trial, installed: Installed) -> Iterator[Workspace | None]:
    """None unless the trial is of a project. Raises NotReady."""
    if (commit := trial.run.commit) is None:
        yield None
        return
    _check_engine(commit, trial.install)
    rows = commit.checkouts.filter(install__host=trial.install.host_id, state=InstallState.READY)
    rows = rows.filter(install__stack=trial.install.stack_id, install__engine=trial.install.engine)
    site = _site(trial.install, installed, trial.job)
    try:
        with _store_of(commit).using(_StoredCommit(commit), site) as workspace:
            rows.update(used_at=clock.now())
            yield workspace
    except Missing:
        Checkout.move_all(rows, InstallState.GONE)
        detail = f"Commit {commit} is no longer set up on this host."
        raise NotReady(Reason.CHECKOUT_UNAVAILABLE, detail) from None
    except EngineError as error:
        raise NotReady(Reason.PLATFORM_ERROR, str(error)) from None


def work_on_checkout(checkout_id: int) -> None:
    ordered = Checkout.objects.filter(pk=checkout_id, state=InstallState.PENDING)
    related = ("commit__project", "install__stack", "install__host")
    if not (checkout := ordered.select_related(*related).defer("commit__listing").first()):
        return
    waiting = Run.objects.filter(state__in=Run.OPEN, definition__commit=checkout.commit_id)
    prepare_once(checkout, checkout.install.host_id, partial(_make, checkout), waiting.exists)
    dispatch()


def prune_checkouts(host: Host) -> None:
    """A row goes an hour before its files, so that no trial is sent to look for them."""
    own = Checkout.objects.filter(install__host=host)
    unused = own.annotate(since=Coalesce("used_at", "finished_at")).filter(
        since__lt=clock.now() - KEPT_FOR["commit"] + timedelta(hours=1), state=InstallState.READY
    )
    Checkout.move_all(unused, InstallState.GONE)
    own.filter(state=InstallState.GONE, created_at__lt=clock.now() - _ROWS_KEPT_FOR).delete()
    prune_store(host.engines)


def prune_store(engines: list[str]) -> None:
    def drop_layer(folder: Path) -> None:
        for name in engines:
            engine_named(name, settings.BENCHYARD_ENGINES).drop_asset(folder)

    with suppress(EngineError, OSError):  # the next time will do
        prune(_root(), drop_layer)


def _root() -> Path:
    engines = settings.BENCHYARD_ENGINES
    return Path(engines.cache, "checkouts", engines.installation)


def _store_of(commit: ProjectCommit) -> CheckoutStore:
    return CheckoutStore(_root(), commit.project.label)


def _site(install: Install, installed: Installed, job: str) -> Site:
    engine = engine_named(install.engine, settings.BENCHYARD_ENGINES)
    memory_bytes = round(_MEMORY_SHARE * install.host.memory_bytes)
    return Site(engine, install.stack.name, installed, job, memory_bytes)


def _check_engine(commit: ProjectCommit, install: Install) -> None:
    """The permission may have been withdrawn since the request was accepted."""
    if install.engine == "local" and not commit.project.local_engine:
        raise NotReady(Reason.PLATFORM_ERROR, f"{commit.project} may no longer run outside Docker.")


def _make(checkout: Checkout, progress: Progress) -> None:
    def note_step() -> None:
        Checkout.objects.filter(pk=checkout.pk).update(built=True)

    try:
        progress.add_to_log("")
        prepare(checkout.commit, checkout.install, checkout.job, progress.add_to_log, note_step)
    except Interrupted:
        checkout.move(InstallState.PENDING, log="")
    except Unwanted:
        checkout.move(InstallState.GONE, log=progress.log, finished_at=clock.now())
    except NotReady as error:
        ending = {"reason": error.reason, "error": str(error), "finished_at": clock.now()}
        checkout.move(InstallState.FAILED, log=progress.log, **ending)
    else:
        checkout.move(InstallState.READY, log=progress.log, finished_at=clock.now())
