"""What TensorFlow itself says of its devices and libraries, whichever script it runs."""

import re
from collections.abc import Sequence

from benchmarks.log_readers.lines import first, matches
from benchmarks.workloads.registered.tf_cnn_log import GPU_CREATED
from benchmarks.workloads.scripts.timing import cudnn_version

# The scripts that descend from TensorFlow's own AlexNet benchmark print each layer's shape.
LAYER_SHAPE = re.compile(r"^[\w/]+ \[(\d{1,9}), \d+, \d+, \d+\]$")
START_UP = re.compile(
    rf"\b[IWE] (?:tensorflow|external)/|^WARNING:tensorflow:|{LAYER_SHAPE.pattern}"
)
NEW_SESSION = re.compile(rf"Found device 0 with properties|cpu_feature_guard|{GPU_CREATED.pattern}")

_CARD = re.compile(r"(?i:gpu):(\d{1,4})\b.*?device: \d+, name: ([^,]{1,100}),")
_NO_GPU = re.compile(
    "Skipping registering GPU devices|failed call to cuInit|No GPU devices available on machine"
    "|Could not find cuda drivers|kernel driver does not appear to be running"
)
_LIBRARY = r"uccessfully opened (?:dynamic|CUDA) library "
_VERSIONS = {
    # Since CUDA 11, a library's name tells only the major version.
    "cuda": re.compile(rf"{_LIBRARY}libcu(?:dart|blas)\.so\.(1[1-9]|\d{{1,2}}\.\d)"),
    "cudnn": re.compile(rf"{_LIBRARY}libcudnn\.so\.(\d{{1,2}})"),
    "driver": re.compile(r"(?:kernel reported version is|Driver Version): (\d[\d.]{1,20})"),
}
_CUDNN_LOADED = re.compile(r"Loaded cuDNN version (\d{4,6})\b")


def device_kind(lines: Sequence[str]) -> str | None:
    return "gpu" if first(GPU_CREATED, lines) else "cpu" if first(_NO_GPU, lines) else None


def card_model(lines: Sequence[str], used: int) -> str:
    """TensorFlow lists every card that it sees, and the scripts use the first ones."""
    created = (found.string for found in matches(GPU_CREATED, lines))
    models = (found[2] for found in matches(_CARD, created) if int(found[1]) < used)
    return " + ".join(list(dict.fromkeys(models))[:4])


def versions(lines: Sequence[str]) -> dict[str, str]:
    found = {name: one[1] for name, pattern in _VERSIONS.items() if (one := first(pattern, lines))}
    if (loaded := first(_CUDNN_LOADED, lines)) and (version := cudnn_version(int(loaded[1]))):
        found["cudnn"] = version
    return found
