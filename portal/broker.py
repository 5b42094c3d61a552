"""Celery's filesystem transport, with two changes.

A message appears whole or not at all. The stock transport creates a message's file and then fills
it, and a worker that looks in between reads nothing, and crashes.

A worker sleeps until a message comes. The stock transport looks again and again, which either
delays each trial or takes CPU time from it. Here the sender also writes a byte to the queue's named
pipe, on which the worker waits.
"""

import os
import select
import time
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path
from queue import Empty

from kombu.transport import filesystem
from kombu.utils.json import dumps

_WAIT_SECONDS = 2.0  # after which Celery may look whether it is to stop


class Channel(filesystem.Channel):
    def _put(self, queue: str, payload: object, **kwargs: object) -> None:  # type: ignore[override]
        draft = Path(self.data_folder_out, f"{time.time_ns()}_{uuid.uuid4()}")
        draft.write_text(dumps(payload))
        draft.rename(f"{draft}.{queue}.msg")
        with suppress(OSError):  # no worker waits yet, or the pipe is full: it will find the file
            pipe = os.open(self._pipe_of(queue), os.O_WRONLY | os.O_NONBLOCK)
            with os.fdopen(pipe, "wb", buffering=0) as waking:
                waking.write(b"!")

    def _get(self, queue: str) -> object:  # type: ignore[override]
        pipe = _reading_end(self._pipe_of(queue))  # first, so that no message comes unnoticed
        with suppress(Empty):
            return super()._get(queue)
        if select.select([pipe], [], [], _WAIT_SECONDS)[0]:
            os.read(pipe, select.PIPE_BUF)
        return super()._get(queue)

    def _pipe_of(self, queue: str) -> Path:
        return Path(self.control_folder, f"{queue}.pipe")


@cache
def _reading_end(pipe: Path) -> int:
    pipe.parent.mkdir(exist_ok=True)
    with suppress(FileExistsError):
        os.mkfifo(pipe, 0o600)
    return os.open(pipe, os.O_RDWR)  # for writing too, or it would read as ended between senders


class Transport(filesystem.Transport):
    Channel = Channel
