"""Running the queued jobs of one kind, one at a time and each in a process of its own."""

import shutil
import sys
from abc import ABC, abstractmethod
from typing import Generic, TypeVar

from django.conf import settings

from benchmarks.background.child_processes import Child
from benchmarks.background.job_progress import progress_in
from benchmarks.models import State, clock
from benchmarks.models.background_jobs import BackgroundJob

_Job = TypeVar("_Job", bound=BackgroundJob)


class JobRunner(ABC, Generic[_Job]):
    """The job's process runs `module` with a new folder and the job's id as its arguments."""

    def __init__(self, name: str, model: type[_Job], module: str) -> None:
        self.name, self._model, self._module = name, model, module
        self.folder = settings.BENCHYARD_HOME / model.__name__.lower()
        self._current: tuple[_Job, Child] | None = None

    def prepare(self, job: _Job) -> None:
        """Writes into the folder what the process reads there."""

    @abstractmethod
    def finish(self, job: _Job) -> None:
        """Ends the job with what its process has left in the folder."""

    def tick(self) -> None:
        if self._current and not self._follow(*self._current):
            self.close()
        if not self._current and (claimed := self._model.claim()):
            self._start(claimed)

    def close(self) -> None:
        if self._current:
            self._current[1].kill()
            self._current = None
        shutil.rmtree(self.folder, ignore_errors=True)

    def _start(self, job: _Job) -> None:
        self.close()
        self.folder.mkdir(parents=True)
        self.prepare(job)
        command = [sys.executable, "-P", "-m", self._module, str(self.folder), str(job.pk)]
        self._current = job, Child(self.name, command)
        self._current[1].keep_running()

    def _follow(self, job: _Job, child: Child) -> bool:
        """Returns whether the job goes on. It does not if it was deleted."""
        running = child.running
        row = self._model._default_manager.filter(pk=job.pk, state=State.RUNNING)
        wanted = row.update(heard_at=clock.now(), progress=progress_in(self.folder))
        if wanted and not running:
            self.finish(job)
        return bool(wanted and running)
