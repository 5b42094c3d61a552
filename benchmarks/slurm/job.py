"""The node's side of a pool: a run's trials, on the cards that Slurm gave its job."""

import threading
import time
from contextlib import suppress
from functools import partial

from django import db
from django.conf import settings

from benchmarks.agent.asset_copies import assets_of, fetch, host_store
from benchmarks.agent.checkouts import NotReady, prepare, prune_store
from benchmarks.agent.execution import claim, run_claimed
from benchmarks.agent.spools import spool_of
from benchmarks.agent.trial_upload import TrialUpload
from benchmarks.agent.uploader import UPLOAD_SECONDS, Uploader
from benchmarks.assets.errors import AssetError
from benchmarks.background.periodic import attempt, repeating
from benchmarks.dispatch.endings import end_trial
from benchmarks.dispatch.idleness import check_before_start
from benchmarks.dispatch.passes import continue_in_job
from benchmarks.engines import installer
from benchmarks.engines.base import EngineError
from benchmarks.hardware import nvml
from benchmarks.models import Device, Run, State, Trial
from benchmarks.models.transitions import scheduling_lock
from benchmarks.reasons import Reason
from benchmarks.results.card_health import keep_health
from benchmarks.runner.plan import Outcome
from benchmarks.runner.spool import LOG, Spool
from benchmarks.runner.trial import run_trial
from benchmarks.slurm.node import Unfit, register_devices
from benchmarks.wording import size
from benchmarks.workloads.assets import Asset

_RETRY_SECONDS = 2.0
_REPORT_SECONDS = 5.0


class _Stopped(Exception):
    pass


def run_job(
    trial_id: int, job_id: str, node: str, visible: str, signalled: threading.Event
) -> None:
    """`visible` is the job's CUDA_VISIBLE_DEVICES."""
    ours = Trial.objects.filter(pk=trial_id, state=State.ASSIGNED, slurm_job__in=("", job_id))
    if not ours.update(slurm_job=job_id, in_slurm=True):
        return
    related = ("run__definition", "run__request", "device__host", "install__stack")
    trials = Trial.objects.select_related(*related)
    trial: Trial | None = trials.get(pk=trial_id)
    while trial and not signalled.is_set():
        _run_trial(trial, node, visible, signalled)
        following = trials.filter(run=trial.run_id, slurm_job=job_id, state=State.ASSIGNED)
        trial = following.filter(pk__gt=trial.pk).first()
    with suppress(OSError):
        engines = settings.BENCHYARD_ENGINES
        (engines.cache / "work" / engines.installation).rmdir()


def _run_trial(trial: Trial, node: str, visible: str, signalled: threading.Event) -> None:
    spool = spool_of(trial.job)
    with spool.held():
        threading.Thread(target=_relay, args=[signalled, spool], daemon=True).start()
        found = _devices(trial, node, visible)  # first, since the uploader goes by their number
        uploader, upload = Uploader(), TrialUpload(trial, spool, resumed=True)
        with repeating("The uploader", uploader.upload, UPLOAD_SECONDS), uploader.following(upload):
            outcome = found if isinstance(found, Outcome) else _work(trial, spool, node, found)
        db.close_old_connections()  # its next use makes sure that it has survived the trial
        # No agent stays behind to replay the spool, so this tries for as long as Slurm lets it.
        while not attempt("Storing the trial", lambda: _store(trial, upload, outcome, signalled)):
            time.sleep(_RETRY_SECONDS)
        spool.remove()


def _relay(signalled: threading.Event, spool: Spool) -> None:
    signalled.wait()
    with suppress(OSError):
        spool.request_stop(Reason.INTERRUPTED)


def _devices(trial: Trial, node: str, visible: str) -> list[Device] | Outcome:
    """Those that the job has, or the trial's failure if they will not do."""
    try:
        devices = register_devices(trial.device, node, visible, trial.run.spec.gpus)
    except (Unfit, nvml.NvmlUnavailable) as error:
        return Outcome(Reason.PLATFORM_ERROR, str(error))
    if further := [device.pk for device in devices[1:]]:
        trial.further_devices = further
        trial.save(update_fields=["further_devices"])
    return devices


def _work(trial: Trial, spool: Spool, node: str, devices: list[Device]) -> Outcome | None:
    try:
        _install(trial, spool, node)
        for asset in assets_of(trial.run).values():
            _fetch(trial, spool, node, asset)
        _check_out(trial, spool, node)
    except _Stopped:
        return None
    except NotReady as error:
        return Outcome(error.reason, f"On {node}: {error}")
    except AssetError as error:
        return Outcome(Reason.ASSET_UNAVAILABLE, f"On {node}: {error}")
    except (EngineError, OSError) as error:
        return Outcome(Reason.STACK_UNAVAILABLE, f"On {node}: {error}")
    for device in devices:
        if why := check_before_start(device):
            return Outcome(Reason.PLATFORM_ERROR, f"Slurm gave it {device}, but {why}.")
    if not claim(trial):
        return None
    Run.objects.filter(pk=trial.run_id).update(device=devices[0])
    return run_claimed(trial, spool, devices[0], run_trial)


def _store(
    trial: Trial, upload: TrialUpload, outcome: Outcome | None, signalled: threading.Event
) -> bool:
    """Only Slurm knows why it sent a signal, so the portal ends such a trial."""
    upload.finish()
    if outcome is None:
        return True
    if outcome.reason:
        with scheduling_lock():
            keep_health(trial, outcome.health)
    if outcome.reason == Reason.WORKLOAD_ERROR and outcome.detail.startswith("It was ended by SIG"):
        seen = {"reason": outcome.reason, "detail": outcome.detail, "excerpt": outcome.excerpt}
        Trial.objects.filter(pk=trial.pk, state=State.RUNNING, cancel_asked=False).update(**seen)
    elif not (outcome.reason and signalled.is_set()):
        with scheduling_lock():
            end_trial(trial.pk, outcome)
            if not signalled.is_set():
                continue_in_job(trial)
    return True


def _log(spool: Spool, text: str) -> None:
    if spool.stop_reason():
        raise _Stopped
    spool.append(LOG, text.encode())


def _check_out(trial: Trial, spool: Spool, node: str) -> None:
    if commit := trial.run.commit:
        running = Run.objects.filter(pk=trial.run_id, state=State.RUNNING)
        running.update(waiting_for=f"Setting up its commit on {node}.")
        prepare(commit, trial.install, trial.job, partial(_log, spool))
        prune_store(["local"])


def _install(trial: Trial, spool: Spool, node: str) -> None:
    progress = partial(_log, spool)
    Run.objects.filter(pk=trial.run_id, state=State.RUNNING).update(
        waiting_for=f"Preparing its stack on {node}."
    )
    progress(f"[benchyard] Slurm job {trial.slurm_job} on {node}. {trial.install.stack}: ")
    installer.install(
        "local", settings.BENCHYARD_ENGINES, trial.install.parsed_recipe, trial.job, progress
    )


def _fetch(trial: Trial, spool: Spool, node: str, asset: Asset) -> None:
    reported_at = time.monotonic()

    def progress(fetched_bytes: int) -> None:
        nonlocal reported_at
        if spool.stop_reason():
            raise _Stopped
        if time.monotonic() - reported_at >= _REPORT_SECONDS:
            reported_at = time.monotonic()
            spool.append(LOG, f"{size(fetched_bytes)} of {size(asset.size_bytes)}\n".encode())

    if host_store().holds(asset.key):
        return
    doing = f"Fetching {asset.name} on {node}."
    Run.objects.filter(pk=trial.run_id, state=State.RUNNING).update(waiting_for=doing)
    spool.append(LOG, f"[benchyard] {doing}\n".encode())
    fetch(asset, progress)
