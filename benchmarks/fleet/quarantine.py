"""Taking a card out of use when it is at fault, and not when the work is."""

from django.db.models import F, Q, QuerySet

from benchmarks.models import Device, Trial
from benchmarks.reasons import Fault, Reason

FAILURES_IN_A_ROW = 3
RELEASED = {"quarantine": "", "quarantine_told": False, "failures": 0, "suspect": False}


def judge_cards(ended: Trial) -> None:
    """Call it under the scheduling lock, before the next run can follow this one."""
    card = Device.objects.filter(pk=ended.device_id, kind="gpu", host__pool=None, quarantine="")
    if ended.reason == Reason.DEVICE_LOST:
        card.update(quarantine=f"It stopped answering in run {ended.run_id}: {ended.detail}")
    elif ended.state == "succeeded":
        card.update(failures=0, suspect=False)
    elif _counts(ended):
        card.update(failures=F("failures") + 1)
    for device in Device.objects.filter(failures__gte=FAILURES_IN_A_ROW, quarantine="").order_by():
        Device.objects.filter(pk=device.pk).update(**_verdict(device))


def _counts(trial: Trial) -> bool:
    ours = trial.cause is not None and trial.cause.fault(trial.run.author) == Fault.PLATFORM
    of_its_kind = trial.reason in (Reason.UNSUPPORTED_GPU, Reason.SETTING_REFUSED)
    return trial.state == "failed" and ours and not of_its_kind


def _verdict(device: Device) -> dict[str, object]:
    """A broken stack fails on every card, and must not close the whole lab."""
    recent = device.trials.filter(state="failed").select_related("run", "install").order_by("-pk")
    streak = list(filter(_counts, recent[:50]))[:FAILURES_IN_A_ROW]
    # Work that began later may have had a stack or a host that was mended meanwhile.
    by_then = Q(assigned_at__lte=streak[0].finished_at) if streak else Q()
    for trial in streak:
        as_large = Q(batch_size__gte=trial.batch_size) if trial.batch_size else Q(purpose="search")
        proofs = _same_work(trial).filter(as_large, by_then, state="succeeded")
        if proof := proofs.first():
            runs = ", ".join(str(one.run_id) for one in reversed(streak))
            cause = f"Runs {runs} failed on it in a row ({streak[0].reason}: {streak[0].detail})"
            return {
                "quarantine": f"{cause}, and like work succeeded in run {proof.run_id}.",
                "suspect": False,
            }
    elsewhere = {"state__in": Trial.OPEN, "device__failures__lt": FAILURES_IN_A_ROW}
    return {
        "suspect": any(_same_work(trial).filter(by_then, **elsewhere).exists() for trial in streak)
    }


def _same_work(trial: Trial) -> QuerySet[Trial]:
    run, install = trial.run, trial.install
    return Trial.objects.filter(
        purpose=trial.purpose,
        install__stack=install.stack_id,
        install__recipe_key=install.recipe_key,
        run__topology=run.topology,
        run__precision=run.precision,
        run__weight_update=run.weight_update,
    )
