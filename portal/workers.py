"""A host's Celery workers, one for each queue: `python -m portal.workers INTAKE QUEUE…`.

The agent starts this process, which imports what a worker needs and then forks each of them, so
that they share one copy of it in memory. INTAKE is the descriptor of the agent's intake.
"""

import gc
import importlib
import logging
import os
import sys
import time
from pathlib import Path

from celery.signals import worker_shutting_down

from benchmarks.background.tied_process import end_with_parent
from portal.celery import app
from portal.startup import set_up_django

logger = logging.getLogger("benchmarks.workers")

_RESTART_PAUSE_SECONDS = 3.0
# Each worker would otherwise import its own copy of these.
_SHARED_MODULES = (
    *("benchmarks.engines.docker", "celery.apps.worker", "celery.bin.celery"),
    *("celery.concurrency.solo", "celery.worker.consumer", "celery.worker.strategy"),
)


def main(intake: int, queues: list[str]) -> None:
    set_up_django()
    from benchmarks.tasks import agent

    agent.open(intake)
    # It comes when the agent dies, too. Nobody would then pass a cancel on to the trial.
    worker_shutting_down.connect(lambda **_: agent.stop_trial(), weak=False)
    for name in _SHARED_MODULES:
        importlib.import_module(name)
    _ = app.amqp, app.backend, app.connection_for_write().transport
    gc.freeze()  # or each worker's first search for cycles would copy every shared page
    _keep_running(queues)


def _keep_running(queues: list[str]) -> None:
    workers = {_fork(queue): (queue, time.monotonic()) for queue in queues}
    while True:
        pid, status = os.wait()
        queue, started_at = workers.pop(pid)
        code = os.waitstatus_to_exitcode(status)
        logger.warning("The worker for %s ended with status %s; restarting.", queue, code)
        time.sleep(max(started_at + _RESTART_PAUSE_SECONDS - time.monotonic(), 0))
        workers[_fork(queue)] = (queue, time.monotonic())


def _fork(queue: str) -> int:
    if pid := os.fork():
        return pid
    end_with_parent()
    Path("/proc/self/comm").write_text(process_name(queue))
    app.worker_main(
        [
            *("--quiet", "worker", f"--queues={queue}", f"--hostname={queue}@%h", "--pool=solo"),
            *("--without-gossip", "--without-mingle", "--without-heartbeat"),
        ]
    )
    sys.exit()


def process_name(queue: str) -> str:
    """What `top` and `ps -e` show: the first 15 bytes of the device's id. Linux keeps no more."""
    return queue.removeprefix("device.")[:15]


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])
