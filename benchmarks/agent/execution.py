"""The agent's part in a trial: it claims the trial, has a worker run it, and stores the end."""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from django.conf import settings
from django.db.models import QuerySet, Value
from django.db.models.functions import Coalesce

from benchmarks.agent.asset_copies import assets_of, using
from benchmarks.agent.checkouts import NotReady, workspace_of
from benchmarks.agent.device_inventory import report_engines
from benchmarks.agent.spools import spool_of, spooled_jobs
from benchmarks.agent.trial_upload import TrialUpload
from benchmarks.agent.uploader import Uploader
from benchmarks.assets.errors import AssetError
from benchmarks.dispatch.endings import end_trial, withdraw_trial
from benchmarks.dispatch.idleness import check_before_start
from benchmarks.dispatch.quarantine import confirmed, examine_cards, with_lost_cards
from benchmarks.engines.base import Engine, EngineError
from benchmarks.engines.registry import engine_named
from benchmarks.models import Device, PackageList, Purpose, Run, State, Trial, clock
from benchmarks.models.prepared import Given, Prepared
from benchmarks.models.transitions import scheduling_lock
from benchmarks.reasons import Reason
from benchmarks.runner.doctor_lock import reserved
from benchmarks.runner.plan import Outcome, Plan
from benchmarks.runner.spool import Busy, Spool
from benchmarks.scheduling.card_sets import joined_by
from benchmarks.spec.job_options import job_options
from benchmarks.workloads.job import Job

logger = logging.getLogger(__name__)

_CONTROL_SECONDS = 300.0


# Runs a plan as `run_trial` does, which may be in another process.
Runner = Callable[[Plan, Engine, Spool], Outcome]


@Prepared
def _assigned() -> QuerySet[Trial]:
    trials = Trial.objects.filter(pk=Given("trial"), state=State.ASSIGNED).order_by()
    related = ("run__definition", "run__request", "device__host", "install__stack")
    return trials.select_related(*related).defer("install__log")


def execute_trial(trial_id: int, run: Runner, uploader: Uploader) -> None:
    """If this fails at any point, recovery finds the spool unheld and takes over."""
    if not (trial := next(iter(_assigned.instances(trial=trial_id)), None)):
        return
    spool = spool_of(trial.job)
    # Held before the claim, so that a running trial is never seen without its holder.
    with suppress(Busy), spool.held(), _reservation(trial):
        if hindrance := _hindrance(trial):
            withdraw_trial(trial, *hindrance)
            spool.remove()
        elif claim(trial):
            logger.info("%s starts on %s", trial, trial.device)
            upload = TrialUpload(trial, spool)
            with uploader.following(upload):
                outcome = run_claimed(trial, spool, trial.device, run)
            upload.finish()
            if outcome.reason in (Reason.PLATFORM_ERROR, Reason.DEVICE_LOST):
                logger.warning("%s: %s", trial, outcome.detail)
                report_engines(trial.device.host)  # before the next run is sent to a dead one
            run_again = partial(_run_control, run, trial)
            outcome = confirmed(trial, with_lost_cards(trial, outcome), run_again)
            examine_cards(trial, outcome, run_again)
            end_trial(trial.pk, outcome)
            spool.remove()


def _reservation(trial: Trial) -> AbstractContextManager[None]:
    """Waits while `doctor --full` has one of its devices."""
    whole_host = trial.exclusive or trial.device.kind == "cpu"
    return reserved(settings.BENCHYARD_HOME, *trial.device_ids, whole_host=whole_host, wait=True)


def _hindrance(trial: Trial) -> tuple[Device, str] | None:
    """The first of its cards that is not fit to start on, and why."""
    further = Device.objects.filter(pk__in=ids) if (ids := trial.device_ids[1:]) else ()
    gone = next((card for card in further if card.quarantine), None)
    if gone and not trial.run.request.for_acceptance:  # which tests those too
        return gone, "it has been taken out of use"
    for device in (trial.device, *further):
        if why := _unrestored(device) or check_before_start(device):
            return device, why
    return None


def _unrestored(device: Device) -> str:
    """Says so if an earlier trial's settings are still on the card. The lease prevents that, except
    where a backup has been restored over it."""
    changed = any(device.pk in spool_of(job).undos() for job in spooled_jobs())
    return "its power limit or clocks have not been restored yet" if changed else ""


def claim(trial: Trial) -> bool:
    now = clock.now()
    with scheduling_lock():
        if not trial.move(State.RUNNING, started_at=now):
            return False
        first = Coalesce("started_at", Value(now))
        Run.objects.filter(pk=trial.run_id).update(started_at=first, waiting_for="")
    return True


@Prepared
def _package_list() -> QuerySet[PackageList, tuple[str]]:
    return PackageList.objects.filter(pk=Given("digest")).values_list("pk")


def run_claimed(trial: Trial, spool: Spool, device: Device, run: Runner) -> Outcome:
    """`device` is the trial's own, unless that is a pool's slot."""
    install = trial.install
    engine = engine_named(install.engine, settings.BENCHYARD_ENGINES)
    try:
        installed = engine.find(install.parsed_recipe)
    except EngineError as error:
        return Outcome(Reason.PLATFORM_ERROR, str(error))
    if installed is None:
        install.lose(engine)
        return Outcome(Reason.STACK_UNAVAILABLE, f"{install.stack} is no longer on this host.")
    if installed.packages and not _package_list.raw_rows(digest=installed.digest):
        listed = PackageList(installed.digest, installed.packages)
        PackageList.objects.bulk_create([listed], ignore_conflicts=True)
    plan = _plan(trial, device, installed.location)
    environment = _setting(trial, device, installed.digest)
    if assets := plan.job.assets:
        environment["assets"] = ", ".join(map(str, assets.values()))
    Trial.objects.filter(pk=trial.pk).update(environment=environment)
    try:
        with (
            using(assets, device.host_id) as folders,
            workspace_of(trial, installed) as workspace,
        ):
            plan = replace(plan, asset_folders=folders, workspace=workspace)
            return run(plan, engine, spool)
    except NotReady as error:
        return Outcome(error.reason, str(error))
    except AssetError as error:
        return Outcome(Reason.ASSET_UNAVAILABLE, str(error))
    except OSError as error:  # a full disk, above all
        return Outcome(Reason.PLATFORM_ERROR, f"{error}.", may_linger=bool(spool.undos()))


def _run_control(run: Runner, failed: Trial, control: Trial, card: str) -> Outcome | None:
    """The control's work, on one of the failed trial's cards as it is. Nothing is kept."""
    install = control.install if control.device_id == card else failed.install
    engine = engine_named(install.engine, settings.BENCHYARD_ENGINES)
    with suppress(AssetError, EngineError, OSError), TemporaryDirectory() as folder:
        engine_named(failed.install.engine, settings.BENCHYARD_ENGINES).remove(failed.job)
        if installed := engine.find(install.parsed_recipe):
            whole = _plan(control, failed.device, installed.location)
            plan = Plan(
                replace(whole.job, soak_s=0),
                failed.job,  # so that it is cleared away with that trial if this worker dies
                (card,),
                installed.location,
                min(whole.wall_time_s, _CONTROL_SECONDS),
                failed.memory_bytes,
            )
            logger.info("%s: trying the work of run %s on its card", failed, control.run_id)
            spool = Spool(Path(folder))
            with spool.held(), using(plan.job.assets, failed.device.host_id) as folders:
                return run(replace(plan, asset_folders=folders), engine, spool)
    return None


def _setting(trial: Trial, device: Device, digest: str) -> dict[str, str]:
    """Where the trial runs, copied because a host can be renamed and a stack edited later."""
    stack = trial.install.stack
    return {
        "host": device.host.name,
        "device_model": device.model,
        "device_id": device.pk,
        **_further_cards(trial, device),
        "engine": trial.install.engine,
        "stack": stack.name,
        "stack_digest": digest,
        "stack_version": stack.version,
        "stack_cuda": stack.cuda,
        "stack_cudnn": stack.cudnn,
        "script_digest": trial.run.workload.digest_on(stack.script) or "",
        **({"commit": trial.run.spec.commit} if trial.run.spec.commit else {}),
        **(
            {"pool": trial.device.host.name, "slurm_job": trial.slurm_job}
            if trial.slurm_job
            else {}
        ),
    }


def _further_cards(trial: Trial, first: Device) -> dict[str, str]:
    if not (ids := trial.device_ids[1:]):
        return {}
    cards = [first, *Device.objects.filter(pk__in=ids).select_related("host__pool")]
    return {
        "further_devices": ", ".join(ids),
        "joined_by": joined_by([card.view() for card in cards]),
    }


def _plan(trial: Trial, device: Device, location: str) -> Plan:
    run, stack = trial.run, trial.install.stack
    job = Job(
        framework=run.framework,
        workload=run.workload,
        batch_size=trial.batch_size or run.search_from or 1,
        device_kind=trial.device.kind,
        gpus=run.spec.gpus,
        capability=device.capability,
        iterations=run.iterations,
        warmup=run.spec.warmup,
        soak_s=run.soak.total_seconds() if run.soak and trial.purpose == Purpose.MEASURE else 0,
        precision=run.precision,
        weight_update=run.spec.weight_update,
        profile=trial.purpose == Purpose.PROFILE,
        search=trial.purpose == Purpose.SEARCH,
        source=stack.source,
        script=stack.script,
        input_shape=run.spec.input_shape,
        args=dict(run.spec.args),
        assets=assets_of(run),
        options=job_options(run.spec),
    )
    deadline = run.request.deadline
    return Plan(
        job,
        trial.job,
        (device.pk, *trial.device_ids[1:]),
        location,
        trial.wall_time.total_seconds(),
        trial.memory_bytes,
        deadline_s=(deadline - clock.now()).total_seconds() if deadline else None,
        paid_s=trial.paid_s,
        price_per_hour=float(trial.price),
        setting=run.card_setting,
    )
