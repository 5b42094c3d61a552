"""An option for each request field, made from the table that reads them."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from benchmarks.spec import lists, values
from benchmarks.spec.fields import ARGUMENT, FIELDS, field_named
from portal.client.errors import BadInput

PANEL = "Request fields"
_FIELDS = {name: field for name, field in FIELDS.items() if name != "prototxt"}


def with_field_options(command: Callable[..., None]) -> Callable[..., None]:
    """They take the place of its `**fields`."""
    signature = inspect.signature(command)
    own = [one for one in signature.parameters.values() if one.kind is not one.VAR_KEYWORD]
    command.__signature__ = signature.replace(parameters=[*own, *map(_option, _FIELDS)])  # type: ignore[attr-defined]
    return command


def _option(name: str) -> inspect.Parameter:
    field = _FIELDS[name]
    option = typer.Option(
        _spelt(name),
        help=field.about,
        metavar="BOOL" if field.is_flag else "LIST" if field.swept else "VALUE",
        autocompletion=lambda: list(field.choices),
        rich_help_panel=PANEL,
    )
    kind = list[str] | None
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind, option]
    )


class LenientCommand(TyperCommand):
    """Takes a field's name as a file spells it, and a flag with or without its value."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        return super().parse_args(ctx, list(_regular(args)))


def _regular(words: list[str]) -> Iterator[str]:
    rest = words[::-1]
    while rest:
        word = rest.pop()
        written, equals, value = word.removeprefix("--").partition("=")
        if not (word.startswith("--") and (name := field_named(written))):
            yield word
        elif name.startswith(ARGUMENT):
            value = value if equals or not rest else rest.pop()
            yield from ("--args", f"{name.removeprefix(ARGUMENT)}={value}")
        elif not equals and name in _FIELDS and _FIELDS[name].is_flag:
            yield from (_spelt(name), rest.pop() if rest and _is_truth(rest[-1]) else "true")
        else:
            yield _spelt(name) + equals + value


def parts_of(fields: Mapping[str, list[str] | None], args: list[str]) -> list[tuple[str, Any]]:
    """Of the form that the API takes."""
    parts: list[tuple[str, str]] = []
    for name, given in fields.items():
        if given and len(given) > 1 and not _FIELDS[name].swept:
            raise BadInput(
                f"{_spelt(name)} is given twice, and cannot be swept. Use variants in a file."
            )
        if given:
            text = "; ".join(given)
            parts.append((name, lists.as_typed(text) if _FIELDS[name].numbers == "whole" else text))
    for one in args:
        name, equals, value = one.partition("=")
        if not (name and equals):
            raise BadInput(f"Write --args NAME=VALUE, not {one}.")
        parts.append((ARGUMENT + name, value))
    return [(name, value.encode(errors="replace")) for name, value in parts]


def _spelt(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _is_truth(word: str) -> bool:
    try:
        values.boolean(word)
    except ValueError:
        return False
    return True
