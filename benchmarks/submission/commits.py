"""Turning a request's project and refs into exact commits, and keeping its code in Docker."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

from accounts.models import User
from benchmarks.models import Project, ProjectCommit, Stack
from benchmarks.projects import history
from benchmarks.projects.contents import Contents, contents_of
from benchmarks.projects.stored_files import store_files
from benchmarks.repositories.git import Commit, GitError, UnknownRef
from benchmarks.repositories.manifest import MANIFEST
from benchmarks.repositories.trees import BadTree
from benchmarks.scheduling.admission import Admission
from benchmarks.scheduling.fleet import Fleet
from benchmarks.spec.planned import PlannedRequest
from benchmarks.spec.problems import InvalidRequest, Problem, refusal, unknown
from benchmarks.spec.revisions import Revision

MOST_COMMITS = 100  # in one request

_FRESH_ENOUGH_FOR_A_PREVIEW_S = 30
_ASK_AN_ADMINISTRATOR = "unless an administrator allows the local engine for it."


class BrokenCommit(InvalidRequest):
    """The commit exists, but its files or its manifest keep it from running what was asked."""


@dataclass(frozen=True)
class _Found:
    row: ProjectCommit
    contents: Contents
    revision: Revision


class RequestedCommits:
    """Of one request. A preview stores no files, and may go by a fetch of a moment ago."""

    def __init__(self, user: User, *, is_preview: bool) -> None:
        self.project: Project | None = None
        self._user, self._is_preview = user, is_preview
        self._fetched_since = time.time() - (_FRESH_ENOUGH_FOR_A_PREVIEW_S if is_preview else 0)
        self._found: dict[str, _Found] = {}  # by hash
        self._refs: set[str] = set()
        self._broken: list[Problem] = []
        self._unreachable: InvalidRequest | None = None

    def find(self, project: str, ref: str) -> Revision:
        """For the parser. Raises InvalidRequest."""
        self.project = self.project or project_named(project, self._user)
        self._refs.add(ref)
        if len(self._refs) > MOST_COMMITS:
            raise refusal("commit", f"A request may have {MOST_COMMITS} commits. Split it.")
        commit = self._resolve(self.project, ref)
        if commit.hash not in self._found:
            with self._refusing(commit):
                contents = contents_of(history.repository_of(self.project), commit)
                workloads = contents.manifest.workloads(self._stack_ids)
                row = history.record(self.project, commit)
            revision = Revision(self.project.name, commit.hash, workloads)
            self._found[commit.hash] = _Found(row, contents, revision)
        return self._found[commit.hash].revision

    def refusal_for(self, error: InvalidRequest) -> InvalidRequest:
        """A BrokenCommit, if that is why the parser refused the request."""
        lacks_workload = self._found and all(one.field == "topology" for one in error.problems)
        return BrokenCommit(error.problems) if self._broken or lacks_workload else error

    def confined(self, request: PlannedRequest, pool: str, fleet: Fleet) -> PlannedRequest:
        """With the notes on its commits, and with Docker as its engine unless it may do without."""
        notes = (note for found in self._found.values() for note in found.contents.notes)
        request = replace(request, notes=(*request.notes, *dict.fromkeys(notes)))
        if self.project is None or self.project.local_engine:
            return request
        rule = f"the project {self.project} runs only in Docker, {_ASK_AN_ADMINISTRATOR}"
        if pool:
            raise refusal("pool", f"A pool has no Docker, and {rule}")
        if local := [run for run in request.runs if run.engine == "local"]:
            raise InvalidRequest(Problem("engine", rule, run.place) for run in local)
        devices = fleet.part("").enabled_devices
        if devices and not any("docker" in device.engines for device in devices):
            raise refusal("engine", f"Docker answers on no host, and {rule}")
        return replace(request, runs=tuple(run.but(engine="docker") for run in request.runs))

    def in_demands(self, admission: Admission) -> Admission:
        """Each run then waits for a host on which its commit is set up."""
        if self.project is None:
            return admission
        rows = self.rows
        runs = [
            replace(run, demand=replace(run.demand, commit=rows[run.spec.commit].pk))
            for run in admission.runs
        ]
        return replace(admission, runs=runs)

    @property
    def rows(self) -> Mapping[str, ProjectCommit]:
        """By hash."""
        return {full_hash: found.row for full_hash, found in self._found.items()}

    def store_files(self) -> None:
        """Call it once the request is known to be acceptable. Raises InvalidRequest."""
        if self.project is None or self._is_preview:
            return
        try:
            for found in self._found.values():
                store_files(found.row, history.repository_of(self.project), found.contents)
        except GitError as error:
            raise refusal("project", str(error)) from None

    def _resolve(self, project: Project, ref: str) -> Commit:
        """A server that is away is waited for only once."""
        if self._unreachable:
            raise self._unreachable
        try:
            return history.resolve(project, ref, unless_within_s=time.time() - self._fetched_since)
        except UnknownRef as error:
            raise refusal("commit", str(error)) from None
        except GitError as error:
            self._unreachable = refusal("project", str(error))
            raise self._unreachable from None

    @contextmanager
    def _refusing(self, commit: Commit) -> Iterator[None]:
        try:
            yield
        except GitError as error:
            raise refusal("project", str(error)) from None
        except BadTree as error:
            self._broken.append(Problem("commit", f"Commit {commit.short}: {error}"))
            raise InvalidRequest(self._broken[-1:]) from None
        except InvalidRequest as error:
            problems = [
                Problem("commit", f"{MANIFEST} of {commit.short}, {in_a_manifest(problem)}")
                for problem in error.problems
            ]
            self._broken += problems
            raise InvalidRequest(problems) from None

    @cached_property
    def _stack_ids(self) -> dict[str, int]:
        return dict(Stack.objects.filter(removed=False).values_list("name", "pk"))


def in_a_manifest(problem: Problem) -> str:
    return ", ".join(filter(None, [problem.place.lower(), f"{problem.field}: {problem.message}"]))


def project_named(name: str, user: User) -> Project:
    """Raises InvalidRequest, in the same words whether the project is hidden or does not exist."""
    visible = Project.objects.visible_to(user)
    if (project := visible.filter(name__iexact=name).first()) is None:
        raise refusal("project", unknown("project", name, visible.values_list("name", flat=True)))
    return project
