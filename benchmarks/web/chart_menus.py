"""The menus above a chart. A value that is not on offer counts as not given."""

from collections.abc import Mapping
from typing import TypedDict


class Menu(TypedDict):
    name: str
    label: str
    choices: list[tuple[str, str]]
    value: str


class Menus:
    def __init__(self, chosen: Mapping[str, str]) -> None:
        self._chosen = chosen
        self.offered: list[Menu] = []

    def add(self, name: str, label: str, choices: dict[str, str]) -> str:
        value = self._chosen.get(name, "")
        value = value if value in choices else next(iter(choices), "")
        self.offered.append(
            {"name": name, "label": label, "choices": list(choices.items()), "value": value}
        )
        return value
