"""Where a server is, and one connection to it that never blocks and knows when its bytes came."""

from __future__ import annotations

import errno
import os
import socket
import ssl
import struct
import sys
import time
from contextlib import suppress
from urllib.parse import quote, urlsplit

_CONNECT_SECONDS = 10
_READ_BYTES = 65_536
# With this option Linux tells when a packet arrived, so that waiting for a core adds nothing.
_SO_TIMESTAMPNS = 35
_TIMESPEC = struct.Struct("ll")
_STAMP_BYTES = socket.CMSG_SPACE(_TIMESPEC.size)


class Endpoint:
    """A server's chat completions. A URL or a key that cannot be used raises ValueError."""

    def __init__(self, url: str, api_key: str = "") -> None:
        parts = urlsplit(url.strip())
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError("it must begin with http:// or https:// and a host")
        if parts.username is not None:
            raise ValueError("a name or a password in it is not sent; use an API key")
        if not (api_key.isascii() and api_key.isprintable()):
            raise ValueError("its API key has a character that a header cannot carry")
        self.host = parts.hostname.encode("idna").decode()
        self._port = parts.port or (443 if parts.scheme == "https" else 80)
        self.tls = ssl.create_default_context() if parts.scheme == "https" else None
        path = _chat_path(parts.path)
        self.url = f"{parts.scheme}://{parts.netloc}{path}"  # a query may hold a secret
        target = quote(f"{path}?{parts.query}" if parts.query else path, safe="/%?=&:@+,;")
        lines = [
            f"POST {target} HTTP/1.1",
            f"Host: {parts.netloc.encode('idna').decode()}",
            "User-Agent: benchyard",
            "Content-Type: application/json",
            "Accept: text/event-stream",
            "Accept-Encoding: identity",
            "Connection: close",
            *([f"Authorization: Bearer {api_key}"] if api_key else []),
        ]
        self._head = "\r\n".join(lines).encode()

    def locate(self) -> None:
        """Finds the one of the host's addresses that answers, so that no request looks it up."""
        with socket.create_connection((self.host, self._port), _CONNECT_SECONDS) as found:
            self.family, self.address = found.family, found.getpeername()

    def message(self, body: bytes) -> bytes:
        return b"%s\r\nContent-Length: %d\r\n\r\n%s" % (self._head, len(body), body)


def _chat_path(path: str) -> str:
    path = path.rstrip("/")
    if path.endswith("/chat/completions"):
        return path
    return f"{path}/chat/completions" if path.endswith("/v1") else f"{path}/v1/chat/completions"


class Connection:
    """Carries one request. Its methods raise OSError.

    None is used twice: a server may close it just as the next request leaves, and sending that
    request again would hide real failures.
    """

    def __init__(self, endpoint: Endpoint, message: bytes) -> None:
        self.socket = socket.socket(endpoint.family)
        self.opened_at: float | None = None  # when it could first carry the request
        self.unsent = message
        self.socket.setblocking(False)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if sys.platform == "linux":
            with suppress(OSError):  # a sandbox may lack it
                self.socket.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMPNS, 1)
        self._latest_at = time.monotonic()
        error = self.socket.connect_ex(endpoint.address)
        if error not in (0, errno.EINPROGRESS):
            self.socket.close()
            raise OSError(error, os.strerror(error))

    def send(self) -> None:
        """As much of what is unsent as the system takes."""
        before = time.monotonic()
        if self._send_some() and self.opened_at is None:
            self.opened_at = before

    def receive(self) -> tuple[bytes | None, float]:
        """What has come, or None if the server has closed, and the time of its arrival."""
        try:
            data, stamps, _, _ = self.socket.recvmsg(_READ_BYTES, _STAMP_BYTES)
        except BlockingIOError:
            return b"", time.monotonic()
        now = arrived = time.monotonic()
        if stamps:
            seconds, nanoseconds = _TIMESPEC.unpack(stamps[0][2])
            waited_s = (time.time_ns() - seconds * 1_000_000_000 - nanoseconds) * 1e-9
            if 0 < waited_s < now - self._latest_at:  # otherwise the wall clock may have been set
                arrived = now - waited_s
        self._latest_at = arrived
        return data or None, arrived

    def _send_some(self) -> int:
        try:
            count = self.socket.send(self.unsent)
        except OSError as error:
            if error.errno in (errno.EAGAIN, errno.ENOTCONN):  # full, or still connecting
                return 0
            raise
        self.unsent = self.unsent[count:]
        return count


class TlsConnection(Connection):
    """Encrypts in memory, because a wrapped socket would not tell when its packets arrived."""

    def __init__(self, endpoint: Endpoint, message: bytes, context: ssl.SSLContext) -> None:
        super().__init__(endpoint, b"")
        self._message = message
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_hostname=endpoint.host)
        self._shake_hands()

    def send(self) -> None:
        self._send_some()

    def receive(self) -> tuple[bytes | None, float]:
        data, arrived = super().receive()
        if data is None:
            return None, arrived
        self._incoming.write(data)
        if self.opened_at is None:
            self._shake_hands()
            return b"", arrived
        pieces = []
        with suppress(ssl.SSLWantReadError, ssl.SSLZeroReturnError):
            while piece := self._tls.read(_READ_BYTES):
                pieces.append(piece)
        return b"".join(pieces), arrived

    def _shake_hands(self) -> None:
        with suppress(ssl.SSLWantReadError):
            self._tls.do_handshake()
            self._tls.write(self._message)
            self.opened_at = time.monotonic()
        self.unsent += self._outgoing.read()


def connect(endpoint: Endpoint, message: bytes) -> Connection:
    if endpoint.tls:
        return TlsConnection(endpoint, message, endpoint.tls)
    return Connection(endpoint, message)
