"""Asking NVML, and telling a card that lacks a reading from one that is broken."""

from collections.abc import Sequence
from typing import Any

import pynvml

from benchmarks.hardware.readings import DeviceLost

_BROKEN = {
    pynvml.NVML_ERROR_GPU_IS_LOST: "NVML reports that the GPU is lost",
    pynvml.NVML_ERROR_RESET_REQUIRED: "NVML reports that the GPU needs a reset",
}
# A field's value is a union. These are its members, by NVML's number for the value's type.
_MEMBERS = {0: "dVal", 2: "ulVal", 3: "ullVal", 4: "sllVal"}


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
    return field_values(handle, [field])[0]


def field_values(handle: object, fields: Sequence[int | tuple[int, int]]) -> list[int | None]:
    """Several in one call. A pair is a field and its scope, such as the number of a link."""
    answers = optional("nvmlDeviceGetFieldValues", handle, list(fields)) if fields else None
    if answers is None:
        return [None] * len(fields)
    return [
        int(getattr(one.value, _MEMBERS.get(one.valueType, "uiVal")))
        if one.nvmlReturn == pynvml.NVML_SUCCESS
        else None
        for one in answers
    ]


def capability_of(handle: object) -> tuple[int, ...]:
    return tuple(optional("nvmlDeviceGetCudaComputeCapability", handle) or ())
