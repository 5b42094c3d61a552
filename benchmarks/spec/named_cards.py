"""A `gpu_model` that names the exact cards of a run, as in GPU-1a…+GPU-2b…."""

from benchmarks.spec import values
from benchmarks.spec.problems import quoted

BETWEEN = "+"
MOST_NAMED = 64


def cards_named(gpu_model: str) -> list[str]:
    """In their order. Empty unless it names several."""
    return gpu_model.split(BETWEEN) if BETWEEN in gpu_model else []


def read_gpu_model(value: object) -> str:
    """Each card's id has the limit of a text to itself, because eight of them are longer."""
    if not (isinstance(value, str) and BETWEEN in value):
        return values.text(value)
    if value.count(BETWEEN) >= MOST_NAMED:
        raise ValueError(f"Name at most {MOST_NAMED} cards.")
    blank = f'Put a card\'s UUID on each side of "{BETWEEN}".'
    cards = [values.required_text(card, blank) for card in cards_named(value)]
    folded = [card.lower() for card in cards]
    if twice := next((card for card in cards if folded.count(card.lower()) > 1), None):
        raise ValueError(f"It names the card {quoted(twice)} twice.")
    return BETWEEN.join(cards)
