"""Reads a streamed chat completion as its bytes come: HTTP, server-sent events, then tokens."""

from __future__ import annotations

import json
import re
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING or __package__:
    from benchmarks.workloads.scripts import load_terms
else:
    import load_terms

_END_OF_HEAD = re.compile(rb"\r?\n\r?\n")
_STATUS_LINE = re.compile(rb"HTTP/1\.[01] (\d{3})")
_LONGEST_HEAD = 65_536
_LONGEST_EVENT = 4 * 2**20
_KEPT_BYTES = 4096  # of a body that is no stream
_TEXT_FIELDS = ("reasoning_content", "reasoning", "refusal", "tool_calls")  # beside content
_FAILED_FINISHES = ("abort", "error")
_decode_json = json.JSONDecoder().raw_decode


class BadAnswer(Exception):
    """Its text says what the server sent."""


class HttpResponse:
    """Takes the framing off a response's body."""

    def __init__(self) -> None:
        self.status = 0
        self.ended = False
        self._held = b""
        self._chunked = False
        self._left: int | None = None  # of the body or of its chunk; None until the server closes

    def body_in(self, data: bytes) -> bytes:
        if self._held:
            data, self._held = self._held + data, b""
        if not self.status:
            data = self._after_head(data)
        if self._chunked:
            return self._unchunked(data)
        if self._left is not None:
            self._left -= len(data)
            self.ended = self._left <= 0
        return data

    def _after_head(self, data: bytes) -> bytes:
        end = _END_OF_HEAD.search(data)
        if not end and len(data) < _LONGEST_HEAD and b"HTTP/".startswith(data[:5]):
            self._held = data
            return b""
        status = _STATUS_LINE.match(data)
        if not (end and status):
            raise BadAnswer(f"The answer is not HTTP: {_quoted(data)}")
        if status[1].startswith(b"1"):  # the real head follows
            return self._after_head(data[end.end() :])
        head = data[: end.start()].lower()
        self.status = int(status[1])
        self._chunked = bool(re.search(rb"\ntransfer-encoding:.*chunked", head))
        if not self._chunked and (length := re.search(rb"\ncontent-length:\s*(\d{1,18})", head)):
            self._left = int(length[1])
        return data[end.end() :]

    def _unchunked(self, data: bytes) -> bytes:
        pieces, at, left = [], 0, self._left or 0
        while at < len(data):
            if not left:
                # The search starts past the line end that closes the chunk before.
                line_end = data.find(b"\n", at + 2)
                if line_end < 0 and len(data) - at < _LONGEST_HEAD:
                    self._held = data[at:]
                    break
                left, at = _chunk_size(data[at:line_end]), line_end + 1
                if not left:
                    self.ended = True
                    break
            piece = data[at : at + left]
            pieces.append(piece)
            at, left = at + len(piece), left - len(piece)
        self._left = left
        return b"".join(pieces)


def _chunk_size(line: bytes) -> int:
    size = line.partition(b";")[0].strip()
    if size.strip(b"0123456789abcdefABCDEF") or not size:
        raise BadAnswer(f"The answer's HTTP chunks are broken at: {_quoted(line)}")
    return int(size, 16)


class Answer:
    """Times are those given to `feed`."""

    def __init__(self, asked_tokens: int) -> None:
        self.http = HttpResponse()
        self.chunks = 0  # that held text
        self.first_at = self.last_at = 0.0  # of those chunks
        self.gaps_us: list[int] = []
        self.finished_at = 0.0  # when the server said that no token follows
        self.done = False  # whether it has said that nothing at all follows
        self.output_tokens: int | None = None
        self.prompt_tokens: int | None = None
        self.cached_tokens: int | None = None
        self._asked_tokens = asked_tokens
        self._line = b""  # as far as it has come
        self._event = b""  # the data lines of one that has several
        self._other = b""  # what was no event
        self._is_error = False  # whether the event under way was announced as one

    def feed(self, data: bytes, at: float) -> None:
        """Raises BadAnswer."""
        body = self.http.body_in(data)
        if self.http.status != 200:
            self._other = (self._other + body)[:_KEPT_BYTES]
            return
        *lines, self._line = (self._line + body).split(b"\n")
        for line in lines:
            if line or self._event:
                self._read_line(line, at)
        if len(self._line) + len(self._event) > _LONGEST_EVENT:
            raise BadAnswer(f"An event is longer than {_LONGEST_EVENT:,} bytes.")

    def close(self, at: float) -> load_terms.Failure | None:
        """Says what is wrong with the answer, if nothing more comes. Raises BadAnswer."""
        if self._line:
            self._read_line(self._line, at)
        causes, status = load_terms.Cause, self.http.status
        if status not in (0, 200):
            text = f"HTTP {status}: {_message_in(self._other) or 'no reason given'}"
            return load_terms.Failure(causes.STATUS, text, status)
        if self._other and not self.chunks:
            raise BadAnswer(f"The answer is no stream of events: {_message_in(self._other)}")
        if not (self.finished_at or self.chunks >= self._asked_tokens):
            text = f"The answer ended without a finish, after {self.chunks} chunks of text."
            return load_terms.Failure(causes.DROPPED, text)
        if not self.chunks:
            return load_terms.Failure(causes.EMPTY, "The answer had no text.")
        return None

    @property
    def last_token_at(self) -> float:
        """Tokens such as the end of text have no text, and came by the finish at the latest."""
        if (self.output_tokens or 0) > self.chunks:
            return max(self.last_at, self.finished_at)
        return self.last_at

    def _read_line(self, line: bytes, at: float) -> None:
        if line.startswith(b"data:"):
            self._read_data(self._event + line[5:].strip(), at)
        elif not line.strip():
            if self._event:
                raise BadAnswer(f"An event is not JSON: {_quoted(self._event)}")
        elif line.startswith(b"error:"):  # as older versions of llama.cpp report one
            raise BadAnswer(_message_in(line[6:]))
        elif line.split() == [b"event:", b"error"]:
            self._is_error = True
        elif not line.startswith((b":", b"event:", b"id:", b"retry:")):
            self._other = (self._other + line)[:_KEPT_BYTES]

    def _read_data(self, data: bytes, at: float) -> None:
        if self._is_error:
            raise BadAnswer(_message_in(data))
        if data == b"[DONE]":
            self.done, self.finished_at = True, self.finished_at or at
            return
        try:
            chunk, _ = _decode_json(data.decode(errors="replace"))
        except (ValueError, RecursionError):
            self._event = data  # its next line may complete it
            return
        self._event = b""
        try:
            if chunk.get("error") or chunk.get("object") == "error":
                raise BadAnswer(_message_in(data))
            self._read_chunk(chunk, at)
        except (AttributeError, LookupError, TypeError):
            raise BadAnswer(f"An event is no chat completion: {_quoted(data)}") from None

    def _read_chunk(self, chunk: Any, at: float) -> None:
        choices = chunk.get("choices")
        if choices:
            delta = choices[0].get("delta")
            if delta and (delta.get("content") or any(map(delta.get, _TEXT_FIELDS))):
                self._count_text(at)
            if finish := choices[0].get("finish_reason"):
                if finish in _FAILED_FINISHES:
                    raise BadAnswer(f'The answer finished with "{finish}".')
                self.finished_at = at
        if usage := chunk.get("usage"):
            self.output_tokens = _count(usage.get("completion_tokens"))
            self.prompt_tokens = _count(usage.get("prompt_tokens"))
            details = usage.get("prompt_tokens_details") or {}
            self.cached_tokens = _count(details.get("cached_tokens"))
            if self.chunks and not choices:
                self.finished_at = self.finished_at or at

    def _count_text(self, at: float) -> None:
        if self.chunks:
            self.gaps_us.append(round((at - self.last_at) * 1e6))
        else:
            self.first_at = at
        self.chunks += 1
        self.last_at = at
        if self.chunks > 4 * self._asked_tokens + 1000:
            raise BadAnswer(f"The answer goes on far past the {self._asked_tokens} tokens asked.")


def _count(value: object) -> int | None:
    """Some servers fill in zeros where they do not count."""
    return value if isinstance(value, int) and 0 < value < 2**32 else None


def _message_in(body: bytes) -> str:
    try:
        found = json.loads(body)
    except (ValueError, RecursionError):
        return _quoted(body)
    for key in ("error", "detail", "message"):
        if isinstance(found, dict):
            found = found.get(key, found)
    return _quoted(found.encode(errors="replace") if isinstance(found, str) else body)


def _quoted(data: bytes) -> str:
    """A server's words, on one line and safe for a terminal."""
    text = " ".join(data[:_KEPT_BYTES].decode(errors="replace").split())
    return "".join(filter(str.isprintable, text))
