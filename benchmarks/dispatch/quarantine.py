"""Taking a card out of use when it is at fault, and not when the work is.

Failures alone cannot tell the two apart. So the card's worker asks CUDA itself, and after a few
failures in a row it runs a control: work that is known to have succeeded. A trial on
several cards counts against a card only where there is evidence against that one.
"""

import re
from collections.abc import Callable
from dataclasses import replace

from django.db import transaction
from django.db.models import F, Q, QuerySet

from accounts.models import Notice, NoticeKind
from benchmarks.analysis.measurements import WRONG_RESULTS
from benchmarks.hardware import cuda
from benchmarks.models import Device, InstallState, Purpose, State, Trial
from benchmarks.models.prepared import Prepared
from benchmarks.reasons import Fault, Reason
from benchmarks.runner.plan import Outcome

FAILURES_IN_A_ROW = 3
RELEASED = {"quarantine": "", "failures": 0, "suspect": False}

# Does an earlier trial's work on this card alone, or gives None if it cannot.
RunAgain = Callable[[Trial, str], Outcome | None]

_THE_CARD_ITSELF = {
    Reason.DEVICE_LOST: "It stopped answering",
    Reason.WRONG_RESULT: "It gave a wrong result",
}
_CUDA_DID_NOT_START = (
    Reason.CPU_FALLBACK,
    Reason.CUDA_INIT,
    Reason.DRIVER_MISMATCH,
    Reason.NO_FABRIC_MANAGER,
    Reason.NO_GPU_RUNTIME,
)
_PERHAPS_THE_CARD = (
    *_CUDA_DID_NOT_START,
    Reason.CUDNN_INIT,
    Reason.INCOMPLETE,
    Reason.PLATFORM_ERROR,
    Reason.WORKLOAD_ERROR,
)
_CUDA_ERROR = re.compile(r"CUDA[ _]?error|cudaSuccess|CU(BLAS|DNN)_STATUS", re.IGNORECASE)
_CANDIDATES = 50


def quarantine(device_id: str, why: str) -> None:
    """A card that is in quarantine already keeps its first cause."""
    with transaction.atomic():
        if _in_service().filter(pk=device_id).update(quarantine=why):
            Notice.post(NoticeKind.DEVICE_QUARANTINED, device_id, why)


def examine_cards(trial: Trial, outcome: Outcome, run_again: RunAgain) -> None:
    """Finds out whether a card is at fault. The worker calls it while the failed trial still holds
    its cards."""
    if outcome.reason not in _PERHAPS_THE_CARD:
        return
    suspects = _suspects(trial, outcome)
    for card in _in_service().filter(pk__in=trial.device_ids):
        if card.pk in suspects:
            _examine(card, trial, outcome, run_again)
        elif not suspects and outcome.reason in _CUDA_DID_NOT_START:
            _try_cuda(card, with_context=False)


def _suspects(trial: Trial, outcome: Outcome) -> tuple[str, ...]:
    """The cards that a failure counts against. Of several, only those that the runner named."""
    if len(cards := trial.device_ids) == 1:
        return cards
    return () if trial.device.is_slot else tuple(c for c in cards if c in outcome.faulty_devices)


def _try_cuda(card: Device, with_context: bool) -> bool | None:
    """Whether CUDA starts on it, or None if that cannot be told. If not, it is quarantined."""
    try:
        cuda.start(card.pk, with_context=with_context)
    except cuda.NoCudaLibrary:
        return None  # a worker in a container may lack the library that its workloads have
    except cuda.CudaUnavailable as error:
        quarantine(card.pk, f"CUDA does not work on it: {error}")
        return False
    return True


def _examine(card: Device, trial: Trial, outcome: Outcome, run_again: RunAgain) -> None:
    is_streak, cuda_starts = card.failures + 1 >= FAILURES_IN_A_ROW, None
    if is_streak or outcome.reason in _CUDA_DID_NOT_START:
        cuda_starts = _try_cuda(card, with_context=is_streak)
    if not is_streak or cuda_starts is False:
        return
    stack_at_fault = cuda_starts and outcome.reason in _CUDA_DID_NOT_START
    in_a_row = f"{card.failures + 1} trials failed on it in a row, the last in run {trial.run_id}"
    if (control := _control_for(trial, card.pk)) and (again := run_again(control, card.pk)):
        if _points_to_the_card(control, again):
            proven = f"Work that had succeeded in run {control.run_id} then failed on it too"
            quarantine(card.pk, f"{in_a_row}. {proven} ({_why(control, again)}).")
        elif not again.reason:
            _in_service().filter(pk=card.pk).update(failures=0, suspect=False)
    elif not stack_at_fault and _is_all_there_is_to_go_by(trial, outcome):
        quarantine(card.pk, f"{in_a_row} ({_why(trial, outcome)}), and none has ever succeeded.")


def confirmed(trial: Trial, outcome: Outcome, run_again: RunAgain) -> Outcome:
    """A lab's own script can print anything, so its word that a card is broken gets a control."""
    by_its_word = outcome.reason in _THE_CARD_ITSELF and outcome.excerpt
    if not by_its_word or trial.run.author == Fault.PLATFORM:
        return outcome
    for card in _suspects(trial, outcome) or trial.device_ids:
        again = run_again(control, card) if (control := _control_for(trial, card)) else None
        if not again or again.reason:
            return replace(outcome, faulty_devices=(card,)) if again else outcome
    return replace(outcome, reason=Reason.WORKLOAD_ERROR)


def with_lost_cards(trial: Trial, outcome: Outcome) -> Outcome:
    """Names the card for which the agent stopped the trial, having found it gone."""
    if outcome.reason != Reason.DEVICE_LOST or outcome.detail:
        return outcome
    lost = Device.objects.filter(pk__in=trial.device_ids).exclude(quarantine="")
    detail = " ".join(f"GPU {card.index} stopped answering." for card in lost)
    return replace(outcome, detail=detail, faulty_devices=tuple(card.pk for card in lost))


def judge_cards(ended: Trial, outcome: Outcome) -> None:
    """Counts each card's failures in a row. Call it under the scheduling lock, before the next run
    can follow this one."""
    if ended.reason in _THE_CARD_ITSELF:
        did = f"{_THE_CARD_ITSELF[Reason(ended.reason)]} in run {ended.run_id}"
        for card in _suspects(ended, outcome):
            quarantine(card, f"{did} ({_why(ended, outcome)}).")
    elif ended.state == State.SUCCEEDED:
        if ended.further_devices or ended.device.failures or ended.device.suspect:
            _in_service().filter(pk__in=ended.device_ids).update(failures=0, suspect=False)
        for card in _counted_wrong_results(ended, outcome):
            quarantine(card, f"{_THE_CARD_ITSELF[Reason.WRONG_RESULT]} in run {ended.run_id}.")
    elif ended.reason in _PERHAPS_THE_CARD:
        _in_service().filter(pk__in=_suspects(ended, outcome)).update(failures=F("failures") + 1)
    for device in _failing.instances():
        Device.objects.filter(pk=device.pk).update(suspect=_awaits_a_control(device))


def _counted_wrong_results(ended: Trial, outcome: Outcome) -> list[str]:
    """The cards with wrong products in a burn-in, which counts them and goes on."""
    parts = outcome.measurement.parts if outcome.measurement else ()
    wrong = [part.gpu or 0 for part in parts if part.metric == WRONG_RESULTS and part.value > 0]
    if not wrong or ended.run.author != Fault.PLATFORM:
        return []
    return [card for position, card in enumerate(ended.device_ids) if position in wrong]


def _in_service() -> QuerySet[Device]:
    return Device.objects.filter(kind="gpu", host__pool=None, quarantine="")


@Prepared
def _failing() -> QuerySet[Device]:
    return _in_service().filter(failures__gte=FAILURES_IN_A_ROW).only("pk").order_by()


def _control_for(failed: Trial, card: str) -> Trial | None:
    """A recent success on this card alone, or with its stack on another: a built-in network if
    there is one, and the shortest."""
    known_here = Q(device=card, install__state=InstallState.READY)
    successes = Trial.objects.filter(
        known_here | _same_stack(failed),
        state=State.SUCCEEDED,
        purpose=Purpose.MEASURE,
        device__kind="gpu",
        further_devices__isnull=True,
        run__request__project=None,  # which runs only where it has been set up, for its members
    )
    latest = successes.select_related("run__definition", "run__request", "install__stack")
    # Work whose script has been edited since proves nothing.
    unchanged = [
        one
        for one in latest.order_by("-pk")[:_CANDIDATES]
        if one.run.workload.digest_on(one.install.stack.script)
        in (None, one.environment.get("script_digest"))
    ]
    return min(
        unchanged, key=lambda one: (one.run.author != Fault.PLATFORM, one.used_s or 0), default=None
    )


def _same_stack(trial: Trial) -> Q:
    return Q(install__stack=trial.install.stack_id, install__recipe_key=trial.install.recipe_key)


def _points_to_the_card(control: Trial, again: Outcome) -> bool:
    """A lab's own script may have lost a file that it reads, so its error must be CUDA's."""
    if control.run.author == Fault.PLATFORM and again.reason in _PERHAPS_THE_CARD:
        return True
    return again.reason in _THE_CARD_ITSELF or _is_cudas(again)


def _is_cudas(outcome: Outcome) -> bool:
    words = "\n".join([outcome.detail, *outcome.excerpt])
    in_any_words = outcome.reason == Reason.WORKLOAD_ERROR and _CUDA_ERROR.search(words)
    return outcome.reason in _CUDA_DID_NOT_START or bool(in_any_words)


def _is_all_there_is_to_go_by(trial: Trial, outcome: Outcome) -> bool:
    """A lab's only card, bad from the start, has nothing to be held against."""
    others = Device.objects.filter(kind="gpu", host__pool=None, enabled=True)
    is_alone = not others.exclude(pk=trial.device_id).exists()
    never_worked = not trial.device.trials.filter(state=State.SUCCEEDED).exists()
    return is_alone and never_worked and trial.run.author == Fault.PLATFORM and _is_cudas(outcome)


def _awaits_a_control(device: Device) -> bool:
    """It rests while another card is finding out whether the stack works at all. A bad card fails
    so quickly that it would otherwise take the whole queue meanwhile."""
    last = device.trials.filter(state=State.FAILED).select_related("install").order_by("pk").last()
    if last is None:
        return False
    elsewhere = Trial.objects.filter(
        _same_stack(last), state__in=Trial.OPEN, device__failures__lt=FAILURES_IN_A_ROW
    )
    return elsewhere.exists() and _control_for(last, device.pk) is None


def _why(trial: Trial, outcome: Outcome) -> str:
    """A failure in words. Everyone can read them, so they quote no private run's log."""
    quoted = outcome.detail and trial.run.request.is_open_to_all
    return f"{outcome.reason}: {outcome.detail.rstrip('.')}" if quoted else outcome.reason
