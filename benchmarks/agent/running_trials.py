"""The agent's threads for the trials that its workers run, one for each."""

import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial

from django import db

from benchmarks.agent.execution import execute_trial
from benchmarks.agent.uploader import UPLOAD_SECONDS, Uploader
from benchmarks.agent.worker_link import Intake, Worker, WorkerLost
from benchmarks.background.connection_pool import ConnectionPool
from benchmarks.background.periodic import JOIN_SECONDS, attempt, repeating
from benchmarks.engines.base import Engine
from benchmarks.runner.plan import Outcome, Plan
from benchmarks.runner.spool import Spool


class RunningTrials:
    def __init__(self, connections: ConnectionPool) -> None:
        self.intake = Intake()
        self._connections, self._uploader = connections, Uploader()
        self._threads: dict[threading.Thread, int] = {}

    @property
    def ids(self) -> list[int]:
        return list(self._threads.values())

    @contextmanager
    def served(self) -> Iterator[None]:
        """End the workers before you leave it: each thread waits for its worker."""
        upload = self._connections.lending(self._uploader.upload, urgent=True)
        accepting = threading.Thread(target=self._accept, name="The intake", daemon=True)
        with closing(self.intake), repeating("The uploader", upload, UPLOAD_SECONDS):
            accepting.start()
            try:
                yield
            finally:
                self.intake.stop()
                accepting.join()
                for thread in list(self._threads):
                    thread.join(JOIN_SECONDS)

    def _accept(self) -> None:
        for trial_id, worker in self.intake:
            thread = threading.Thread(target=self._serve, args=[trial_id, worker], daemon=True)
            self._threads[thread] = trial_id
            thread.start()

    def _serve(self, trial_id: int, worker: Worker) -> None:
        with closing(worker):
            attempt(f"Trial row {trial_id}", partial(self._execute, trial_id, worker))
        del self._threads[threading.current_thread()]

    def _execute(self, trial_id: int, worker: Worker) -> None:
        def run(plan: Plan, engine: Engine, spool: Spool) -> Outcome:
            with self._connections.given_back():
                return worker.run(plan, engine, spool)

        with suppress(WorkerLost), self._connections.borrowed():  # recovery ends such a trial
            db.close_old_connections()  # its next use makes sure that it still works
            execute_trial(trial_id, run, self._uploader)
