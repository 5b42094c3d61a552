"""A trial's log, within bounds whatever the workload prints."""

from collections import deque

from benchmarks.runner.spool import LOG, Spool

HEAD_BYTES = 8 * 2**20
TAIL_BYTES = 256 * 2**10
LINE_BYTES = 64 * 2**10


class Lines:
    """Reassembles one stream's bytes into lines, each with its line end."""

    def __init__(self) -> None:
        self._rest = b""

    def feed(self, data: bytes) -> list[bytes]:
        *whole, self._rest = (self._rest + data).split(b"\n")
        if len(self._rest) > LINE_BYTES:
            whole.append(self._rest)
            self._rest = b""
        return [line + b"\n" for line in whole]

    def finish(self) -> list[bytes]:
        return self.feed(b"\n") if self._rest else []


class Log:
    """The head goes to the spool as it comes. Past that, only the tail is kept, until `close`."""

    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._unwritten: list[bytes] = []
        self._total_bytes = 0
        self._head_bytes = 0
        self._tail: deque[bytes] = deque()
        self._tail_bytes = 0

    def add(self, line: bytes) -> None:
        if self._total_bytes < HEAD_BYTES:
            self._unwritten.append(line)
            self._head_bytes += len(line)
            if self._head_bytes >= HEAD_BYTES:
                self._unwritten.append(
                    _notice("The log is full. Its end follows when the trial ends.")
                )
        self._total_bytes += len(line)
        self._tail.append(line)
        self._tail_bytes += len(line)
        while self._tail_bytes > TAIL_BYTES:
            self._tail_bytes -= len(self._tail.popleft())

    def note(self, message: str) -> None:
        self.add(_notice(message))

    def last_lines(self) -> list[str]:
        return [line.decode(errors="replace").replace("\0", "").strip() for line in self._tail]

    def flush(self) -> None:
        if self._unwritten:
            self._spool.append(LOG, b"".join(self._unwritten))
            self._unwritten.clear()

    def close(self) -> None:
        if beyond := self._total_bytes - self._head_bytes:
            tail = b"".join(self._tail)[-beyond:]
            self._unwritten += [_notice(f"{beyond - len(tail):,} bytes left out."), tail]
        self.flush()


def _notice(message: str) -> bytes:
    return f"[benchyard] {message}\n".encode()
