"""`benchyard accept`, against a running portal."""

import json

import pytest

from tests.standin.lab import A100, BLIND, V100

pytestmark = pytest.mark.slow


def test_it_waits_prints_the_findings_saves_the_report_and_exits_by_the_verdict(live, tmp_path):
    live.add_stacks(live.lab.pytorch_stack())
    for card in (A100, BLIND):
        live.call("POST", f"devices/{card.uuid}/steer?action=disable").raise_for_status()
    accept = ("accept", "rack1", "--stack", "simulated-pytorch")
    nowhere = live.command(*accept, "-o", str(tmp_path / "absent" / "report.html"))
    assert (nowhere.returncode, live.get("acceptances").json()["count"]) == (2, 0)

    try:
        live.lab.plant(V100, pcie_width=8)
        done = live.command(*accept, "--json", "-o", str(tmp_path / "report.html"))
    finally:
        live.lab.plant(V100)
    answer = json.loads(done.stdout)
    assert (done.returncode, answer["verdict"]) == (1, "fail"), done.stderr
    assert [(card["id"], card["verdict"], card["findings"]) for card in answer["cards"]] == [
        (V100.uuid, "fail", ["GPU 0: PCIe x8 of x16 under load"])
    ]
    assert answer["cards"][0]["serial"] in (tmp_path / "report.html").read_text()


@pytest.mark.full
def test_a_host_without_gpus_has_its_cpu_tested_in_real_pytorch(portal):
    portal.environment |= {"BENCHYARD_HOST_NAME": "plain", "DOCKER_HOST": "unix:///no-docker"}
    portal.add_user().start()
    portal.environment.update(BENCHYARD_URL=portal.url, BENCHYARD_TOKEN=portal.token)
    portal.wait(lambda: portal.get("devices").json())
    done = portal.command("accept", "plain", timeout_s=1200)
    assert (done.returncode, "its speed cannot be judged" in done.stdout) == (4, True), done
    answer = portal.get("acceptances/1").json()
    assert [one["kind"] for one in answer["cards"][0]["evidence"]] == ["no_reference"]
    measured = {figure["metric"] for figure in answer["figures"]}
    assert measured >= {"compute", "device_bandwidth", "bus_bandwidth", "sustained_compute"}
