"""The sweet spot's advice on power curves that the authors of Zeus measured.

`python -m tests.analysis.power_curves` prints the figures that docs/topics/energy.md gives.
"""

import csv
import statistics
from collections import defaultdict

from benchmarks.analysis.sweet_spot import Operating, advise
from benchmarks.metrics import Better, Metric
from tests.support.needs import shared

EPOCHS = Metric("epochs", "epochs/s", Better.HIGHER)


def curves(card):
    """By (network, dataset, batch, optimiser), then by limit. An item is an epoch."""
    found = defaultdict(dict)
    with shared(f"energy/zeus_power_{card}.csv").open() as file:
        for row in csv.DictReader(file):
            key = (row["network"], row["dataset"], int(row["batch_size"]), row["optimizer"])
            seconds, watts = float(row["time_per_epoch"]), float(row["average_power"])
            found[key][int(row["power_limit"])] = Operating(1 / seconds, seconds * watts)
    return found


def advised(curve, slowdown):
    """The limit, and the advice. The highest limit is the card's own."""
    advice = advise(EPOCHS, list(curve.values()), curve[max(curve)], slowdown)
    return list(curve)[advice.best], advice


def carried_over(every, slowdown):
    """What one curve's limit does on the curve of the next larger batch: saving and slowdown."""
    for key, curve in every.items():
        larger = [
            other
            for other in every
            if other[:2] + other[3:] == key[:2] + key[3:] and other[2] > key[2]
        ]
        limit, _ = advised(curve, slowdown)
        if larger and limit in (other := every[min(larger)]):
            at, own = other[limit], other[max(other)]
            yield 1 - at.joules / own.joules, own.value / at.value - 1


if __name__ == "__main__":
    for card in ("v100", "a40"):
        every = curves(card)
        for slowdown in (0.05, 0.1, 0.2):
            savings = [advised(curve, slowdown)[1].saving for curve in every.values()]
            moved = list(carried_over(every, slowdown))
            print(
                f"{card}, {len(every)} curves, {slowdown:.0%} slower: median saving "
                f"{statistics.median(savings):.1%}, most {max(savings):.1%}; on the next batch "
                f"{sum(slower > slowdown for _, slower in moved)} of {len(moved)} are too slow"
            )
