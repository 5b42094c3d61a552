"""A script that prints only a latency, from its registration to a caught regression."""

import csv
import json

import pytest
from playwright.sync_api import expect

from tests.support.browser import sign_in

pytestmark = pytest.mark.slow

SCRIPT = """
import json, random, sys
latency = {ms} * int(sys.argv[1]) * random.uniform(1, 1.001)
print(json.dumps({{"event": "metric", "name": "latency_p99", "value": latency}}))
"""
WORKLOAD = {
    "name": "search",
    "stacks": ["python"],
    "command": "python3 workload.py {depth}",
    "script": SCRIPT.format(ms=10),
    "parameters": [{"name": "depth", "kind": "integer", "default": 4}],
    "metrics": [{"name": "latency_p99", "unit": "ms", "better": "lower", "threshold": "3%"}],
}


def test_latency_is_swept_charted_exported_compared_and_caught_regressing(live, page, tmp_path):
    live.run_code("User.objects.update(is_superuser=True)")
    live.call("POST", "workloads", json=WORKLOAD).raise_for_status()
    job = ["submit", "--workload=search", "--gpu-model=cpu", "--engine=local", "--repeats=3"]
    swept = live.command(*job, "--args", "depth=1,2", "--wait")
    assert (swept.returncode, "latency_p99" in swept.stdout) == (0, True), swept
    [request] = live.get("requests").json()["items"]

    sign_in(live, page)
    page.goto(f"{live.url}/requests/new/")
    page.get_by_label("Topology").select_option("search")
    expect(page.get_by_label("Iterations")).to_be_hidden()
    page.goto(request["url"])
    expect(page.locator("#sweep-chart .point")).to_have_count(2)
    expect(page.locator("#sweep-note")).to_contain_text("Lower is better")
    with page.expect_download() as download:
        page.get_by_role("link", name="csv").click()
    with download.value.path().open() as file:
        exported = [float(row["latency_p99 (ms)"]) for row in csv.DictReader(file)]
    assert exported == pytest.approx([10, 20], rel=0.002)

    live.call("PATCH", "workloads/search", json={"script": SCRIPT.format(ms=15)}).raise_for_status()
    gated = live.command(*job, "--args", "depth=2", "--fail-on-regression", "--json")
    [run] = json.loads(gated.stdout)["runs"]
    assert (gated.returncode, run["against"]["change"]) == (3, pytest.approx(0.5, abs=0.01))
    compared = live.command("compare", "--run", str(run["against"]["baseline"]), str(run["id"]))
    assert all(words in compared.stdout for words in ("Worse in latency_p99", "Script:")), compared
    mail = live.wait(lambda: [one for one in live.mail() if "Regression" in one["Subject"]])
    assert "latency_p99 +" in mail[0].get_content()

    page.goto(f"{live.url}/runs/{run['id']}/")
    page.get_by_role("link", name="and see why").click()
    expect(page.locator("td.change")).to_contain_text("Worse")
    expect(page.locator(".why details")).to_contain_text("Script")
    page.go_back()
    page.get_by_role("link", name="Trend").click()
    expect(page.locator("[data-metric=latency_p99] .point")).to_have_count(2)
