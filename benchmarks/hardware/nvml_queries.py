"""Asking NVML, and telling a card that lacks a reading from one that is broken."""

from typing import Any

import pynvml

from benchmarks.hardware.readings import DeviceLost

_BROKEN = {
    pynvml.NVML_ERROR_GPU_IS_LOST: "NVML reports that the GPU is lost",
    pynvml.NVML_ERROR_RESET_REQUIRED: "NVML reports that the GPU needs a reset",
}


def handle_of(uuid: str) -> object:
    try:
        return pynvml.nvmlDeviceGetHandleByUUID(uuid)
    except pynvml.NVMLError as error:
        raise DeviceLost(f"NVML cannot reach {uuid}: {error}") from error


def raise_if_broken(error: pynvml.NVMLError) -> None:
    if error.value in _BROKEN:
        raise DeviceLost(_BROKEN[error.value]) from error


def attempt(query: str, *arguments: object) -> tuple[Any, int]:
    """A query's answer or None, and NVML's code. By name, because an older pynvml lacks some."""
    if not hasattr(pynvml, query):
        return None, pynvml.NVML_ERROR_FUNCTION_NOT_FOUND
    try:
        return getattr(pynvml, query)(*arguments), pynvml.NVML_SUCCESS
    except pynvml.NVMLError as error:
        raise_if_broken(error)
        return None, error.value


def optional(query: str, *arguments: object) -> Any:
    """Support varies by field, card and driver, so every query may come back empty."""
    return attempt(query, *arguments)[0]


def field_value(handle: object, field: int) -> int | None:
    values = optional("nvmlDeviceGetFieldValues", handle, [field])
    if values is None or values[0].nvmlReturn != pynvml.NVML_SUCCESS:
        return None
    return int(values[0].value.uiVal)


def capability_of(handle: object) -> tuple[int, ...]:
    return tuple(optional("nvmlDeviceGetCudaComputeCapability", handle) or ())
