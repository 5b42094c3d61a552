"""Starts CUDA on the visible card, and prints how far it got: cuda_probe.py [--context]

It is a process of its own, because CUDA cannot be shut down, does not survive a fork, and may hang.
"""

import ctypes
import json
import sys

_PATTERN = bytes(range(256)) * 4096


class _Failed(Exception):
    """With the name of the call, and CUDA's error code."""


def _call(cuda: ctypes.CDLL, name: str, *arguments: object) -> None:
    if code := getattr(cuda, name)(*arguments):
        raise _Failed(name, code)


def _memory_comes_back(cuda: ctypes.CDLL) -> bool:
    device, context, address = ctypes.c_int(), ctypes.c_void_p(), ctypes.c_uint64()
    size, returned = ctypes.c_size_t(len(_PATTERN)), ctypes.create_string_buffer(len(_PATTERN))
    _call(cuda, "cuDeviceGet", ctypes.byref(device), 0)
    _call(cuda, "cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
    _call(cuda, "cuCtxSetCurrent", context)
    _call(cuda, "cuMemAlloc_v2", ctypes.byref(address), size)
    _call(cuda, "cuMemcpyHtoD_v2", address, _PATTERN, size)
    _call(cuda, "cuMemcpyDtoH_v2", returned, address, size)
    return returned.raw == _PATTERN


def _probe(*, with_context: bool) -> dict[str, object]:
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return {"no_library": True}
    version = ctypes.c_int()
    try:
        _call(cuda, "cuInit", 0)
        _call(cuda, "cuDriverGetVersion", ctypes.byref(version))
        corrupt = with_context and not _memory_comes_back(cuda)
    except _Failed as failure:
        return {"call": failure.args[0], "code": failure.args[1]}
    return {"version": version.value, "corrupt": corrupt}


if __name__ == "__main__":
    print(json.dumps(_probe(with_context="--context" in sys.argv)))
