import itertools
from dataclasses import replace

from benchmarks.scheduling.assignment import assign
from benchmarks.scheduling.demand import Demand, InstallKey
from benchmarks.scheduling.fleet import DeviceView, Fleet, StackView
from benchmarks.scheduling.snapshot import (
    InstallView,
    Past,
    QueueView,
    RequestView,
    RunningTrial,
    Snapshot,
    Start,
    WaitingRun,
)


def device(name, model, capability="", host=1, **fields):
    usual = {"engines": ("docker", "local"), "driver": "550.1" if capability else "", **fields}
    kind = "gpu" if capability else "cpu"
    return DeviceView(
        name, kind, model, host, f"host{host}", 2**36, "x86_64", capability=capability, **usual
    )


CPU = device("cpu-1", "Xeon")
P100 = device("GPU-p", "Tesla P100", "6.0")
V100 = device("GPU-v", "Tesla V100", "7.0")
V100_B = device("GPU-w", "Tesla V100", "7.0")
H100 = device("GPU-h", "NVIDIA H100", "9.0")
BOTH = ("docker", "local")
STACKS = [
    StackView(1, "caffe-cpu", "caffe", "bvlc", "1.0", "cpu", BOTH),
    StackView(
        2, "caffe-8", "caffe", "bvlc", "1.0", "gpu", ("docker",), "8.0", max_capability="6.2"
    ),
    StackView(
        3, "tf-old", "tensorflow", "google", "2.9", "gpu", BOTH, "11.2", max_capability="8.6"
    ),
    StackView(
        4,
        "tf-new",
        "tensorflow",
        "google",
        "2.22",
        "gpu",
        BOTH,
        "12.5",
        min_capability="7.0",
        min_driver="525",
    ),
]


def server(cards, host=1, **fields):
    """Twin cards, whose ids are their host's number and their own."""
    where = {"host_id": host, "host": f"host{host}", **fields}
    return [replace(H100, id=f"{host}-{at}", index=at, **where) for at in range(cards)]


def fleet(*devices):
    return Fleet(devices, {stack.id: stack for stack in STACKS})


NOW = 1_900_000_000.0
READY = {InstallKey(s.id, host, "docker"): InstallView(True) for s in STACKS for host in (1, 2, 3)}
ON_GPU = Demand((4, 3), "gpu")
ON_CPU = Demand((1,), "cpu")
_ids = itertools.count(1)


def request(user=1, queue="default", **fields):
    return RequestView(next(_ids), user, queue, NOW, **fields)


def run(of=None, demand=ON_GPU, takes=None, **fields):
    """`takes` is its history: seconds on any model, or by model."""
    models = takes if isinstance(takes, dict) else dict.fromkeys([CPU, P100, V100, H100], takes)
    past = {device.model: Past(s, s) for device, s in models.items() if s}
    return WaitingRun(next(_ids), of or request(), demand, pasts=[past], **fields)


def trial(device, of=None, left_s=100, **fields):
    usual = {"memory_bytes": 1, "elapsed_s": 0, "limit_s": 3600, "expected_s": left_s}
    return RunningTrial(next(_ids), next(_ids), of or request(), (device.id,), **usual | fields)


def snapshot(devices, waiting, policy="first_come", queues=(), installs=READY, **fields):
    named = {queue.name: queue for queue in (QueueView("default", policy, 3600), *queues)}
    return Snapshot(NOW, fleet(*devices), named, installs, waiting, **fields)


def decide(devices, waiting, *args, **fields):
    decisions = assign(snapshot(devices, waiting, *args, **fields)).decisions
    return [decisions[one.id] for one in waiting]


def leases(decisions):
    return [
        decision.allocation.lease if isinstance(decision, Start) else None for decision in decisions
    ]
