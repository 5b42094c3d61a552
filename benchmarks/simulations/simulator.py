"""Running the queued simulations."""

import json

from django.db import transaction

from benchmarks.background.job_runner import JobRunner
from benchmarks.models import Simulation, SimulationFile, State
from benchmarks.simulations import process


class Simulator(JobRunner[Simulation]):
    def __init__(self) -> None:
        super().__init__("The planner", Simulation, process.__name__)

    def prepare(self, job: Simulation) -> None:
        (self.folder / process.OPTIONS).write_text(json.dumps(job.options))
        jobs = job.text_of(SimulationFile.JOBS) or ""
        (self.folder / process.JOBS).write_text(jobs, encoding="utf-8")

    def finish(self, job: Simulation) -> None:
        if not (results := self.folder / process.RESULTS).exists():
            why = "The planner's process ended early. The portal's output may say why."
            job.move(State.FAILED, detail=why)
            return
        with transaction.atomic():
            if job.move(State.SUCCEEDED, progress=1, results=json.loads(results.read_text())):
                for policy in job.options["policies"]:
                    job.keep(policy, (self.folder / f"{policy}.csv").read_text("utf-8"))
