"""The pages of runs on several cards, in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.standin.profiles import server
from tests.support.browser import sign_in

pytestmark = [pytest.mark.slow, pytest.mark.full]

POWER_LINES = """() => (document.getElementById("charts").data ?? [])
  .filter((line) => line.hovertemplate.includes(" W<"))
  .map(({ name, x, opacity }) => ({ name, x, opacity }))"""


def test_each_card_has_a_live_line_and_a_sweep_of_gpus_has_its_charts(portal, page, lab):
    portal.environment.update(lab.with_only(*server(cards=2)).environment)
    portal.add_user().add_stacks(lab.stack(0.02), lab.pytorch_stack()).start()
    sign_in(portal, page)
    portal.wait(lambda: portal.get("devices").json())
    fields = {"stack": "simulated", "gpu_model": "H100", "warmup": 1}
    long = portal.submit(**fields, gpus=2, iterations=20_000)
    page.goto(f"{portal.url}/runs/{long['runs'][0]['id']}/")

    def samples():
        return min((len(line["x"]) for line in page.evaluate(POWER_LINES)), default=0)

    at_first = portal.wait(samples)
    page.get_by_role("button", name="GPU 1").click()
    portal.wait(lambda: samples() > at_first + 5)
    lines = page.evaluate(POWER_LINES)
    assert [(line["name"], line["opacity"] == 1) for line in lines] == [
        ("GPU 0", False),
        ("GPU 1", True),
    ]
    assert all(line["x"] == sorted(set(line["x"])) for line in lines)
    portal.call("POST", f"requests/{long['id']}/cancel").raise_for_status()

    sweep = portal.submit(**fields, gpus=[1, 2], iterations=3)
    page.goto(f"{portal.url}/requests/{sweep['id']}/")
    expect(page.locator("#scaling-chart .legendtext")).to_have_text(["Ideal", "Measured"])
    expect(page.locator("#scaling-text")).to_contain_text("no interval")

    drawn = {"memory_bandwidth": ".heat-map td[style]", "all_reduce": "[data-curve].js-plotly-plot"}
    for workload, parts in drawn.items():
        asked = {"workload": workload, "stack": "simulated-pytorch", "gpus": 2, "repeats": 1}
        [run] = portal.call("POST", "requests", json=asked).raise_for_status().json()["runs"]
        page.goto(f"{portal.url}/runs/{run['id']}/")
        expect(page.locator(parts)).to_have_count(2)
    page.locator(".heading").get_by_role("link", name="GPU 1").click()
    expect(page.locator("#results tbody tr").first).to_contain_text("All-reduce")
