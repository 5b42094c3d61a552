"""What the runner sees of a stand-in card and of its host, and the doubts that come of it."""

import math
import os
import re
import subprocess
import sys
from dataclasses import replace

import pytest

from benchmarks.analysis import verdicts
from benchmarks.hardware import host
from tests.standin.lab import A100, V100
from tests.support.gpus import REPORT

# It tells the library that it is on the card, and does `during` in the middle of one phase.
TWO_PHASES = """
import os, pathlib, time, timing
card = pathlib.Path({folder!r}, os.environ["CUDA_VISIBLE_DEVICES"])
def load(since_s):
    card.with_suffix(".draft").write_text(f"0 {{time.time() - since_s}} 9e9 {{os.getpid()}}")
    card.with_suffix(".draft").replace(card.with_suffix(".load"))
def throttle(on):
    load(100 if on else 0)
def intrude(on):
    card.with_suffix(".other").write_text("4194000 900 50 C" if on else "")
def nothing(on):
    pass
timing.emit("environment", device="gpu")
load(0)
for phase, edge_s in (("warmup", 0.3), ("training", 0.6)):
    timing.emit("phase", name=phase)
    time.sleep(edge_s)
    {during}(phase == {phase!r})
    time.sleep(1)
    {during}(False)
    time.sleep(edge_s)
timing.emit("steps", seconds=[0.1] * 22)
timing.emit("result", method="told", training_step_s=0.1)
"""


def doubts_of(outcome, **how):
    found = verdicts.doubts(outcome.measurement, outcome.environment, **how)
    return {doubt.reason: doubt for doubt in found}


def disturbed(bench, lab, during, phase):
    script = TWO_PHASES.format(folder=str(lab.folder), during=during, phase=phase)
    return bench.run(script, V100)


@pytest.mark.parametrize(
    ("during", "reason"), [("throttle", "thermal"), ("intrude", "foreign_process")]
)
def test_trouble_in_the_timed_phase_is_suspect_and_in_the_warm_up_is_not(
    bench, lab, during, reason
):
    assert doubts_of(disturbed(bench, lab, during, "warmup")) == {}
    outcome = disturbed(bench, lab, during, "training")
    [doubt] = (found := doubts_of(outcome)).values()
    assert list(found) == [reason]
    [[start_s, end_s]], [[from_s, to_s]] = (
        doubt.spans,
        outcome.measurement.phases["training"].windows,
    )
    assert from_s + 0.5 < start_s < end_s < to_s


def test_power_cap_is_only_noted(bench, lab):
    lab.change(V100, flags="capped")
    outcome = disturbed(bench, lab, "nothing", "")
    assert doubts_of(outcome) == {}
    assert "at its power limit" in next(verdicts.remarks(outcome.measurement, {}))


def test_workload_is_not_its_own_stranger_where_nvml_has_other_numbers(bench, lab, monkeypatch):
    monkeypatch.setattr(host, "sees_host_pids", lambda: False)
    lab.change(V100, flags="host-pids")
    found = disturbed(bench, lab, "intrude", "training").measurement.foreign
    assert [one.pid for one in found] == [4194000]


@pytest.mark.parametrize(
    ("flags", "method"), [("", "energy counter"), ("no-energy", "integrated power")]
)
def test_known_power_curve_gives_the_known_energy_within_one_percent(bench, lab, flags, method):
    height_w, period_s = 100, 9
    lab.change(A100, flags=flags)
    lab.load(A100)
    (lab.folder / f"{A100.uuid}.wave").write_text(f"{height_w} {period_s}")
    script = """
import time, timing
timing.emit("environment", device="gpu")
for phase, seconds in (("warmup", 0.5), ("forward", 2.2), ("training", 2.2), ("finishing", 0.5)):
    print("At", time.time())
    timing.emit("phase", name=phase)
    timing.emit("steps", seconds=[0.1] * 22)
    time.sleep(seconds)
timing.emit("result", method="told", forward_step_s=0.1, training_step_s=0.1)
"""
    measured = bench.run(script, A100).measurement
    turn = 2 * math.pi / period_s
    moments = map(float, re.findall(r"At (\S+)", bench.log))
    _, a, b, c = (A100.load_w * t - height_w / turn * math.cos(turn * t) for t in moments)
    forward, training = (measured.phases[name] for name in ("forward", "training"))
    found = (measured.energy_j, forward.energy_j, training.energy_j, training.per_joule)
    assert found == pytest.approx((c - a, b - a, c - b, 22 * 8 / (c - b)), rel=0.01)
    assert measured.energy_method == method


@pytest.mark.slow
def test_other_work_on_the_host_is_measured(bench):
    script = REPORT.replace(
        'timing.emit("steps"', 'import time; time.sleep(3.5); timing.emit("steps"'
    )
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as hog:
        try:
            outcome = bench.run(script)
        finally:
            hog.kill()
    least = 0.5 / os.cpu_count()
    assert "No other trial or install" in doubts_of(outcome, busy_above=least)["busy_host"].text
    assert doubts_of(outcome, busy_above=1) == {}


@pytest.mark.parametrize(
    ("steps", "reasons"),
    [
        ("[0.1] * 30", []),
        ("[0.1 + n / 2000 for n in range(30)]", ["drift"]),
        ("[0.1] * 12 + [0.2] * 6 + [0.1] * 12", ["variation"]),
    ],
)
def test_steps_that_drift_or_vary_are_suspect(bench, steps, reasons):
    measured = bench.run(REPORT.replace("[0.4, 0.4]", steps)).measurement
    assert [doubt.reason for doubt in verdicts.doubts(measured, {})] == ["short_window"]
    assert [doubt.reason for doubt in verdicts.doubts(replace(measured, timed_s=3), {})] == reasons


def test_soak_loads_the_card_before_anything_is_timed(bench, lab):
    measured = bench.run(lab.script(0.01), V100, iterations=2, warmup=1, soak_s=1).measurement
    phases = {phase["name"]: phase for phase in bench.spool.progress()["phases"]}
    assert list(phases) == ["starting", "warmup", "soak", "forward", "training", "finishing"]
    assert phases["soak"]["end_s"] - phases["soak"]["start_s"] >= 0.999
    assert measured.steps == {"forward": 2, "training": 2}


def test_workload_that_skips_the_soak_has_no_result(bench):
    outcome = bench.run(REPORT, soak_s=500)
    assert (outcome.reason, "before the soak" in outcome.detail) == ("incomplete", True)
