"""What a card's own counters and links say of it."""

from collections.abc import Iterator

from benchmarks.acceptance.case import Case
from benchmarks.acceptance.evidence import Card, Observation
from benchmarks.acceptance.findings import Finding, Kind, Verdict, runs_of
from benchmarks.hardware import xids
from benchmarks.hardware.data_sheets import data_sheet
from benchmarks.hardware.health import Counter, PcieLink, TrialHealth
from benchmarks.wording import counted_as

_Readings = list[tuple[Observation, TrialHealth]]
_FULL_WIDTH = 16
# Each counter's kind, and the rise that fails a card. Sound cards correct an error now and then.
_FAILING_RISE = {
    Counter.ECC_CORRECTED: (Kind.MEMORY_ERRORS, 10),
    Counter.ECC_UNCORRECTED: (Kind.MEMORY_ERRORS, 1),
    Counter.REMAPPED_ROWS: (Kind.MEMORY_ERRORS, 1),
    Counter.RETIRED_PAGES: (Kind.MEMORY_ERRORS, 1),
    Counter.PCIE_REPLAYS: (Kind.PCIE, 80),
    Counter.NVLINK_ERRORS: (Kind.NVLINK, 10),
}


def findings(case: Case, card: Card) -> Iterator[Finding]:
    if readings := case.health(card):
        yield from _rising_counters(card, readings)
        yield from _memory(card, readings)
        yield from _xid_events(card, readings)
        yield from _nvlinks(case, card, readings)
        yield from pcie_link(case, card)


def _rising_counters(card: Card, readings: _Readings) -> Iterator[Finding]:
    risen = [(seen, health.rose) for seen, health in readings]
    for counter, (kind, failing) in _FAILING_RISE.items():
        rises = [(seen, rose[counter]) for seen, rose in risen if counter in rose]
        if not rises:
            continue
        total, first = sum(rise for _, rise in rises), rises[0][0]
        text = f"{counter.counted(total)} came in {len(rises)} of its {len(readings)} trials"
        verdict = Verdict.INCONCLUSIVE if len(rises) > 1 else Verdict.PASS
        verdict = Verdict.FAIL if total >= failing else verdict
        retests = () if verdict is Verdict.FAIL else (first.task.retest,)
        runs = runs_of(seen for seen, _ in rises)
        yield Finding(card.id, kind, verdict, text, runs, retests=retests)


def _memory(card: Card, readings: _Readings) -> Iterator[Finding]:
    first, (seen, last) = readings[0][1].before, readings[-1]

    def finding(verdict: Verdict, text: str) -> Finding:
        return Finding(card.id, Kind.MEMORY_ERRORS, verdict, text, runs_of([seen]))

    if last.latest.remap_failed:
        yield finding(Verdict.FAIL, "a row of its memory could not be remapped")
    if last.latest.repair_pending:
        yield finding(Verdict.INCONCLUSIVE, "a repair of its memory waits; reset it, and try again")
    if first.ecc_uncorrected:
        errors = Counter.ECC_UNCORRECTED.counted(first.ecc_uncorrected)
        yield finding(Verdict.INCONCLUSIVE, f"it came with {errors} since its driver was loaded")
    for counter in (Counter.REMAPPED_ROWS, Counter.RETIRED_PAGES):
        if count := first.count(counter):
            yield finding(Verdict.PASS, f"it came with {counter.counted(count)}")


def _xid_events(card: Card, readings: _Readings) -> Iterator[Finding]:
    for code in sorted({code for _, health in readings for code in health.card_xids}):
        runs = runs_of(seen for seen, health in readings if code in health.card_xids)
        yield Finding(card.id, Kind.XID, Verdict.FAIL, f"it reported {xids.describe(code)}", runs)


def _nvlinks(case: Case, card: Card, readings: _Readings) -> Iterator[Finding]:
    """A card in a virtual machine of its own has no link up, and a bridge is optional."""
    counted = [(seen, one) for seen, one in readings if one.latest.nvlinks_up is not None]
    if not counted:
        return
    seen, health = min(counted, key=lambda reading: reading[1].latest.nvlinks_up or 0)
    up, sheet = health.latest.nvlinks_up or 0, data_sheet(card.model)
    on_a_board = sheet.nvlinks if sheet and (up or case.twins(card)) else 0
    expected = max(on_a_board, *(one.before.nvlinks_up or 0 for _, one in counted))
    of_twins = [
        one.before.nvlinks_up or 0 for twin in case.twins(card) for _, one in case.health(twin)
    ]
    if up < expected:
        dead = ", ".join(map(str, health.latest.dead_nvlinks))
        text = f"{expected - up} of its {expected} NVLinks {'is' if expected - up == 1 else 'are'} "
        text += f"down (number {dead})" if dead else "down"
        yield Finding(card.id, Kind.NVLINK, Verdict.FAIL, text, runs_of([seen]))
    elif up < max(of_twins, default=0):
        text = (
            f"it has {counted_as(up, 'NVLink')} up, and a twin {max(of_twins)}; check its bridges"
        )
        yield Finding(card.id, Kind.NVLINK, Verdict.INCONCLUSIVE, text, runs_of([seen]))


def pcie_link(case: Case, card: Card) -> Iterator[Finding]:
    """A card at rest lowers its generation, so the best link that was seen under load counts."""
    loaded = [(seen, one) for seen, one in case.health(card) if one.pcie_under_load]
    if not (best := _best_link(case, card)):
        return

    def finding(verdict: Verdict, text: str) -> Finding:
        return Finding(card.id, Kind.PCIE, verdict, text, runs_of(seen for seen, _ in loaded)[:3])

    health = next(one for _, one in loaded if one.pcie_under_load == best)
    of_twins = max(
        filter(None, (_best_link(case, twin) for twin in case.twins(card))), key=_rank, default=best
    )
    narrowest = min(one.pcie_under_load.width for _, one in loaded if one.pcie_under_load)
    own_generation = health.before.pcie_card_generation or best.generation
    if health.pcie_shortfall:
        yield finding(Verdict.FAIL, f"{health.pcie_shortfall} under load")
    elif narrowest < best.width:
        yield finding(Verdict.FAIL, f"PCIe fell to x{narrowest} of x{best.width} in some trials")
    elif _rank(best) < _rank(of_twins):
        yield finding(Verdict.FAIL, f"its slot gives PCIe {best}, and a twin's {of_twins}")
    elif best.width < _FULL_WIDTH and data_sheet(card.model):
        yield finding(Verdict.INCONCLUSIVE, f"its slot gives PCIe x{best.width} of x{_FULL_WIDTH}")
    elif best.generation < own_generation:
        yield finding(
            Verdict.PASS, f"its slot gives PCIe Gen {best.generation} of Gen {own_generation}"
        )


def _best_link(case: Case, card: Card) -> PcieLink | None:
    links = (health.pcie_under_load for _, health in case.health(card))
    return max(filter(None, links), key=_rank, default=None)


def _rank(link: PcieLink) -> tuple[int, int]:
    return link.width, link.generation
