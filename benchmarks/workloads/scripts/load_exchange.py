"""One request in flight, from its connection to its figures."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

if TYPE_CHECKING or __package__:
    from benchmarks.workloads.scripts import load_answer, load_connection, load_terms
else:
    import load_answer
    import load_connection
    import load_terms

# How long a server may keep a connection open after its answer, before the generator closes it.
_AFTER_THE_END_SECONDS = 0.1
_AFTER_THE_FINISH_SECONDS = 2.0  # the counts of tokens may still follow
_QUOTED_CHARACTERS = 300


class Exchange:
    """Times are those of `time.monotonic`."""

    def __init__(
        self,
        connection: load_connection.Connection,
        load: load_terms.Load,
        due_at: float,
        began_at: float,
        usual_connect_s: float,
    ) -> None:
        self.connection, self._load = connection, load
        self._due_at, self._began_at, self._usual_connect_s = due_at, began_at, usual_connect_s
        self.answer = load_answer.Answer(load.output_tokens)
        self.writing = False  # whether it is watched for room to send
        self.ended_at = 0.0
        self._failure: load_terms.Failure | None = None

    def send(self) -> None:
        try:
            self.connection.send()
        except OSError as error:
            if self.connection.opened_at is None:
                self._break_off(error)
            self.connection.unsent = b""  # a server that refuses early has still said why

    def receive(self) -> None:
        try:
            data, at = self.connection.receive()
            if data:
                self.answer.feed(data, at)
        except OSError as error:
            self._break_off(error)
        except load_answer.BadAnswer as error:
            self._fail(load_terms.Cause.STREAM, str(error))
        else:
            if data is None or self.answer.http.ended:
                self._end(at)

    def end_if_silent(self, now: float, any_token_at: float) -> None:
        """Before its first token it may be in a queue, so any answer's token is a sign of life."""
        answer, stall_s = self.answer, self._load.stall_s
        if answer.finished_at:
            is_whole = answer.done or answer.output_tokens
            patience_s = _AFTER_THE_END_SECONDS if is_whole else _AFTER_THE_FINISH_SECONDS
            if now - answer.finished_at > patience_s:
                self._end(answer.finished_at)
        elif now - (answer.last_at or max(self._began_at, any_token_at)) > stall_s:
            if answer.http.status in (0, 200):
                text = f"No token came for {stall_s:g} s, after {answer.chunks} chunks of text."
                self._fail(load_terms.Cause.STALLED, text)
            else:
                self._end(now)

    def overdue(self, now: float) -> list[str]:
        """The names of the targets that it can no longer meet."""
        if self.answer.finished_at:
            return []
        targets, start = self._load.targets, self._timed_from()
        so_far_s = {"ttft_ms": (self.answer.first_at or now) - start, "e2e_ms": now - start}
        return [
            name
            for name, seconds in so_far_s.items()
            if (target := getattr(targets, name)) is not None and 1000 * seconds > target
        ]

    def figures(self, load_began_at: float) -> load_terms.Request:
        answer, start = self.answer, self._timed_from()
        tokens = answer.output_tokens or answer.chunks
        writing_ms = 1000 * (answer.last_token_at - answer.first_at)
        return load_terms.Request(
            due_s=self._due_at - load_began_at,
            ended_s=(self.ended_at if self._failure else answer.last_token_at) - load_began_at,
            late_ms=1000 * (self._began_at - self._due_at),
            connect_ms=1000 * self._connect_s(),
            ttft_ms=1000 * (answer.first_at - start) if answer.chunks else None,
            tpot_ms=None if self._failure or tokens < 2 else writing_ms / (tokens - 1),
            e2e_ms=None if self._failure else 1000 * (answer.last_token_at - start),
            chunks=answer.chunks,
            output_tokens=tokens,
            counted_by_server=answer.output_tokens is not None,
            prompt_tokens=answer.prompt_tokens,
            cached_tokens=answer.cached_tokens,
            failure=self._failure,
        )

    def _timed_from(self) -> float:
        """At a rate, a late send counts: the arrival did not wait for the generator.

        Clients keep their connections open, so the time to open one to the idle server is left
        out. Any more than that is a queue at the server's door, and counts.
        """
        start = self._due_at if self._load.rate else self._began_at
        return start + min(self._connect_s(), self._usual_connect_s)

    def _connect_s(self) -> float:
        return (self.connection.opened_at or self._began_at) - self._began_at

    def _end(self, at: float) -> None:
        self.ended_at = at
        try:
            if failure := self.answer.close(at):
                self._fail(failure.cause, failure.text, failure.status)
        except load_answer.BadAnswer as error:
            self._fail(load_terms.Cause.STREAM, str(error))

    def _break_off(self, error: OSError) -> None:
        if self.connection.opened_at is None:
            self._fail(load_terms.Cause.UNREACHABLE, error.strerror or str(error))
        else:
            self._end(time.monotonic())

    def _fail(self, cause: load_terms.Cause, text: str, status: int | None = None) -> None:
        if self._load.api_key:  # a server may quote the key that it refuses
            text = text.replace(self._load.api_key, "[the API key]")
        self._failure = load_terms.Failure(cause, text[:_QUOTED_CHARACTERS], status)
        self.ended_at = time.monotonic()
