"""The catalogue as people and scripts read it: each stack, where it fits and who holds it."""

from dataclasses import asdict, dataclass

from benchmarks.answers import fleet as answers
from benchmarks.models import Install, Stack
from benchmarks.models.fleet_status import current_installs
from benchmarks.models.fleet_views import current_fleet
from benchmarks.models.workloads import registered_workloads
from benchmarks.scheduling.fleet import misfit
from benchmarks.workloads.registry import BUILT_IN

_WORKLOAD_FIELDS = ("name", "title", "description", "usual_batch", "unit", "precisions")


@dataclass(frozen=True)
class Entry:
    stack: Stack
    misfits: dict[str, str | None]  # by device model; None where a device of it will do
    installs: list[Install]  # the latest attempt on each host and engine

    @property
    def runs_on(self) -> list[str]:
        return [model for model, cause in self.misfits.items() if not cause]


def entries(**filters: object) -> list[Entry]:
    """By framework, and the newest first."""
    devices, installs = current_fleet().enabled_devices, current_installs()
    found = []
    for stack in Stack.objects.filter(**filters):
        view, misfits = stack.view(), dict[str, str | None]()
        for device in devices:
            if view.is_for(device.kind) and misfits.get(device.model, "unknown"):
                misfits[device.model] = misfit(view, device)
        found.append(Entry(stack, misfits, [one for one in installs if one.stack_id == stack.pk]))
    found.sort(key=lambda entry: entry.stack.view().age_order, reverse=True)
    return sorted(found, key=lambda entry: (entry.stack.framework, entry.stack.device_kind))


def install_answer(install: Install) -> answers.Install:
    return answers.Install.read(install, host=install.host.name)


def stack_answers() -> list[answers.Stack]:
    return [
        answers.Stack.read(
            one.stack, runs_on=one.runs_on, installs=map(install_answer, one.installs)
        )
        for one in entries(enabled=True)
    ]


def topology_documents() -> list[dict[str, object]]:
    stacks = dict(Stack.objects.filter(enabled=True).values_list("pk", "name"))
    documents = []
    for workload in (BUILT_IN | registered_workloads()).values():
        document = {name: getattr(workload, name) for name in _WORKLOAD_FIELDS}
        document["args"] = list(map(asdict, workload.parameters))
        document["metrics"] = list(map(asdict, workload.metrics))
        if workload.stacks is None:
            document["frameworks"] = workload.frameworks
        else:
            document["stacks"] = [stacks[one] for one in workload.stacks if one in stacks]
        if flops := workload.flops:
            document |= {"forward_flops": flops.forward, "training_flops": flops.training}
        documents.append(document)
    return documents
