"""The hardware workloads in real PyTorch, on the CPU: their figures, and that their checks bite."""

import itertools
from types import SimpleNamespace

import pytest

from benchmarks.analysis.verdicts import doubts
from benchmarks.spec.parsing import parse_request
from benchmarks.workloads.job import PRECISIONS
from benchmarks.workloads.scripts import queued_calls
from tests.standin.lab import V100
from tests.workloads.driven import driven, shown

SMALL = {
    "gemm": {"size": "256", "seconds": 0.1},
    "burn_in": {"size": "256", "seconds": 0.3},
    "memory_bandwidth": {"size_mib": "1", "seconds": 0.1},
    "all_reduce": {"size_mib": "1", "seconds": 0.3},
}
# Each call is said to take 2 ms, so that the figures are known.
AT_A_KNOWN_SPEED = """
import queued_calls
timed = queued_calls.seconds_a_call
queued_calls.seconds_a_call = lambda *given: timed(*given) and 0.002
"""
# The lowest bit of one element of the third product, which is the first after the known ones.
ONE_BIT_IN_A_PRODUCT = """
import itertools, products, timing, torch
really, calls = products.Product.compute, itertools.count(1)
def compute(self, result):
    really(self, result)
    if next(calls) == 3 and timing.RANK == timing.read_job()["gpus"] - 1:
        result.view(torch.uint8)[100, 8] ^= 1
products.Product.compute = compute
"""
COPIES_THAT_DROP_AN_ELEMENT = """
import queued_calls, torch
really, whole = queued_calls.seconds_a_call, torch.Tensor.copy_
def timed(*given):
    torch.Tensor.copy_ = lambda target, source, **_: whole(target[:-1], source[:-1])
    return really(*given)
queued_calls.seconds_a_call = timed
"""
SUMS_WITH_ONE_WRONG_ELEMENT = """
import timing, torch.distributed
really = torch.distributed.all_reduce
def all_reduce(message, **options):
    really(message, **options)
    message[-1] += timing.RANK
torch.distributed.all_reduce = all_reduce
"""
# For each precision: the wrong results of a sound device, of one that always drops a term of the
# sum's first eighth, and of one that stops writing. Then what would be chosen for real cards.
PRODUCTS = """
import json, products, torch, types
cpu, really, found = torch.device("cpu"), products.Product.compute, {}
def skewed(self, result):
    whole, self._left = self._left, self._left.float().index_fill(1, torch.arange(32), 0)
    self._left = self._left.to(whole.dtype)
    really(self, result)
    self._left = whole
for precision in products.FORMATS:
    found[precision] = []
    for first, later in ((really, really), (skewed, skewed), (really, lambda *_: None)):
        products.Product.compute = first
        load = products.Load(cpu, precision, "256")
        load.multiply_and_check()
        products.Product.compute = later
        load.multiply_and_check()
        found[precision].append(load.wrong_results())
print("SHOWN", json.dumps(found))
card = types.SimpleNamespace(type="cuda")
for name, major, count in ("H100", 9, 132), ("Tesla T4", 7, 40), ("GTX 1660", 7, 22), ("P4", 6, 20):
    facts = types.SimpleNamespace(name=name, major=major, multi_processor_count=count)
    torch.cuda.get_device_properties = lambda _: facts
    precision = products.fastest_precision(card)
    print("SHOWN", json.dumps([precision, *products.shape_for(card, precision, "auto")]))
"""


def run(bench, name, before="", **job):
    workload = driven(name, f"{before}\nimport built_in")
    return bench.run(framework="pytorch", workload=workload, args=SMALL[name], **job)


def test_calls_are_queued_in_batches_and_their_mean_is_exact(monkeypatch):
    device = SimpleNamespace(now=0.0, queued=0, batches=[])

    def call():
        device.queued += 1

    def wait():
        device.batches.append(device.queued)
        device.now, device.queued = device.now + 0.001 * device.queued, 0

    monkeypatch.setattr(queued_calls, "time", SimpleNamespace(perf_counter=lambda: device.now))
    assert queued_calls.seconds_a_call(call, wait, seconds=2) == pytest.approx(0.001)
    assert device.now == pytest.approx(2, abs=0.002)
    assert max(device.batches) == pytest.approx(250, abs=1)


@pytest.mark.slow
def test_all_reduce_sums_over_real_ranks(pytorch_on_each_engine):
    bench = pytorch_on_each_engine
    outcome = run(bench, "all_reduce", AT_A_KNOWN_SPEED, gpus=3)
    assert outcome.reason == "", bench.log
    algorithm = 2**20 / 0.002 / 1e9
    expected = {"bus_bandwidth": algorithm * 4 / 3, "algorithm_bandwidth": algorithm}
    assert outcome.metrics == pytest.approx(expected)
    parts = [one for one in outcome.measurement.parts if one.metric == "algorithm_bandwidth"]
    assert {one.size_bytes: one.value for one in parts} == pytest.approx(
        {4**power: 4**power / 0.002 / 1e9 for power in range(5, 11)}
    )
    assert list(outcome.measurement.phases) == ["measure"]


@pytest.mark.slow
def test_check_of_products_passes_right_ones_and_no_others_in_each_precision(framework_bench):
    bench = framework_bench("pytorch-cpu")
    bench.run(framework="pytorch", workload=driven("gemm", PRODUCTS))
    wrong, *choices = shown(bench.log)
    assert wrong == {precision: [0, 2, 1] for precision in PRECISIONS}, bench.log
    assert choices == [
        ["bf16", 8448, 8192, 16_384],
        ["fp16", 2560, 8192, 16_384],
        ["fp32", 1408, 8192, 8192],
        ["fp32", 1280, 8192, 8192],
    ]


@pytest.mark.slow
def test_burn_in_counts_one_wrong_bit_on_its_rank_and_is_doubted(framework_bench):
    bench = framework_bench("pytorch-cpu")
    spoilt = AT_A_KNOWN_SPEED + ONE_BIT_IN_A_PRODUCT
    outcome = run(bench, "burn_in", spoilt, gpus=2, precision="auto")
    assert outcome.reason == "", bench.log
    each = 2 * 256**3 / 0.002 / 1e12
    assert outcome.metrics == pytest.approx({"sustained_compute": 2 * each, "wrong_results": 1})
    parts = {(one.metric, one.gpu): one.value for one in outcome.measurement.parts}
    assert [parts["wrong_results", rank] for rank in (0, 1)] == [0, 1]
    assert outcome.environment["precision"] == "fp32"
    assert "wrong_results" in [one.reason for one in doubts(outcome.measurement, {})]


@pytest.mark.slow
@pytest.mark.full
def test_gemm_counts_two_operations_for_each_multiply_add_and_soaks_first(framework_bench):
    outcome = run(framework_bench("pytorch-cpu"), "gemm", AT_A_KNOWN_SPEED, soak_s=1)
    assert outcome.metrics == pytest.approx({"compute": 2 * 256**3 / 0.002 / 1e12})


@pytest.mark.slow
@pytest.mark.full
def test_only_a_copy_within_one_memory_counts_twice_and_each_pair_has_its_own(framework_bench):
    outcome = run(framework_bench("pytorch-cpu"), "memory_bandwidth", AT_A_KNOWN_SPEED, gpus=3)
    once = 2**20 / 0.002 / 1e9
    others = dict.fromkeys(["upload_bandwidth", "download_bandwidth", "peer_bandwidth"], once)
    assert outcome.metrics == pytest.approx({"device_bandwidth": 2 * once, **others})
    pairs = [(one.gpu, one.peer) for one in outcome.measurement.parts if one.peer is not None]
    assert pairs == list(itertools.permutations(range(3), 2))


@pytest.mark.slow
@pytest.mark.full
@pytest.mark.parametrize(
    ("name", "fault", "gpus"),
    [
        ("gemm", ONE_BIT_IN_A_PRODUCT, 1),
        ("memory_bandwidth", COPIES_THAT_DROP_AN_ELEMENT, 1),
        ("all_reduce", SUMS_WITH_ONE_WRONG_ELEMENT, 2),
    ],
    ids=["gemm", "memory_bandwidth", "all_reduce"],
)
def test_wrong_answer_fails_the_trial(framework_bench, name, fault, gpus):
    bench = framework_bench("pytorch-cpu")
    outcome = run(bench, name, fault, gpus=gpus)
    assert (outcome.reason, outcome.metrics) == ("wrong_result", {}), bench.log


@pytest.mark.slow
@pytest.mark.full
@pytest.mark.parametrize("name", SMALL)
def test_default_size_runs_on_the_cpu_and_no_cpu_passes_for_a_gpu(framework_bench, lab, name):
    bench, [planned] = framework_bench("pytorch-cpu"), parse_request({"topology": name}).runs
    job = {"framework": "pytorch", "topology": name, "args": dict(planned.args, seconds=0.5)}
    job |= {"gpus": planned.gpus, "precision": planned.precision}
    outcome = bench.run(**job)
    declared = {one.name for one in planned.workload.metrics if not one.optional}
    assert outcome.metrics.keys() == declared, bench.log
    assert all((value > 0) == (name != "wrong_results") for name, value in outcome.metrics.items())
    assert list(outcome.measurement.phases) == ["measure"]
    assert bench.run(card=V100, **job).reason == "cpu_fallback"
