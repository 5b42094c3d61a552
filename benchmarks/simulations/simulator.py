"""Running the queued simulations one at a time, each in a process of its own."""

import json
import shutil
import sys
from contextlib import suppress
from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import Q

from benchmarks.background.child_processes import Child
from benchmarks.models import Simulation, SimulationFile, State, clock
from benchmarks.simulations import process

_ABANDONED_AFTER = timedelta(seconds=20)  # its portal has stopped


class Simulator:
    def __init__(self) -> None:
        self._folder = settings.BENCHYARD_HOME / "simulation"
        self._current: tuple[Simulation, Child] | None = None

    def tick(self) -> None:
        if self._current and not self._follow(*self._current):
            self.close()
        if not self._current and (claimed := _claim()):
            self._start(claimed)

    def close(self) -> None:
        if self._current:
            self._current[1].kill()
            self._current = None
        shutil.rmtree(self._folder, ignore_errors=True)

    def _start(self, simulation: Simulation) -> None:
        self.close()
        self._folder.mkdir(parents=True)
        (self._folder / process.OPTIONS).write_text(json.dumps(simulation.options))
        jobs = simulation.text_of(SimulationFile.JOBS) or ""
        (self._folder / process.JOBS).write_text(jobs, encoding="utf-8")
        command = [sys.executable, "-P", "-m", process.__name__, str(self._folder)]
        self._current = simulation, Child("The planner", command)
        self._current[1].keep_running()

    def _follow(self, simulation: Simulation, child: Child) -> bool:
        """Returns whether it goes on. It does not if it was deleted."""
        running, changes = child.running, dict[str, object](heard_at=clock.now())
        with suppress(FileNotFoundError):
            changes["progress"] = float((self._folder / process.PROGRESS).read_text())
        wanted = Simulation.objects.filter(pk=simulation.pk, state=State.RUNNING).update(**changes)
        if wanted and not running:
            self._store(simulation)
        return bool(wanted and running)

    def _store(self, simulation: Simulation) -> None:
        if not (results := self._folder / process.RESULTS).exists():
            why = "The planner's process ended early. The portal's output may say why."
            simulation.move(State.FAILED, detail=why)
            return
        with transaction.atomic():
            if simulation.move(
                State.SUCCEEDED, progress=1, results=json.loads(results.read_text())
            ):
                for policy in simulation.options["policies"]:
                    simulation.keep(policy, (self._folder / f"{policy}.csv").read_text("utf-8"))


def _claim() -> Simulation | None:
    abandoned = Q(state=State.RUNNING, heard_at__lt=clock.now() - _ABANDONED_AFTER)
    due = Simulation.objects.filter(Q(state=State.QUEUED) | abandoned)
    first = due.order_by("pk").first()
    begun = {"progress": 0, "heard_at": clock.now()}
    return (
        first
        if first and Simulation.move_all(due.filter(pk=first.pk), State.RUNNING, **begun)
        else None
    )
