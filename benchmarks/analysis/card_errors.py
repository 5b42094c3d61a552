"""What the health of a trial's cards means for its figures."""

from collections.abc import Iterator, Mapping

from benchmarks.analysis.verdicts import Doubt, DoubtReason
from benchmarks.hardware.health import TrialHealth


def doubts(health: Mapping[str, TrialHealth], names: Mapping[str, str]) -> Iterator[Doubt]:
    """One for each card that had an incident. Both mappings are by the card's id."""
    for card, seen in health.items():
        if incidents := ", ".join(seen.incidents):
            text = f"During the trial the card reported {incidents}."
            if len(health) > 1:
                text = f"{names.get(card, card)}: {text}"
            yield Doubt(DoubtReason.CARD_ERRORS, text, device=card if len(health) > 1 else None)


def remarks(health: Mapping[str, TrialHealth], names: Mapping[str, str]) -> Iterator[str]:
    """A lasting fault is no doubt: the figures are true of the card as it is."""
    for card, seen in health.items():
        if faults := seen.faults:
            yield f"{names.get(card, card)}: {'; '.join(faults)}."
