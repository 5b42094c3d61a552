"""Keeping a worker's trials and those of `doctor --full`, which has no lease, apart."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path


class Reserved(Exception):
    """Another process has the device."""


@contextmanager
def reserved(home: Path, *device_ids: str, whole_host: bool, wait: bool) -> Iterator[None]:
    """As with leases, a trial on the CPU has the whole host, and one on cards only those cards."""
    wanted = {"devices.lock": fcntl.LOCK_EX}
    if not whole_host:
        wanted = {
            "devices.lock": fcntl.LOCK_SH,
            **{f"{one}.lock": fcntl.LOCK_EX for one in device_ids},
        }
    with ExitStack() as held:
        for name, mode in wanted.items():
            descriptor = os.open(home / name, os.O_RDONLY | os.O_CREAT)
            held.callback(os.close, descriptor)
            with suppress(PermissionError):  # root may make it, and the worker must then open it
                os.fchmod(descriptor, 0o644)
            try:
                fcntl.flock(descriptor, mode if wait else mode | fcntl.LOCK_NB)
            except BlockingIOError:
                raise Reserved(*device_ids) from None
        yield
