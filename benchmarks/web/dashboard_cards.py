"""The dashboard's tables of cards. A large fleet is shown a page of cards at a time."""

import math
from dataclasses import dataclass

from django.core.paginator import Page, Paginator

from benchmarks.answers.dashboard import CardUse, Dashboard, UserCardUse, UserUsage, Utilisation
from benchmarks.models import Device
from benchmarks.reports.usage.ledger import every_device

_CARDS_A_PAGE = 40
_MOST_COLUMNS = 10


@dataclass(frozen=True)
class CardRow:
    device: Device
    use: CardUse | None
    held: Utilisation | None


@dataclass(frozen=True)
class Cell:
    device: Device
    use: UserCardUse | None
    shade: int  # in percent of the most hours in any cell


@dataclass(frozen=True)
class Grid:
    """Users against as many cards as fit side by side."""

    devices: list[Device]
    rows: list[tuple[UserUsage, list[Cell]]]


def card_rows(lab: Dashboard, page: str | None) -> Page[CardRow]:
    """Each device that was used, and each GPU that could have been."""
    used = {one.device_id: one for one in lab.cards}
    held = {one.device_id: one for one in lab.utilisation}
    rows = [
        CardRow(device, used.get(device.pk), held.get(device.pk))
        for device in every_device.instances()
        if device.pk in used or device.pk in held
    ]
    return Paginator(rows, _CARDS_A_PAGE).get_page(page)


def grids(lab: Dashboard, cards: Page[CardRow]) -> list[Grid]:
    devices = [row.device for row in cards if row.use]
    if not devices:
        return []
    width = math.ceil(len(devices) / math.ceil(len(devices) / _MOST_COLUMNS))
    return [_grid(lab, devices[first : first + width]) for first in range(0, len(devices), width)]


def _grid(lab: Dashboard, devices: list[Device]) -> Grid:
    uses = {(one.user_id, one.device_id): one for one in lab.users_by_card}
    most_hours = max(one.hours for one in lab.users_by_card)

    def cell(user: UserUsage, device: Device) -> Cell:
        use = uses.get((user.user_id, device.pk))
        return Cell(device, use, round(100 * use.hours / most_hours) if use and use.hours else 0)

    rows = [(user, [cell(user, device) for device in devices]) for user in lab.users]
    return Grid(devices, [(user, cells) for user, cells in rows if any(one.use for one in cells)])
