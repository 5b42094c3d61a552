"""The chart of a trial of many hours, in Chromium."""

import pytest

from tests.bench.rig import inside
from tests.support.browser import sign_in

pytestmark = pytest.mark.slow

POWER = "document.getElementById('charts').data?.find((trace) => trace.name === 'Power')"


def test_one_odd_sample_shows_and_zooming_loads_all_that_were_around_it(live, page):
    sign_in(live, page)
    live.add_stacks(live.lab.stack(0.01))
    live.ended(live.submit(stack="simulated", iterations=3, warmup=1))
    made = inside(live, "seeding.long_trial", 4)
    page.goto(f"{live.url}/runs/{made['run']}/")
    whole = live.wait(lambda: page.evaluate(f"{POWER}?.y"))
    assert (made["spike"]["power_w"] in whole, len(whole) < 5000) == (True, True)

    at = made["spike"]["time"]
    in_view = f"{POWER}.x.filter((time) => time >= {at} && time < {at + 60}).length"
    assert page.evaluate(in_view) < 30
    page.evaluate(f"Plotly.relayout('charts', {{'xaxis.range': [{at}, {at + 60}]}}) && null")
    live.wait(lambda: page.evaluate(in_view) == 300)
    page.evaluate("Plotly.relayout('charts', {'xaxis.autorange': true}) && null")
    live.wait(lambda: page.evaluate(f"{POWER}.y") == whole)
