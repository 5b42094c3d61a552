"""Several ranks under the launcher: what they are told, and who is blamed when one fails."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks.analysis.measurements import Measurement, Part
from benchmarks.engines import processes
from benchmarks.metrics import Better, Metric
from benchmarks.workloads.parameters import Kind, Parameter
from benchmarks.workloads.registered.definition import Registered
from benchmarks.workloads.registered.tf_cnn_log import TfCnnLog
from tests.standin.lab import A100, BLIND, V100
from tests.support.gpus import REPORT
from tests.support.needs import eventually
from tests.workloads.driven import shown

CARDS = {"card": V100, "further_cards": [A100, BLIND], "gpus": 3}
START = """
import json, os, pathlib, sys, time, timing
def until_exists(name):
    while not pathlib.Path(name).exists():
        time.sleep(0.01)
"""
PEER_GONE = "RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer [127.0.0.1]:9"


def in_ranks(script, **fields):
    command = "python3 launcher.py {gpus} workload.py"
    fields = {"metrics": (Metric("score", "", Better.HIGHER),), "command": command, **fields}
    return Registered(name="own", title="Own", script=START + script, **fields)


def test_only_the_first_rank_reports_and_each_sees_all_the_cards(any_bench, lab):
    script = """
names = "RANK", "WORLD_SIZE", "CUDA_VISIBLE_DEVICES", "NCCL_SOCKET_IFNAME"
print("SHOWN", json.dumps([os.environ[name] for name in names]))
timing.emit("environment", device="gpu", gpus=timing.read_job()["gpus"])
print(json.dumps({"event": "metric", "name": "score", "value": 7 + timing.RANK}))
timing.part("score", 3, gpu=2, peer=timing.RANK)
"""
    outcome = any_bench.run(workload=in_ranks(script), **CARDS)
    assert (outcome.metrics, outcome.measurement.repeated_metrics) == ({"score": 7}, [])
    assert outcome.measurement.parts == [Part("score", 3, 2, 0)]
    cards = f"{V100.uuid},{A100.uuid},{BLIND.uuid}"
    assert sorted(shown(any_bench.log)) == [[rank, "3", cards, "lo"] for rank in "012"]
    assert "\n[rank2]: SHOWN" in any_bench.log


@pytest.mark.parametrize(
    ("said", "reason", "faulty"),
    [
        ("RuntimeError: CUDA error: uncorrectable ECC error encountered", "device_lost", [A100]),
        ("RuntimeError: CUDA error: unspecified launch failure", "workload_error", [A100]),
        ("torch.OutOfMemoryError: CUDA out of memory.", "out_of_memory", []),
        ("KeyError: 'depth'", "workload_error", []),
        ("WrongResult at rank 2: its copy", "wrong_result", [BLIND]),
        ("WrongResult: the sum", "wrong_result", []),
    ],
)
def test_first_failure_counts_even_if_a_peer_ends_before_it(bench, lab, said, reason, faulty):
    """Rank 0 hangs. Rank 2 ends first, with symptoms that would name another cause."""
    script = f"""
if timing.RANK == 2:
    print("std::bad_alloc")
    pathlib.Path("pid.draft").write_text(str(os.getpid()))
    os.rename("pid.draft", "pid")
    sys.exit({PEER_GONE!r})
if timing.RANK == 1:
    until_exists("pid")
    while pathlib.Path("/proc", pathlib.Path("pid").read_text()).exists():
        time.sleep(0.01)
    sys.exit({said!r})
time.sleep(600)
"""
    outcome = bench.run(workload=in_ranks(script), **CARDS)
    assert (outcome.reason, outcome.detail) == (reason, f"Rank 1: {said}")
    assert outcome.faulty_devices == tuple(card.uuid for card in faulty)
    assert outcome.excerpt == [said]
    assert not list(processes.labelled(bench.settings.installation))


def test_rank_that_leaves_early_is_the_one_named(bench):
    script = f"sys.exit(0 if timing.RANK == 1 else {PEER_GONE!r})"
    outcome = bench.run(workload=in_ranks(script), gpus=2)
    assert (outcome.reason, outcome.detail) == ("workload_error", "Rank 1: It ended with status 0.")


def test_lost_card_ends_every_rank_and_is_alone_at_fault(bench, lab):
    def lose_it():
        eventually(lambda: "[rank2]: working" in bench.log)
        lab.change(A100, flags="lost")

    with ThreadPoolExecutor() as pool:
        pool.submit(lose_it)
        outcome = bench.run(workload=in_ranks('print("working"); time.sleep(600)'), **CARDS)
    assert (outcome.reason, outcome.faulty_devices) == ("device_lost", (A100.uuid,))
    assert not list(processes.labelled(bench.settings.installation))


def test_card_on_which_cuda_does_not_start_is_the_one_at_fault(bench, lab_of):
    lab_of(V100, A100).break_cuda(A100, 999)
    script = "import timing; timing.announce_gpus(timing.read_job(), found=1)"
    outcome = bench.run(script, V100, further_cards=[A100], gpus=2)
    assert (outcome.reason, outcome.faulty_devices) == ("cuda_init", (A100.uuid,))


@pytest.mark.parametrize(
    ("more", "reason"),
    [
        ("", "incomplete"),
        ('timing.emit("environment", gpus=2)', "workload_error"),
        ('timing.emit("environment", gpus=3); timing.part("speed", 1, gpu=3)', "workload_error"),
    ],
)
def test_script_that_did_not_use_its_own_cards_has_no_result(bench, lab, more, reason):
    assert bench.run(REPORT + more, **CARDS).reason == reason


def test_throughput_is_that_of_all_the_cards(bench, lab):
    outcome = bench.run(REPORT + 'timing.emit("environment", gpus=3)', batch_size=8, **CARDS)
    assert outcome.metrics["training_throughput"] == pytest.approx(3 * 8 / 0.4)
    assert (outcome.measurement.items_per_step, outcome.measurement.batch_size) == (24, 8)


def test_registered_workload_takes_several_gpus_only_by_naming_them():
    assert in_ranks("").takes("gpus")
    assert not in_ranks("", command="python3 workload.py job.json").takes("gpus")
    assert not in_ranks("", parameters=(Parameter("gpus", Kind.INTEGER, "4"),)).takes("gpus")


@pytest.mark.parametrize("created", [1, 2])
def test_tf_cnn_benchmarks_counts_the_gpus_that_tensorflow_found(created):
    read = TfCnnLog(gpus=2)
    lines = [f"Created device /device:GPU:{gpu} with 30000 MB memory" for gpu in range(created)]
    lines += ["Batch size:  128 global", "Devices: ['/gpu:0', '/gpu:1']", "total images/sec: 640.0"]
    told = {name: value for line in lines for event in read(line) for name, value in event.items()}
    assert (told["gpus"], told["batch_size"], told["training_step_s"]) == (created, 64, 0.2)


def test_slowest_rank_is_held_against_the_median_of_the_others():
    parts = [Part("rank_step_s", s, gpu) for gpu, s in enumerate([0.10, 0.09, 0.125, 0.11])]
    measured = Measurement("told", 8, {}, 1, parts=[*parts, Part("other", 9, 0)])
    slowest = measured.slowest_rank
    assert (slowest.rank, slowest.step_s, slowest.lag) == (2, 0.125, pytest.approx(0.25))
    assert Measurement("told", 8, {}, 1, parts=parts[:1]).slowest_rank is None
