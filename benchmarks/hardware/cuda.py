"""Whether CUDA starts. NVML can answer on a host where it does not."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import TypedDict

_PROBE = Path(__file__).with_name("cuda_probe.py")
# Without its Fabric Manager a board can keep cuInit waiting for a long time.
_ANSWER_SECONDS = 90
_REBOOT = "Read `dmesg` for the driver's own words, then reset the card or reboot."
# By CUDA's error code: its name, and what to do.
_ERRORS = {
    2: ("CUDA_ERROR_OUT_OF_MEMORY", "End whatever fills the card's memory."),
    34: ("CUDA_ERROR_STUB_LIBRARY", "Take the CUDA toolkit's stubs off the library path."),
    46: ("CUDA_ERROR_DEVICE_UNAVAILABLE", f"Check its compute mode in nvidia-smi. {_REBOOT}"),
    100: (
        "CUDA_ERROR_NO_DEVICE",
        "Let this user open /dev/nvidia*, and restart a container that has lost its cards.",
    ),
    214: ("CUDA_ERROR_ECC_UNCORRECTABLE", _REBOOT),
    220: ("CUDA_ERROR_NVLINK_UNCORRECTABLE", _REBOOT),
    802: (
        "CUDA_ERROR_SYSTEM_NOT_READY",
        "An NVSwitch board needs Fabric Manager, in the driver's own version: "
        "`systemctl enable --now nvidia-fabricmanager`.",
    ),
    803: (
        "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH",
        "libcuda is of another version than the kernel's driver. Reboot after an upgrade, and "
        "take any cuda-compat folder off the library path.",
    ),
    804: (
        "CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE",
        "This card cannot use cuda-compat's libcuda. Remove that package, or upgrade the driver.",
    ),
    999: ("CUDA_ERROR_UNKNOWN", "Reload the nvidia_uvm module, as after a suspend, or reboot."),
}


class CudaUnavailable(Exception):
    """The text says why, and what to do."""


class NoCudaLibrary(CudaUnavailable):
    pass


class _Answer(TypedDict, total=False):
    """What cuda_probe.py prints."""

    no_library: bool
    call: str
    code: int
    corrupt: bool
    version: int


def start(uuid: str, *, with_context: bool = False) -> str:
    """Initialises CUDA for that card. Returns the newest CUDA version that the driver runs.

    With a context it also sends memory there and back, which would disturb a card that is at work.
    """
    answer = _probe(uuid, ["--context"] if with_context else [])
    if answer.get("no_library"):
        raise NoCudaLibrary(
            "libcuda.so.1 is missing. Install the driver's compute libraries; a container needs "
            'the driver capability "compute".'
        )
    if code := answer.get("code"):
        name, remedy = _ERRORS.get(code, ("see CUresult in cuda.h", _REBOOT))
        raise CudaUnavailable(f"{answer['call']} fails with error {code} ({name}). {remedy}")
    if answer["corrupt"]:
        raise CudaUnavailable(f"Memory that was sent to the card came back changed. {_REBOOT}")
    return f"{answer['version'] // 1000}.{answer['version'] % 1000 // 10}"


def _probe(uuid: str, options: list[str]) -> _Answer:
    try:
        done = subprocess.run(
            [sys.executable, "-I", "-S", _PROBE, *options],
            env={**os.environ, "CUDA_VISIBLE_DEVICES": uuid},
            capture_output=True,
            text=True,
            timeout=_ANSWER_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise CudaUnavailable(f"CUDA did not answer in {_ANSWER_SECONDS} s. {_REBOOT}") from None
    if done.returncode:
        raise CudaUnavailable(f"Starting CUDA crashed with status {done.returncode}. {_REBOOT}")
    # A library that shares a card between containers may print lines of its own.
    answer: _Answer = json.loads(next(one for one in done.stdout.splitlines() if one[:1] == "{"))
    return answer
