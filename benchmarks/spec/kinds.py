"""The kinds of value that request fields have: how each is read, and how it is written back."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial

from pydantic import JsonValue

from benchmarks.spec import values
from benchmarks.spec.named_cards import read_gpu_model


def _as_it_is(value: object) -> JsonValue:
    return value if isinstance(value, str | int | float) and value != "" else None


@dataclass(frozen=True)
class Kind:
    read: Callable[[object], object]  # one value as people write it; raises ValueError
    write: Callable[[object], JsonValue] = _as_it_is  # so that `read` gives the value again
    words: tuple[str, ...] = ()  # what a shell completes
    is_menu: bool = False  # it has no values but `words`
    groups: Mapping[object, tuple[str, ...]] = field(default_factory=dict)  # words for several
    numbers: str = ""  # "whole" or "decimal" where a list's comma could be part of a number
    form: str = "text"  # what it takes beside `words`, as the manual's table of fields says it


def text(*words: str) -> Kind:
    return Kind(values.text, words=words)


def choice(what: str, names: Collection[str], **groups: tuple[str, ...]) -> Kind:
    """`what` names the field in messages. Each of `groups` is a word for several names."""
    words = (*names, *groups)
    read = partial(values.one_of, what, names=words)
    return Kind(read, words=words, is_menu=True, groups=dict(groups.items()))


def version(prefix: str) -> Kind:
    return Kind(partial(values.version, prefix=prefix), numbers="decimal", form="a version")


def whole_number(
    lowest: int, highest: int, words: Mapping[str, int | None], unit: str = ""
) -> Kind:
    """`words` may stand in place of a number, each with what it means.

    A meaning is written back as its first word. A blank word leaves the field out.
    """
    first_words = {meaning: word or None for word, meaning in reversed(list(words.items()))}
    offered = tuple(word for word in words if word and first_words[words[word]] in (word, None))

    def read(value: object) -> int | None:
        if type(value) is int and lowest <= value <= highest and str(value) not in words:
            return value
        written = re.sub(rf"(?i) ?{unit}$", "", values.text(value))
        if written and written.lower() in words:
            return words[written.lower()]
        return values.count(written, lowest, highest, offered)

    def write(value: object) -> JsonValue:
        number = value if isinstance(value, int) else None
        return first_words.get(number, number)

    return Kind(read, write, offered, numbers="whole", form=f"{lowest:,} to {highest:,}")


def _seconds(length: object) -> str | None:
    return f"{length.total_seconds():.14g}s" if isinstance(length, timedelta) else None


def _mebibytes(size: object) -> str | None:
    return f"{size / 2**20:.17g}M" if isinstance(size, int) else None


def _sizes(shape: object) -> str | None:
    return "x".join(map(str, shape)) if isinstance(shape, tuple) and shape else None


FLAG = Kind(values.boolean, words=("true", "false"), is_menu=True)
SWITCH = Kind(
    partial(values.boolean, expected="on or off"),
    lambda on: "on" if on else "off",
    words=("on", "off"),
    is_menu=True,
)
GPU_MODEL = Kind(read_gpu_model, words=("any", "all", "each", "cpu"))
LOWER_CASE = Kind(lambda value: values.text(value).lower())
DURATION = Kind(values.duration, _seconds, form="a duration")
MEMORY = Kind(values.memory_bytes, _mebibytes, form="a size")
SHAPE = Kind(values.shape, _sizes, form="a shape")
MOMENT = Kind(values.moment, form="a day and a time")
MONEY = Kind(values.money, form="an amount")
MODEL_TEXT = Kind(values.model_text)
