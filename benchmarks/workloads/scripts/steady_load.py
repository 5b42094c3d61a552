"""Keeps a device busy with arithmetic, for `doctor --full`. It needs no framework."""

from __future__ import annotations

import ctypes
import hashlib
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from benchmarks.workloads.scripts import timing
else:
    import timing

_MULTIPROCESSOR_COUNT = 16  # of CUdevice_attribute
_BLOCKS_EACH, _THREADS = 8, 256
# Each thread iterates x*x - 1.9 on four values. That stays between -2 and 2 and never settles, so
# its bits keep switching, which is what draws power. A launch takes milliseconds.
KERNEL = b"""
.version 6.0
.target sm_50
.address_size 64

.visible .entry churn(.param .u64 result)
{
    .reg .pred more;
    .reg .u32 thread, left;
    .reg .u64 address;
    .reg .f32 a, b, c, d;

    mov.u32 thread, %tid.x;
    cvt.rn.f32.u32 a, thread;
    mul.f32 a, a, 0.001;
    add.f32 b, a, 0.3;
    add.f32 c, a, 0.6;
    add.f32 d, a, 0.9;
    mov.u32 left, 131072;
AGAIN:
    fma.rn.f32 a, a, a, -1.9;
    fma.rn.f32 b, b, b, -1.9;
    fma.rn.f32 c, c, c, -1.9;
    fma.rn.f32 d, d, d, -1.9;
    sub.u32 left, left, 1;
    setp.ne.u32 more, left, 0;
    @more bra AGAIN;

    add.f32 a, a, b;
    add.f32 c, c, d;
    add.f32 a, a, c;
    ld.param.u64 address, [result];
    cvta.to.global.u64 address, address;
    st.global.f32 [address], a;
    ret;
}
"""


class Card:
    def __init__(self) -> None:
        self._cuda = ctypes.CDLL("libcuda.so.1")
        device, multiprocessors = ctypes.c_int(), ctypes.c_int()
        context, module = ctypes.c_void_p(), ctypes.c_void_p()
        self._kernel, self._result = ctypes.c_void_p(), ctypes.c_uint64()
        self._call("cuInit", 0)
        self._call("cuDeviceGet", ctypes.byref(device), 0)
        self._call(
            "cuDeviceGetAttribute", ctypes.byref(multiprocessors), _MULTIPROCESSOR_COUNT, device
        )
        self._call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
        self._call("cuCtxSetCurrent", context)
        self._call("cuModuleLoadData", ctypes.byref(module), KERNEL)
        self._call("cuModuleGetFunction", ctypes.byref(self._kernel), module, b"churn")
        self._call("cuMemAlloc_v2", ctypes.byref(self._result), ctypes.c_size_t(4))
        self._blocks = _BLOCKS_EACH * multiprocessors.value

    def step(self) -> None:
        parameters = (ctypes.c_void_p * 1)(ctypes.addressof(self._result))
        shape = (self._blocks, 1, 1, _THREADS, 1, 1)
        self._call("cuLaunchKernel", self._kernel, *shape, 0, None, parameters, None)
        self._call("cuCtxSynchronize")

    def _call(self, name: str, *arguments: object) -> None:
        code = getattr(self._cuda, name)(*arguments)
        if code:
            said = ctypes.c_char_p()
            self._cuda.cuGetErrorName(code, ctypes.byref(said))
            sys.exit(f"CudaError: {name} failed with {code}: {(said.value or b'').decode()}")


def cpu_step() -> None:
    hashlib.pbkdf2_hmac("sha256", b"load", b"salt", 20_000)


def main() -> None:
    job = timing.read_job()
    job["unit"] = "steps/s"
    step = Card().step if job["device_kind"] == "gpu" else cpu_step
    timing.emit("environment", device=job["device_kind"])
    timing.measure(job, training=step)


if __name__ == "__main__":
    main()
