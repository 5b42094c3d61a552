"""The portal's periodic jobs."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial

from django.db.models.functions import Now

from accounts import outbox
from accounts.models import Mail, Notice
from benchmarks.acceptance_rounds.advancing import advance_acceptances
from benchmarks.acceptance_rounds.weekly import start_due_acceptances
from benchmarks.background.duties import Duty, on_duty
from benchmarks.background.periodic import repeating
from benchmarks.dispatch.passes import dispatch
from benchmarks.exports.exporter import Exporter, remove_expired_exports
from benchmarks.gating.bisections import advance_bisections
from benchmarks.gating.gates import advance_gates
from benchmarks.gating.regressed_runs import bisect_for_presets
from benchmarks.models import (
    Acceptance,
    Bisection,
    Delivery,
    Device,
    Export,
    Gate,
    Preset,
    Request,
    Simulation,
    WeeklyAcceptance,
)
from benchmarks.projects.upkeep import look_after_projects
from benchmarks.simulations.simulator import Simulator
from benchmarks.slurm.pool_keeper import TICK_SECONDS, Keeper
from benchmarks.submission.presets import submit_due_presets
from benchmarks.upkeep.alerts import tell_of_cards
from benchmarks.upkeep.notices import hand_out_notices
from benchmarks.upkeep.request_deletion import purge_deleted
from benchmarks.upkeep.retention import thin_old_trials
from benchmarks.upkeep.searched_titles import store_titles
from benchmarks.upkeep.silent_hosts import SWEEP_SECONDS, Sweeper
from benchmarks.upkeep.usage_sums import sum_past_spans
from benchmarks.webhooks.sender import Sender, forget_old_deliveries

_SELDOM_S = 4.0


@contextmanager
def housekeeping() -> Iterator[None]:
    with (
        closing(Simulator()) as planner,
        closing(Exporter()) as exporter,
        on_duty(_duties(planner, exporter)),
        repeating("Dispatch", partial(dispatch, is_tick=True), 3.0),
        repeating("The sweep for silent hosts", Sweeper().sweep, SWEEP_SECONDS),
        repeating("The pools", Keeper().tick, TICK_SECONDS),
        repeating("Titles", store_titles, 30.0, first_s=5),
        repeating("Sums of usage", sum_past_spans, 30.0, first_s=5),
        repeating("The projects", look_after_projects, 900.0, first_s=60),
        repeating("Retention", _retention, 3600.0, first_s=60),
    ):
        yield


def _duties(planner: Simulator, exporter: Exporter) -> list[Duty]:
    blocked = Device.objects.filter(blocked_at__isnull=False, administrators_told=False)
    due_presets, due_acceptances = (
        model.objects.filter(due_at__lte=Now()) for model in (Preset, WeeklyAcceptance)
    )
    simulations, acceptances, gates, bisections = (
        model.objects.filter(state__in=model.OPEN)
        for model in (Simulation, Acceptance, Gate, Bisection)
    )
    return [
        Duty("Notices", hand_out_notices, Notice.objects.all()),
        Duty("Mail", outbox.send_due, Mail.objects.filter(due_at__isnull=False)),
        Duty("Webhooks", Sender().tick, Delivery.objects.filter(due_at__isnull=False)),
        Duty("The watch on the cards", tell_of_cards, blocked, _SELDOM_S),
        Duty("Deletion", purge_deleted, Request.objects.filter(deleted=True), pause_s=2.0),
        Duty(planner.name, planner.tick, simulations),
        Duty(exporter.name, exporter.tick, Export.objects.filter(state__in=Export.OPEN)),
        Duty("Presets", submit_due_presets, due_presets),
        Duty("Acceptances", advance_acceptances, acceptances),
        Duty("Weekly acceptances", start_due_acceptances, due_acceptances, _SELDOM_S),
        Duty("Gates", advance_gates, gates),
        Duty("Bisections", advance_bisections, bisections),
        Duty(
            "Bisecting presets", bisect_for_presets, Preset.objects.filter(bisects=True), _SELDOM_S
        ),
    ]


def _retention() -> None:
    forget_old_deliveries()
    remove_expired_exports()
    thin_old_trials()
