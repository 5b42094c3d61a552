from benchmarks.scheduling.fleet import DeviceView, Fleet, StackView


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


def fleet(*devices):
    return Fleet(devices, {stack.id: stack for stack in STACKS})
