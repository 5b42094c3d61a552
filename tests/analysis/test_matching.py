from itertools import product

import pytest

from benchmarks.analysis.matching import Entry, match
from benchmarks.spec.configuration import ASPECTS, WORK


def grouped(sources, across=""):
    """Each source lists runs as "topology batch model stack"."""
    runs = [(number, run) for number, source in enumerate(sources) for run in source]
    names = ("topology", "batch_size", "gpu_model", "stack")
    entries = [
        Entry(
            number, "images/s", dict.fromkeys(ASPECTS) | dict(zip(names, run.split(), strict=True))
        )
        for number, run in runs
    ]
    return [[runs[index][1] for index in group] for group in match(entries, WORK, across)]


def sweep(*axes):
    return [" ".join(one) for one in product(*map(str.split, axes))]


def test_two_requests_are_matched_on_all_that_they_share():
    groups = grouped([sweep("vgg", "8 16", "V100", "a b"), sweep("vgg", "8 16", "A100", "a b")])
    assert groups == [
        sweep("vgg", batch, "V100 A100", stack) for batch, stack in product(["8", "16"], "ab")
    ]


def test_one_sweep_compares_its_stacks_unless_told_otherwise():
    runs = [[run] for run in sweep("vgg", "8", "V100 A100", "a b")]
    assert grouped(runs)[0] == sweep("vgg", "8", "V100", "a b")
    assert grouped(runs, "gpu_model")[0] == sweep("vgg", "8", "V100 A100", "a")


def test_other_work_is_left_unmatched_while_anything_matches():
    assert grouped([sweep("vgg vit", "8", "V100", "a"), ["vit 8 A100 a"]]) == [
        ["vgg 8 V100 a"],
        ["vit 8 V100 a", "vit 8 A100 a"],
    ]


@pytest.mark.parametrize(
    "runs", [["vgg 8 V100 a", "vit 1 A100 b"], ["vgg 8 V100 a", "vgg 8 V100 a", "vgg 8 A100 a"]]
)
def test_chosen_runs_are_all_compared(runs):
    assert grouped([[run] for run in runs]) == [runs]


def test_units_never_meet():
    entries = [Entry(unit, unit, dict.fromkeys(ASPECTS)) for unit in ("images/s", "tokens/s")]
    assert match(entries, WORK) == [[0], [1]]
