"""Starting an acceptance, and submitting each of its rounds."""

from django.db import transaction

from accounts import audit
from accounts.models import User
from benchmarks.acceptance.case import Case
from benchmarks.acceptance.evidence import ALL_REDUCE, Card, Level, Task
from benchmarks.acceptance.judgement import next_tasks
from benchmarks.models import Acceptance, Device, Host, Queue, clock
from benchmarks.models.transitions import scheduling_lock
from benchmarks.scheduling.abilities import device_objection
from benchmarks.scheduling.fleet import version
from benchmarks.spec.named_cards import BETWEEN
from benchmarks.spec.problems import InvalidRequest, refusal
from benchmarks.spec.terms import DEFAULT_QUEUE
from benchmarks.submission.intake import Draft, draft, store
from benchmarks.workloads.probes.gemm import GEMM

_FIRST_WITH_TENSOR_CORES = "7.0"


def start(
    owner: User, host: Host, level: Level, stack: str = "", engine: str = "", **marks: object
) -> Acceptance:
    """From now on the host starts nothing else. Raises InvalidRequest, and then stores nothing."""
    with scheduling_lock():
        host.refresh_from_db()
        if objection := objection_to(host):
            raise refusal("host", objection)
        devices = list(host.devices.filter(removed=False).select_related("host__pool"))
        gpus = [device for device in devices if device.kind == "gpu"]
        if not (tested := [device for device in gpus or devices if device.enabled]):
            raise refusal(
                "host", f"All that {host} has is disabled. Re-enable what is to be tested."
            )
        acceptance = Acceptance.objects.create(
            owner=owner,
            host=host,
            host_name=host.name,
            level=level,
            stack=stack,
            engine=engine,
            cards=[_card(device) for device in tested],
            host_problem=host.gpu_problem,
            notes=[
                f"GPU {one.index} is disabled, and was not tested."
                for one in gpus
                if not one.enabled
            ],
            **marks,
        )
        Host.objects.filter(pk=host.pk).update(under_acceptance=True)
        audit.record(owner, host, f"Start a {level} acceptance.")
        begin_round(acceptance, next_tasks(Case(level, acceptance.cards)))
    return acceptance


def objection_to(host: Host) -> str:
    """Why an acceptance of it cannot start now."""
    if host.pool_id:
        return f"{host} is a Slurm pool, whose nodes cannot be held. Run a worker on the node."
    if running := host.acceptances.filter(state__in=Acceptance.OPEN).only("pk").first():
        return f"Acceptance {running.pk} is already running on {host}."
    if not host.online:
        return f"{host} is offline. Start `benchyard worker` on it."
    if host.draining or host.drained or not host.enabled:
        return (
            f"{host} is {'drained' if host.enabled else 'disabled'}. Re-enable it; to keep others "
            "off it until it has passed, reserve it for yourself."
        )
    return f"{host} is faulty. {host.problem}" if host.problem else ""


def _card(device: Device) -> Card:
    view = device.view()
    has = [name for name in GEMM.precisions if not device_objection(view, name)]
    if device.kind == "cpu":
        has = ["fp32"]  # a CPU may take 30 times as long in another
    elif version(device.capability) >= version(_FIRST_WITH_TENSOR_CORES):
        has.sort(key=lambda name: (name != "bf16", name != "fp16"))
    is_gpu = device.kind == "gpu"
    return Card(
        device.pk, device.index, device.model, tuple(has), is_gpu, view.links, device.problem
    )


def begin_round(acceptance: Acceptance, tasks: list[Task]) -> None:
    """Call it under the scheduling lock. Raises InvalidRequest."""
    if not tasks:  # no card answers, which is verdict enough
        return
    case = Case(Level(acceptance.level), acceptance.cards)
    fields = {
        "name": f"{acceptance}, round {acceptance.rounds + 1}"[-200:],
        **{"framework": "pytorch", "stack": acceptance.stack, "engine": acceptance.engine},
        **{"exclusive": True, "pool": "none"},
        "variants": [_variant(acceptance, case, number, task) for number, task in enumerate(tasks)],
    }
    given = {name: value for name, value in fields.items() if value}
    with transaction.atomic():
        marks = {"for_acceptance": True, "promoted_at": clock.now()}
        acceptance.request = store(_in_some_queue(acceptance.owner, given), **marks)
        acceptance.tasks, acceptance.rounds = tasks, acceptance.rounds + 1
        acceptance.save(update_fields=["request", "tasks", "rounds"])


def label_of(case: Case, number: int, task: Task) -> str:
    """Of a task's run. It is unique in its round."""
    again = ", again" if task.is_retest else ""
    return f"{number + 1}. {case.named(task.cards)}{again}"[:200]


def _variant(acceptance: Acceptance, case: Case, number: int, task: Task) -> dict[str, object]:
    fields: dict[str, object] = {
        "name": label_of(case, number, task),
        "workload": task.workload,
        "gpu_model": BETWEEN.join(task.cards),
        "repeats": task.repeats,
        "args": {"seconds": task.seconds},
    }
    if task.precision:
        fields["precision"] = task.precision
    if not case.cards[task.cards[0]].is_gpu:
        ranks = 2 if task.workload == ALL_REDUCE else 1
        fields |= {"gpu_model": "cpu", "host": acceptance.host.name, "gpus": ranks}
    return fields


def _in_some_queue(owner: User, fields: dict[str, object]) -> Draft:
    """The default queue may be closed, or kept to other hosts."""
    queues = Queue.objects.filter(accepting=True).values_list("name", flat=True)
    refusals = []
    for queue in sorted(queues, key=lambda name: name != DEFAULT_QUEUE) or [DEFAULT_QUEUE]:
        try:
            return draft(owner, {**fields, "queue": queue})
        except InvalidRequest as error:
            refusals.append(error)
    raise refusal("host", " ".join(dict.fromkeys(one.message for one in refusals[0].problems)))
