"""The portal's periodic jobs. Each has a thread, so dispatch never waits for a mail server."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial

from accounts import outbox
from benchmarks.background.periodic import repeating
from benchmarks.dispatch.passes import dispatch
from benchmarks.projects.upkeep import look_after_projects
from benchmarks.simulations import simulator
from benchmarks.slurm.pool_keeper import TICK_SECONDS, Keeper
from benchmarks.upkeep.alerts import tell_of_cards
from benchmarks.upkeep.notices import hand_out_notices
from benchmarks.upkeep.request_deletion import purge_deleted
from benchmarks.upkeep.retention import thin_old_trials
from benchmarks.upkeep.silent_hosts import SWEEP_SECONDS, Sweeper
from benchmarks.webhooks.sender import Sender, forget_old_deliveries


@contextmanager
def housekeeping() -> Iterator[None]:
    with (
        closing(simulator.Simulator()) as planner,
        repeating("The planner", planner.tick, simulator.TICK_SECONDS),
        repeating("Dispatch", partial(dispatch, is_tick=True), 3.0),
        repeating("Notices", hand_out_notices, 1.0),
        repeating("Mail", outbox.send_due, 1.0),
        repeating("Webhooks", Sender().tick, 1.0),
        repeating("The watch on the cards", tell_of_cards, 5.0),
        repeating("The sweep for silent hosts", Sweeper().sweep, SWEEP_SECONDS),
        repeating("The pools", Keeper().tick, TICK_SECONDS),
        repeating("Deletion", purge_deleted, 2.0),
        repeating("The projects", look_after_projects, 900.0, first_s=60),
        repeating("Retention", _retention, 3600.0, first_s=60),
    ):
        yield


def _retention() -> None:
    forget_old_deliveries()
    thin_old_trials()
