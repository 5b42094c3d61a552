"""The hardware workloads and several ranks, from a request to its answer, in real PyTorch."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import sign_in

pytestmark = [pytest.mark.slow, pytest.mark.full]


def test_each_runs_on_the_cpu_through_the_portal(live):
    probes = ["gemm", "memory_bandwidth", "all_reduce", "burn_in"]
    variants = [{"topology": name, "args": {"seconds": 0.5}} for name in probes]
    variants[0] |= {"precision": "all", "args": {"seconds": 0.1, "size": 256}}
    variants += [{"topology": "lenet", "gpus": 2, "batch_size": 4, "iterations": 3, "warmup": 1}]
    asked = {"framework": "pytorch", "gpu_model": "cpu", "repeats": 1, "variants": variants}
    runs = live.ended(live.call("POST", "requests", json=asked).json(), timeout_s=900)["runs"]
    assert {run["state"] for run in runs} == {"succeeded"}
    assert [(run["headline"], run["precision"], run["gpus"]) for run in runs] == [
        *(("compute", precision, 1) for precision in ("fp32", "fp16", "bf16", "fp8", "fp64")),
        ("device_bandwidth", "fp32", 1),
        ("bus_bandwidth", "fp32", 2),
        ("sustained_compute", "auto", 1),
        ("training_throughput", "fp32", 2),
    ]
    assert runs[-2]["wrong_results"] == 0


def test_form_gives_each_topology_its_own_default_precision(live, page):
    sign_in(live, page)
    page.goto(f"{live.url}/requests/new/?gpu_model=cpu&framework=pytorch")
    topology, precision = page.get_by_label("Topology"), page.get_by_label("Precision")
    topology.select_option("burn_in")
    expect(precision).to_have_value("auto")
    expect(page.locator("#preview")).to_contain_text("Burn-in")
    topology.select_option("gemm")
    expect(precision).to_have_value("fp32")
    precision.select_option("bf16")
    topology.select_option("burn_in")
    expect(precision).to_have_value("bf16")
    topology.select_option("all_reduce")
    expect(page.locator("#preview")).to_contain_text("2 ranks")
