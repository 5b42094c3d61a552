"""Whether CUDA starts. NVML can answer on a host where it does not."""

import os
import subprocess
import sys

# Without its Fabric Manager a board can keep cuInit waiting for half a minute.
_ANSWER_SECONDS = 90
_NO_LIBRARY = "no library"
# A process of its own, because CUDA cannot be shut down, does not survive a fork, and may hang.
# It makes no context, so it takes nothing from a card that is at work.
_PROGRAM = f"""
import ctypes
try:
    cuda = ctypes.CDLL("libcuda.so.1")
except OSError:
    print({_NO_LIBRARY!r})
else:
    version = ctypes.c_int()
    cuda.cuDriverGetVersion(ctypes.byref(version))
    print(cuda.cuInit(0), version.value)
"""
# By CUDA's error code: its name, and what to do.
_ERRORS = {
    34: ("CUDA_ERROR_STUB_LIBRARY", "Take the CUDA toolkit's stubs off the library path."),
    100: (
        "CUDA_ERROR_NO_DEVICE",
        "Let this user open /dev/nvidia*, and restart a container that has lost its cards.",
    ),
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
_ANY_ERROR = ("see CUDA's list of errors", "Read `dmesg` for the driver's own words, and reboot.")


class CudaUnavailable(Exception):
    """The text says why, and what to do."""


class NoCudaLibrary(CudaUnavailable):
    pass


def start(uuid: str) -> str:
    """Initialises CUDA for that card. Returns the newest CUDA version that the driver runs."""
    try:
        done = subprocess.run(
            [sys.executable, "-I", "-S", "-c", _PROGRAM],
            env={**os.environ, "CUDA_VISIBLE_DEVICES": uuid},
            capture_output=True,
            text=True,
            timeout=_ANSWER_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        cause = f"cuInit did not answer in {_ANSWER_SECONDS} s."
        raise CudaUnavailable(f"{cause} {_ANY_ERROR[1]}") from None
    if done.returncode:
        raise CudaUnavailable(f"cuInit crashed with status {done.returncode}. {_ANY_ERROR[1]}")
    if (answer := done.stdout.strip().rpartition("\n")[2]) == _NO_LIBRARY:
        raise NoCudaLibrary(
            "libcuda.so.1 is missing. Install the driver's compute libraries; a container needs "
            'the driver capability "compute".'
        )
    code, version = map(int, answer.split())
    if code:
        name, remedy = _ERRORS.get(code, _ANY_ERROR)
        raise CudaUnavailable(f"cuInit fails with error {code} ({name}). {remedy}")
    return f"{version // 1000}.{version % 1000 // 10}"
