"""Sends a load's requests when they are due and reads their answers, all in one thread."""

from __future__ import annotations

import errno
import math
import random
import selectors
import time
from collections import Counter, deque
from itertools import accumulate
from typing import TYPE_CHECKING, Callable, Iterator

if TYPE_CHECKING or __package__:
    from benchmarks.workloads.scripts import load_connection, load_exchange, load_terms
else:
    import load_connection
    import load_exchange
    import load_terms

OnInFlight = Callable[[int], object]

_BEAT_SECONDS = 0.05
_BEATS_A_REPORT = 5
_STARTS_A_TURN = 16  # so that a burst of them does not keep answers waiting
_SELECT_STEP_SECONDS = 0.001  # epoll rounds a timeout up to this
_NAP_SECONDS = 0.0002
_STALLS_OF_A_DEAD_SERVER = 3
_SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.EADDRNOTAVAIL, errno.ENOBUFS)


def arrivals_s(requests: int, rate: float, seed: int) -> list[float]:
    """Poisson arrivals, stretched so that their mean rate is exactly the one asked for."""
    chance = random.Random(f"arrivals {seed}")
    times = [0.0, *accumulate(chance.expovariate(1) for _ in range(requests - 1))]
    stretch = (requests - 1) / rate / (times[-1] or 1)
    return [moment * stretch for moment in times]


class Driver:
    """Drives one load. With `give_up_at`, it sends no more once that percentile cannot hold."""

    def __init__(
        self,
        endpoint: load_connection.Endpoint,
        load: load_terms.Load,
        messages: Iterator[bytes],
        usual_connect_s: float = 0.0,
        on_in_flight: OnInFlight | None = None,
        give_up_at: int | None = None,
    ) -> None:
        self._endpoint, self._load, self._messages = endpoint, load, messages
        self._usual_connect_s, self._on_in_flight = usual_connect_s, on_in_flight
        self._allowed_misses = math.inf
        if give_up_at:
            self._allowed_misses = load.requests - load_terms.rank_of(give_up_at, load.requests)
        self._misses: Counter[str] = Counter()  # by target, of the requests that have ended
        self._recording = load_terms.Recording()
        self._selector = selectors.DefaultSelector()
        self._in_flight: set[load_exchange.Exchange] = set()
        self._unsent = load.requests
        self._message = next(messages)  # made ahead, so that making it delays nothing
        self._is_short = False  # of files or ports, until a request ends
        self._beats = self._stalls = 0
        self._stalled_at = self._any_token_at = 0.0
        # At a concurrency, each request that ends adds the next one's time.
        offsets_s = [0.0] * min(load.concurrency or 0, load.requests)
        if load.rate:
            offsets_s = arrivals_s(load.requests, load.rate, load.seed)
        self._due_s = deque(offsets_s)
        self._began_at = time.monotonic()
        self._beat_at = self._began_at + _BEAT_SECONDS

    def run(self) -> load_terms.Recording:
        cpu_before_s = time.thread_time()
        try:
            self._start_due()
            self._report()
            while self._unsent or self._in_flight:
                self._serve(self._wait())
                if time.monotonic() >= self._beat_at:
                    self._beat()
                self._start_due()
        finally:
            for exchange in self._in_flight:
                exchange.connection.socket.close()
            self._selector.close()
        elapsed_s = time.monotonic() - self._began_at
        self._recording.busy_share = (time.thread_time() - cpu_before_s) / elapsed_s
        self._report()
        return self._recording

    def _next_due_at(self) -> float:
        if self._unsent and self._due_s and not self._is_short:
            return self._began_at + self._due_s[0]
        return math.inf

    def _wait(self) -> list[tuple[selectors.SelectorKey, int]]:
        now = time.monotonic()
        until_due_s = self._next_due_at() - now
        ready = self._selector.select(min(until_due_s - _SELECT_STEP_SECONDS, self._beat_at - now))
        if not ready and 0 < until_due_s <= _SELECT_STEP_SECONDS:
            time.sleep(min(until_due_s, _NAP_SECONDS))
        return ready

    def _serve(self, ready: list[tuple[selectors.SelectorKey, int]]) -> None:
        for key, events in ready:
            exchange: load_exchange.Exchange = key.data
            if events & selectors.EVENT_READ:
                exchange.receive()
            if exchange.connection.unsent and not exchange.ended_at:
                self._send(exchange)
            if exchange.ended_at:
                self._finish(exchange)

    def _start_due(self) -> None:
        for _ in range(_STARTS_A_TURN):
            due_at, now = self._next_due_at(), time.monotonic()
            if due_at > now:
                return
            try:
                self._start(due_at, now)
            except OSError as error:
                if error.errno in _SHORTAGES:
                    self._recording.shortage = error.strerror or str(error)
                    if self._in_flight:
                        self._is_short = True
                        return
                cause = load_terms.Cause.UNREACHABLE
                self._record_failure(load_terms.Failure(cause, error.strerror or str(error)))
            self._due_s.popleft()
            self._unsent -= 1
            if self._unsent:
                self._message = next(self._messages)

    def _start(self, due_at: float, now: float) -> None:
        connection = load_connection.connect(self._endpoint, self._message)
        exchange = load_exchange.Exchange(
            connection, self._load, due_at, now, self._usual_connect_s
        )
        self._in_flight.add(exchange)
        self._selector.register(connection.socket, selectors.EVENT_READ, exchange)
        self._send(exchange)
        if exchange.ended_at:
            self._finish(exchange)

    def _send(self, exchange: load_exchange.Exchange) -> None:
        exchange.send()
        if exchange.writing != bool(exchange.connection.unsent):
            exchange.writing = not exchange.writing
            events = selectors.EVENT_READ | (selectors.EVENT_WRITE if exchange.writing else 0)
            self._selector.modify(exchange.connection.socket, events, exchange)

    def _finish(self, exchange: load_exchange.Exchange) -> None:
        self._selector.unregister(exchange.connection.socket)
        exchange.connection.socket.close()
        self._in_flight.remove(exchange)
        self._is_short = False
        self._any_token_at = max(self._any_token_at, exchange.answer.last_at)
        request = exchange.figures(self._began_at)
        if not request.failure:
            self._recording.gaps_us.update(exchange.answer.gaps_us)
        elif request.failure.cause is load_terms.Cause.STALLED:
            self._count_stall(exchange.ended_at)
        self._record(request, exchange.ended_at - self._began_at)

    def _record(self, request: load_terms.Request, closed_s: float) -> None:
        self._recording.requests.append(request)
        self._misses.update(request.misses(self._load.targets))
        if self._load.concurrency:
            self._due_s.append(closed_s)

    def _record_failure(self, failure: load_terms.Failure) -> None:
        now_s = time.monotonic() - self._began_at
        self._record(load_terms.Request(now_s, now_s, failure=failure), now_s)

    def _count_stall(self, now: float) -> None:
        """Counts rounds of stalls with no token between them."""
        if self._any_token_at > self._stalled_at:
            self._stalls = 0
        if now - self._stalled_at >= self._load.stall_s:
            self._stalls, self._stalled_at = self._stalls + 1, now

    def _beat(self) -> None:
        now = time.monotonic()
        while self._beat_at <= now:  # a long pause weighs as all the beats that it swallowed
            self._recording.lags_ms.append(1000 * (now - self._beat_at))
            self._beat_at += _BEAT_SECONDS
        self._serve(self._selector.select(0))  # or a pause of its own would pass for a stall
        latest = (exchange.answer.last_at for exchange in self._in_flight)
        self._any_token_at = max([self._any_token_at, *latest])
        for exchange in list(self._in_flight):
            exchange.end_if_silent(now, self._any_token_at)
            if exchange.ended_at:
                self._finish(exchange)
        self._stop_if_hopeless(now)
        self._beats += 1
        if self._beats % _BEATS_A_REPORT == 0:
            self._report()

    def _stop_if_hopeless(self, now: float) -> None:
        """Requests in flight are left to end, so that the next load finds the server idle."""
        if self._unsent and self._allowed_misses < math.inf:
            overdue = Counter(name for one in self._in_flight for name in one.overdue(now))
            if max((self._misses + overdue).values(), default=0) > self._allowed_misses:
                self._unsent, self._recording.gave_up = 0, True
        if self._stalls >= _STALLS_OF_A_DEAD_SERVER:
            failure = load_terms.Failure(load_terms.Cause.NOT_SENT, "The server had fallen silent.")
            for _ in range(self._unsent):
                self._record_failure(failure)
            self._unsent = 0

    def _report(self) -> None:
        if self._on_in_flight:
            self._on_in_flight(len(self._in_flight))
