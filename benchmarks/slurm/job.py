"""The node's side of a pool: one trial, on the card that Slurm gave its job."""

import platform
import threading
import time
from contextlib import suppress

import psutil
from django.conf import settings

from benchmarks.agent.execution import claim, run_claimed
from benchmarks.agent.spools import spool_of
from benchmarks.agent.uploader import Uploader
from benchmarks.background.periodic import attempt
from benchmarks.dispatch.endings import end_trial
from benchmarks.dispatch.idleness import check_before_start
from benchmarks.engines import installer
from benchmarks.engines.base import EngineError
from benchmarks.hardware import cpu, nvml
from benchmarks.hardware.readings import DeviceFacts
from benchmarks.models import Device, Host, Run, State, Trial, clock
from benchmarks.models.transitions import scheduling_lock
from benchmarks.reasons import Reason
from benchmarks.runner.plan import Outcome
from benchmarks.runner.spool import LOG, Spool
from benchmarks.spec.values import squeezed

_RETRY_SECONDS = 2.0


class _Unfit(Exception):
    """The job did not get what the run needs."""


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
    trial = Trial.objects.select_related(*related).get(pk=trial_id)
    spool = spool_of(trial.job)
    threading.Thread(target=_relay, args=[signalled, spool], daemon=True).start()
    with spool.held():
        uploader = Uploader(trial, spool)
        with uploader.running():
            outcome = _work(trial, spool, node, visible)
        # No agent stays behind to replay the spool, so this tries for as long as Slurm lets it.
        while not attempt("Storing the trial", lambda: _store(trial, uploader, outcome, signalled)):
            time.sleep(_RETRY_SECONDS)
    with suppress(OSError):
        engines = settings.BENCHYARD_ENGINES
        (engines.cache / "work" / engines.installation).rmdir()


def _relay(signalled: threading.Event, spool: Spool) -> None:
    signalled.wait()
    with suppress(OSError):
        spool.request_stop(Reason.INTERRUPTED)


def _work(trial: Trial, spool: Spool, node: str, visible: str) -> Outcome | None:
    try:
        device = _register(trial.device, node, visible)
        _install(trial, spool, node)
        if why := check_before_start(device):
            raise _Unfit(f"Slurm gave it {device}, but {why}.")
    except _Stopped:
        return None
    except (_Unfit, nvml.NvmlUnavailable) as error:
        return Outcome(Reason.PLATFORM_ERROR, str(error))
    except (EngineError, OSError) as error:
        return Outcome(Reason.STACK_UNAVAILABLE, f"On {node}: {error}")
    if not claim(trial):
        return None
    Run.objects.filter(pk=trial.run_id).update(device=device)
    return run_claimed(trial, spool, device)


def _store(
    trial: Trial, uploader: Uploader, outcome: Outcome | None, signalled: threading.Event
) -> bool:
    """Only Slurm knows why it sent a signal, so the portal ends such a trial."""
    uploader.flush(final=True)
    if outcome is None:
        return True
    if outcome.reason == Reason.WORKLOAD_ERROR and outcome.detail.startswith("It was ended by SIG"):
        seen = {"reason": outcome.reason, "detail": outcome.detail, "excerpt": outcome.excerpt}
        Trial.objects.filter(pk=trial.pk, state=State.RUNNING, cancel_asked=False).update(**seen)
    elif not (outcome.reason and signalled.is_set()):
        end_trial(trial.pk, outcome)
    return True


def _install(trial: Trial, spool: Spool, node: str) -> None:
    def progress(text: str) -> None:
        if spool.stop_reason():
            raise _Stopped
        spool.append(LOG, text.encode())

    Run.objects.filter(pk=trial.run_id, state=State.RUNNING).update(
        waiting_for=f"Preparing its stack on {node}."
    )
    progress(f"[benchyard] Slurm job {trial.slurm_job} on {node}. {trial.install.stack}: ")
    installer.install(
        "local", settings.BENCHYARD_ENGINES, trial.install.parsed_recipe, trial.job, progress
    )


def _register(slot: Device, node: str, visible: str) -> Device:
    facts = (
        _card(visible) if slot.kind == "gpu" else cpu.facts(f"cpu-{slot.host.name}-{node}"[:100])
    )
    if slot.kind == "gpu" and squeezed(facts.model) != squeezed(slot.model):
        raise _Unfit(
            f"Slurm gave it a {facts.model} on {node}, and the pool is for the {slot.model}."
        )
    if facts.problem:
        raise _Unfit(facts.problem)
    described: dict[str, object] = {
        "name": node,
        "machine": platform.machine(),
        "pool": slot.host.pool,
        "is_node": True,
    }
    described |= {"memory_bytes": psutil.virtual_memory().total, "seen_at": clock.now()}
    with scheduling_lock():
        host, _ = Host.objects.update_or_create(installation=f"node {node}", defaults=described)
        known = (
            Device.objects.filter(pk=facts.id, host__is_node=False).select_related("host").first()
        )
        if known and known.enabled and known.host.enabled:
            raise _Unfit(
                f"Slurm gave it {known}, which also belongs to a worker. Disable it there."
            )
        device = (
            known
            or Device.objects.update_or_create(
                pk=facts.id, defaults={**Device.columns_of(facts), "host": host}
            )[0]
        )
    device.released_at = clock.now()  # another job may have only just ended on it
    return device


def _card(visible: str) -> DeviceFacts:
    """Slurm names it by UUID, or by its number among the cards that the job can see."""
    with nvml.session():
        cards, problems = nvml.discover()
    given = visible.split(",")[0].strip()
    for card in cards:
        if given in (card.id, str(card.index)):
            return card
    said = f"Slurm gave it the GPU {given!r}" if given else "Slurm gave it no GPU"
    raise _Unfit(f"{said}, and NVML sees {len(cards)}. {' '.join(problems)}".strip())
