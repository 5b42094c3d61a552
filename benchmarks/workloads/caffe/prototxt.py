"""Protocol buffers' text format, read without a schema.

The protobuf library needs Caffe's own schema, which differs between its forks.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

_MAX_DEPTH = 12
# A list repeats its field's name when it is written out, so both must be bounded.
_MAX_VALUES = 100_000
_CLOSERS = {"{": "}", "<": ">"}
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,63}")
_TOKEN = re.compile(
    r"""(?P<skip>\s+|\#[^\n]*)
    |(?P<text>"(?:[^"\\\n]++|\\.)*+"|'(?:[^'\\\n]++|\\.)*+')
    |(?P<word>[A-Za-z0-9_.+-]+)
    |(?P<mark>[{}<>:,;\[\]])
    |(?P<stray>.)""",
    re.VERBOSE,
)


class BadModel(ValueError):
    def __init__(self, line: int, message: str) -> None:
        super().__init__(f"Line {line}: {message}" if line else message)


class Text(str):
    """A value that stands in quotes. Any other is a number or an enum's name."""


class Field(NamedTuple):
    name: str
    value: "str | Message"
    line: int = 0


@dataclass
class Message:
    fields: list[Field] = field(default_factory=list)
    line: int = 0

    def __contains__(self, name: str) -> bool:
        return any(one.name == name for one in self.fields)

    def __str__(self) -> str:
        return " ".join(map(_written, self.fields))

    def values(self, name: str) -> list[str]:
        found = []
        for one in self._named(name):
            if isinstance(one.value, Message):
                raise BadModel(one.line, f"{name} takes a value, not a block.")
            found.append(one.value)
        return found

    def value(self, name: str, default: str = "") -> str:
        return next(iter(self.values(name)), default)

    def numbers(self, name: str) -> list[int]:
        for one in self._named(name):
            if not re.fullmatch(r"[0-9]{1,10}", str(one.value)):
                raise BadModel(one.line, f"{name} takes a whole number.")
        return [int(value) for value in self.values(name)]

    def number(self, name: str, default: int = 0) -> int:
        return next(iter(self.numbers(name)), default)

    def flag(self, name: str, default: bool) -> bool:
        return self.value(name, str(default)).lower() in ("true", "t", "1")

    def children(self, name: str) -> list["Message"]:
        found = []
        for one in self._named(name):
            if not isinstance(one.value, Message):
                raise BadModel(one.line, f"{name} takes a block in braces.")
            found.append(one.value)
        return found

    def child(self, name: str) -> "Message":
        """An empty one, if there is none."""
        return next(iter(self.children(name)), Message(line=self.line))

    def remove(self, *names: str) -> bool:
        """Returns whether there was any."""
        count = len(self.fields)
        self.fields = [one for one in self.fields if one.name not in names]
        return len(self.fields) < count

    def walk(self) -> Iterator[Field]:
        for one in self.fields:
            yield one
            if isinstance(one.value, Message):
                yield from one.value.walk()

    def _named(self, name: str) -> list[Field]:
        return [one for one in self.fields if one.name == name]


def parse(text: str, most_values: int | None = _MAX_VALUES) -> Message:
    return _Parser(text, most_values).message(closer="", opened_at=0, depth=0)


def _written(one: Field) -> str:
    if isinstance(one.value, Message):
        return f"{one.name} {{ {one.value} }}"
    return (
        f'{one.name}: "{one.value}"' if isinstance(one.value, Text) else f"{one.name}: {one.value}"
    )


class _Token(NamedTuple):
    kind: str
    text: str
    line: int


def _tokens(text: str) -> Iterator[_Token]:
    line = 1
    for found in _TOKEN.finditer(text):
        if found.lastgroup == "skip":
            line += found[0].count("\n")
        elif found.lastgroup != "stray":
            yield _Token(str(found.lastgroup), found[0], line)
        elif found[0] in "\"'":
            raise BadModel(line, "A quotation is not closed.")
        else:
            hint = " Use straight quotes." if found[0] in "“”„‘’" else ""
            raise BadModel(line, f"{found[0]!r} has no meaning in a prototxt.{hint}")
    while True:
        yield _Token("end", "", line)


class _Parser:
    def __init__(self, text: str, most_values: int | None) -> None:
        self._most_values = most_values
        self._tokens = _tokens(text)
        self._next = next(self._tokens)
        self._count = 0

    def message(self, closer: str, opened_at: int, depth: int) -> Message:
        if depth > _MAX_DEPTH:
            raise BadModel(opened_at, "Blocks are nested deeper than in any Caffe model.")
        made = Message(line=opened_at)
        while not self._skip(closer):
            name = self._take()
            if name.kind == "end":
                raise BadModel(opened_at, f'This block has no closing "{closer}".')
            if not _NAME.fullmatch(name.text):
                raise BadModel(name.line, f"Expected a field's name, not {name.text[:40]}")
            if not self._skip(":") and self._next.text not in _CLOSERS:
                raise BadModel(name.line, f'Expected ":" or "{{" after {name.text[:40]}.')
            made.fields += [Field(name.text, one, name.line) for one in self._values(name, depth)]
            self._skip(",", ";")
        return made

    def _values(self, name: _Token, depth: int) -> list[str | Message]:
        if not self._skip("["):
            return [self._value(name, depth)]
        found = []
        while not self._skip("]"):
            found.append(self._value(name, depth))
            self._skip(",")
        return found

    def _value(self, name: _Token, depth: int) -> str | Message:
        token = self._take()
        self._count += 1
        if self._most_values and self._count > self._most_values:
            raise BadModel(token.line, f"A model may have {self._most_values:,} values.")
        if token.text in _CLOSERS:
            return self.message(_CLOSERS[token.text], token.line, depth + 1)
        if token.kind not in ("text", "word"):
            raise BadModel(name.line, f"{name.text[:40]} has no value.")
        return Text(token.text[1:-1]) if token.kind == "text" else token.text

    def _take(self) -> _Token:
        taken, self._next = self._next, next(self._tokens)
        return taken

    def _skip(self, *texts: str) -> bool:
        return self._next.text in texts and bool(self._take())
