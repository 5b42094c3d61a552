"""Runs a script once for each rank: `python3 launcher.py RANKS SCRIPT [ARGUMENT...]`.

Standard output is rank 0's alone. The other ranks' lines go to standard error, each with its rank.
When one rank fails, the others are killed, and the last line names the one that failed first.
"""

from __future__ import annotations

import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections import deque

# What gloo and NCCL say in the ranks that a failed one leaves behind.
_LOST_A_PEER = re.compile(
    rb"Connection (closed|reset) by (remote )?peer|remote process exited|ncclRemoteError"
    rb"|gloo.*(Broken pipe|Connection refused|Read error|Timed out)|collective operation timeout",
    re.IGNORECASE,
)
_KEPT_LINES = 100
_POLL_SECONDS = 0.05
# A dying rank's sockets close before its driver lets it go, so its peers can end before it does.
_AWAIT_THE_CAUSE_SECONDS = 5.0
_LAST_WORDS_SECONDS = 1.0
_printing = threading.Lock()


class Rank:
    def __init__(self, number: int, arguments: list[str], environment: dict[str, str]) -> None:
        self.number = number
        self.process = subprocess.Popen(
            [sys.executable, "-u", *arguments],
            env={**environment, "RANK": str(number), "LOCAL_RANK": str(number)},
            stdout=subprocess.PIPE if number else None,
            stderr=subprocess.STDOUT if number else subprocess.PIPE,
        )
        self._last_lines: deque[bytes] = deque(maxlen=_KEPT_LINES)
        self._reader = threading.Thread(target=self._relay, daemon=True)
        self._reader.start()

    def has_ended(self) -> bool:
        if self.process.poll() is None:
            return False
        self._reader.join(_LAST_WORDS_SECONDS)  # a child of its own may hold the pipe open
        return True

    def lost_a_peer(self) -> bool:
        return any(map(_LOST_A_PEER.search, list(self._last_lines)))

    def _relay(self) -> None:
        label = f"[rank{self.number}]: ".encode()  # as PyTorch labels a traceback by itself
        for line in self.process.stdout or self.process.stderr or ():
            self._last_lines.append(line)
            _say(label + line if self.number and not line.startswith(label) else line)


def _say(line: bytes) -> None:
    with _printing:
        sys.stderr.buffer.write(line.rstrip(b"\n") + b"\n")
        sys.stderr.buffer.flush()


def first_to_fail(ranks: list[Rank]) -> Rank | None:
    """Waits until one fails by itself, or all have ended well."""
    ended: list[Rank] = []
    give_up = None
    while len(ended) < len(ranks) and (give_up is None or time.monotonic() < give_up):
        time.sleep(_POLL_SECONDS)
        for rank in ranks:
            if rank in ended or not rank.has_ended():
                continue
            ended.append(rank)
            if rank.process.returncode and not rank.lost_a_peer():
                return rank
            if rank.process.returncode and give_up is None:
                give_up = time.monotonic() + _AWAIT_THE_CAUSE_SECONDS
    if give_up is None:
        return None
    left_early = (rank for rank in ended if not rank.process.returncode)
    return next(left_early, ended[0])


def shared_environment(count: int, folder: str) -> dict[str, str]:
    threads = int(os.environ.get("OMP_NUM_THREADS") or len(os.sched_getaffinity(0)))
    each = str(max(threads // count, 1))
    return {
        **os.environ,
        "WORLD_SIZE": str(count),
        "RENDEZVOUS": f"file://{folder}/store",
        "OMP_NUM_THREADS": each,
        "MKL_NUM_THREADS": each,
    }


def main() -> int:
    count, arguments = int(sys.argv[1]), sys.argv[2:]
    with tempfile.TemporaryDirectory() as folder:
        environment = shared_environment(count, folder)
        ranks = [Rank(number, arguments, environment) for number in range(count)]
        failed = first_to_fail(ranks)
        for rank in ranks:
            rank.process.kill()
    if failed is None:
        return 0
    status = failed.process.returncode
    status = 128 - status if status < 0 else status
    _say(f"Rank {failed.number} failed first, with status {status}.".encode())
    return status or 1


if __name__ == "__main__":
    os._exit(main())  # an orderly exit would abort while a killed rank's reader is printing
