"""Two simulated model servers, from the form to their pages, in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.standin.lab import V100
from tests.support.browser import sign_in
from tests.support.hub import SMOL, model_files, put

pytestmark = [pytest.mark.slow, pytest.mark.full]

LINES = "(id) => (document.getElementById(id).data ?? []).map(({ name, y }) => [name, y])"


def test_form_compares_servers_over_a_sweep_of_the_load(portal, page, lab, tmp_path):
    put(tmp_path / "lab/models" / SMOL, model_files())
    own = {"BENCHYARD_ASSETS": str(tmp_path / "lab"), "BENCHYARD_CACHE": str(tmp_path / "cache")}
    portal.environment.update(lab.with_only(V100).environment, **own)
    stacks = (
        lab.serving_stack(name=name, framework=name, script=lab.serving_script(tpot_ms=tpot_ms))
        for name, tpot_ms in (("vllm", 5), ("sglang", 25))
    )
    portal.add_user().add_stacks(*stacks).start()
    sign_in(portal, page)
    portal.wait(lambda: portal.get("devices").json())
    page.goto(f"{portal.url}/requests/new/")
    page.get_by_label("Topology").select_option("llm_serving")
    page.locator("#field-framework .several").click()
    page.get_by_label("SGLang").check()
    for label, value in (("Concurrency", "1,8"), ("Output tokens", "6"), ("Requests", "8")):
        page.get_by_label(label, exact=True).fill(value)
    page.get_by_label("Repeats").fill("3")
    page.get_by_role("button", name="Submit").click()
    page.wait_for_url("**/requests/1/")
    request = portal.ended({"id": 1}, 600)
    assert [run["state"] for run in request["runs"]] == 4 * ["succeeded"]

    def points():
        return {name: len(y) for name, y in page.evaluate(LINES, "latency-chart")}

    portal.wait(lambda: points() == {"vLLM": 2, "SGLang": 2})
    expect(page.locator("[data-metric=tpot_p50] .better strong")).to_have_text("vLLM")
    page.set_viewport_size({"width": 390, "height": 800})
    portal.wait(lambda: page.evaluate("document.documentElement.scrollWidth") <= 390)
    page.goto(f"{portal.url}/runs/{request['runs'][-1]['id']}/")
    expect(page.locator("#latencies tbody tr")).to_have_count(4)
    (name, in_flight), *_ = portal.wait(lambda: page.evaluate(LINES, "charts"))
    assert (name, max(in_flight)) == ("In flight", 8)
