"""Money, in the lab's own currency. A second on a cheap card costs a few millionths."""

from decimal import ROUND_DOWN, Decimal

from django.core.validators import MinValueValidator
from django.db import models

DIGITS, PLACES = 18, 6
SMALLEST = Decimal(10) ** -PLACES
LARGEST = 10.0 ** (DIGITS - PLACES) - 1


def at_most(money: float) -> Decimal:
    """Rounds a sum down to a stored amount, except where a float has only just missed it."""
    return Decimal(f"{money:.9f}").quantize(SMALLEST, ROUND_DOWN)


def price_field() -> "models.DecimalField[Decimal | int, Decimal]":
    """A pool's price is copied to its slots, so the two must hold the same values."""
    return models.DecimalField(
        "price an hour",
        max_digits=10,
        decimal_places=4,
        default=0,
        validators=[MinValueValidator(0)],
    )
