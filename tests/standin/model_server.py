"""A server of chat completions with known timings and a limited capacity, which can misbehave.

It needs only the standard library: `python3 model_server.py PORT [BEHAVIOUR_AS_JSON]`. A word of a
prompt is a token. `GET /timings` gives what it really did since that was last asked.
"""

import heapq
import itertools
import json
import re
import select
import selectors
import socket
import struct
import sys
import threading
import time
from collections import deque
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

_SO_TIMESTAMPNS = 35
_STREAM_HEAD = (
    b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n"
    b"Connection: close\r\n\r\n"
)


@dataclass
class Behaviour:
    ttft_ms: float = 20.0  # from the moment that a request gets a slot
    tpot_ms: float = 2.0
    slots: int = 100_000  # requests served at once; the others wait their turn
    slowdown: float = 0.0  # the share that each other request in a slot adds to `tpot_ms`
    template_tokens: int = 7
    tokens_per_word: int = 1
    tokens_per_chunk: int = 1
    most_tokens: int = 1_000_000  # after which an answer stops by itself
    usage: bool = True
    done: bool = True
    holds_open: bool = False  # after its answer
    refuses: tuple = ()  # names of fields
    api_key: str = ""
    model: str = ""  # if given, the only one that it knows
    # What it does to requests, in turn and over and over: "" answers; "status", "error", "drop",
    # "stall" and "silence" do not. The last says nothing at all, and the three before stop halfway.
    faults: tuple = ("",)


@dataclass
class Call:
    connection: socket.socket
    received: bytes = b""
    body: dict = field(default_factory=dict)
    arrived_at: float = 0.0
    fault: str = ""


class ModelServer:
    def __init__(self, behaviour, port=0, tls=None):
        self.behaviour, self._tls = behaviour, tls
        self.bodies, self.paths, self.timings = [], [], []
        self.most_at_once = 0
        self._listener = socket.create_server(("127.0.0.1", port), backlog=4096)
        self._listener.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMPNS, 1)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._listener.getsockname()[1]}"
        self._selector = selectors.EpollSelector()
        self._selector.register(self._listener, selectors.EVENT_READ)
        self._timers, self._order = [], itertools.count()
        self._waiting, self._serving, self._held = deque(), 0, []
        self._stopping = False

    @property
    def prompts(self):
        return [_prompt_of(body) for body in self.bodies]

    def serve(self):
        while not self._stopping:
            wait_s = self._timers[0][0] - time.monotonic() if self._timers else None
            if wait_s is None or wait_s > 0:  # epoll's own timeout is in whole milliseconds
                select.select([self._selector], [], [], wait_s)
            for key, _ in self._selector.select(0):
                self._read(key.data) if key.data else self._accept()
            now = time.monotonic()
            while self._timers and self._timers[0][0] <= now:
                self._step(*heapq.heappop(self._timers)[2:])
        calls = [*self._held, *self._waiting, *(timer[2] for timer in self._timers)]
        for call in calls:
            call.connection.close()
        for key in self._selector.get_map().values():
            key.fileobj.close()
        self._selector.close()

    def stop(self):
        address, self._stopping = self._listener.getsockname(), True
        with suppress(OSError):
            socket.create_connection(address).close()

    def _accept(self):
        connection, _ = self._listener.accept()
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(OSError):
            if self._tls:
                connection = self._tls.wrap_socket(connection, server_side=True)
            self._selector.register(connection, selectors.EVENT_READ, Call(connection))

    def _read(self, call):
        try:
            call.arrived_at = time.monotonic() - (0 if self._tls else _waited_s(call.connection))
            data = call.connection.recv(2**16)
        except OSError:
            data = b""
        call.received += data
        head, ended, body = call.received.partition(b"\r\n\r\n")
        length = re.search(rb"(?i)content-length: *(\d+)", head)
        if data and not (ended and len(body) >= int(length[1] if length else 0)):
            return
        self._selector.unregister(call.connection)
        if data:
            self._route(call, head.decode(), body)
        else:
            call.connection.close()

    def _route(self, call, head, body):
        path, behaviour = head.split()[1], self.behaviour
        self.paths.append(path)
        if behaviour.api_key and f"Bearer {behaviour.api_key}\r\n" not in f"{head}\r\n":
            given = re.findall(r"Bearer (\S+)", head)
            _reply(call, 401, {"error": {"message": f"Wrong key: {given}"}})
        elif path == "/health":
            _reply(call, 200, {})
        elif path == "/v1/models":
            _reply(call, 200, {"data": [{"id": behaviour.model or "stand-in"}]})
        elif path == "/timings":
            _reply(call, 200, self.timings)
            self.bodies, self.paths, self.timings = [], [], []
        elif path.partition("?")[0].endswith("/v1/chat/completions"):
            call.body = json.loads(body)
            self._admit(call)
        else:
            _reply(call, 404, {"detail": "Not Found"})

    def _admit(self, call):
        behaviour = self.behaviour
        call.fault = behaviour.faults[len(self.bodies) % len(behaviour.faults)]
        self.bodies.append(call.body)
        if behaviour.model not in ("", call.body["model"]):
            _reply(call, 404, {"error": {"message": f"No model {call.body['model']}"}})
        elif "max_tokens" in call.body and "max_tokens" in behaviour.refuses:
            _reply(call, 400, {"error": {"message": "Use max_completion_tokens"}})
        elif any(name in call.body for name in behaviour.refuses):
            _reply(call, 422, {"detail": "Unexpected fields in the request"})
        elif call.fault == "status":
            _reply(call, 503, {"error": {"message": "Overloaded"}})
        elif call.fault == "silence":
            self._held.append(call)
        else:
            self._waiting.append(call)
            self.most_at_once = max(self.most_at_once, self._serving + len(self._waiting))
            self._fill_slots(time.monotonic())

    def _fill_slots(self, now):
        while self._waiting and self._serving < self.behaviour.slots:
            self._serving += 1
            call = self._waiting.popleft()
            heapq.heappush(self._timers, (now, next(self._order), call, self._answer(call, now)))

    def _step(self, call, steps):
        try:
            heapq.heappush(self._timers, (next(steps), next(self._order), call, steps))
        except (StopIteration, OSError):
            if call.fault == "stall" or self.behaviour.holds_open:
                self._held.append(call)
            else:
                call.connection.close()
            self._serving -= 1
            self._fill_slots(time.monotonic())

    def _answer(self, call, due):
        """Yields each moment at which it has more to send."""
        behaviour, send = self.behaviour, call.connection.sendall
        asked = call.body.get("max_tokens") or call.body["max_completion_tokens"]
        tokens, each = min(asked, behaviour.most_tokens), behaviour.tokens_per_chunk
        chunks, text = -(-tokens // each), _chunk({"content": " word" * each})
        send(_STREAM_HEAD + _chunk({"role": "assistant", "content": ""}))
        due += behaviour.ttft_ms / 1000
        sent_at = []
        for _ in range(max(chunks // 2, 1) if call.fault else chunks):
            yield due
            sent_at.append(time.monotonic())
            send(text)
            due += each * behaviour.tpot_ms / 1000 * (1 + behaviour.slowdown * (self._serving - 1))
        if call.fault == "error":
            send(
                _event({"error": {"message": "The engine died"}}) + _event("[DONE]") + _framed(b"")
            )
        elif not call.fault:
            self.timings.append(_timings(call.arrived_at, sent_at, tokens))
            send(self._ending(call, tokens, "length" if tokens == asked else "stop"))

    def _ending(self, call, tokens, finish):
        behaviour, words = self.behaviour, len(_prompt_of(call.body).split())
        prompt = behaviour.template_tokens + behaviour.tokens_per_word * words
        usage = {"prompt_tokens": prompt, "completion_tokens": tokens}
        ending = _chunk({}, finish)
        if behaviour.usage and "stream_options" in call.body:
            ending += _event({"choices": [], "usage": {**usage, "total_tokens": prompt + tokens}})
        if behaviour.done:
            ending += _event("[DONE]")
        return ending if behaviour.holds_open else ending + _framed(b"")


def _waited_s(connection):
    """Since its unread bytes arrived. That wait is the server's, and belongs in its record."""
    _, stamps, _, _ = connection.recvmsg(1, 64, socket.MSG_PEEK)
    if not stamps:
        return 0
    seconds, nanoseconds = struct.unpack("ll", stamps[0][2])
    return time.time() - seconds - nanoseconds / 1e9


def _prompt_of(body):
    content = body["messages"][-1]["content"]
    return content if isinstance(content, str) else " ".join(part["text"] for part in content)


def _timings(arrived_at, sent_at, tokens):
    return {
        "arrived_at": arrived_at,
        "ended_at": sent_at[-1],
        "ttft_ms": 1000 * (sent_at[0] - arrived_at),
        "tpot_ms": 1000 * (sent_at[-1] - sent_at[0]) / max(tokens - 1, 1),
        "e2e_ms": 1000 * (sent_at[-1] - arrived_at),
    }


def _framed(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


def _event(data):
    return _framed(f"data: {data if isinstance(data, str) else json.dumps(data)}\n\n".encode())


def _chunk(delta, finish=None):
    """As long as a real server's."""
    choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish}
    about = {"id": f"chatcmpl-{'0' * 32}", "object": "chat.completion.chunk", "created": 1800000000}
    return _event({**about, "model": "stand-in", "choices": [choice]})


def _reply(call, status, content):
    body = json.dumps(content).encode()
    head = f"HTTP/1.1 {status} -\r\nContent-Type: application/json\r\nConnection: close\r\n"
    with call.connection, suppress(OSError):
        call.connection.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)


@contextmanager
def running(tls=None, **behaviour):
    """In a thread of this process. A test may change `server.behaviour` between loads."""
    server = ModelServer(Behaviour(**behaviour), tls=tls)
    thread = threading.Thread(target=server.serve, daemon=True)
    thread.start()
    try:
        yield server
    finally:
        server.stop()
        thread.join()


if __name__ == "__main__":
    ModelServer(Behaviour(**json.loads("".join(sys.argv[2:]) or "{}")), int(sys.argv[1])).serve()
