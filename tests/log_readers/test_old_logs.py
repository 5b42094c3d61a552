import csv
import gzip
import json
import subprocess
import sys
from dataclasses import replace
from datetime import UTC, datetime
from itertools import chain, product, zip_longest

import pytest

from benchmarks.log_readers import MAX_LOG_BYTES, MAX_RUNS, BadLog, read_log
from benchmarks.workloads.caffe import prototxt
from benchmarks.workloads.networks.caffe_model import caffe_layers
from benchmarks.workloads.networks.topologies import TOPOLOGIES
from tests.support.needs import shared
from tests.support.portal import BENCHYARD

TINY = 'name: "tiny"\ninput: "data"\ninput_dim: 32\ninput_dim: 3\ninput_dim: 8\ninput_dim: 8'
AVERAGES = (
    "Iteration: 1 forward-backward time: 41 ms.",
    "Iteration: 2 forward-backward time: 39 ms.",
    "Average time per layer: ",
    "  first conv\tforward: 9.5 ms.",
    "  first conv\tbackward: 2.95e+001 ms.",
    "Average Forward pass: 10 ms.",
    "Average Backward pass: 30 ms.",
    "Average Forward-Backward: 40.1 ms.",
    "Total Time: 80.2 ms.",
    "*** Benchmark ends ***",
)
CREATED = (
    "2019-05-06 07:08:09.123456: I tensorflow/core/gpu_device.cc:9] Created TensorFlow device "
    "(/job:localhost/device:GPU:{0} with 9 MB memory) -> physical GPU (device: {0}, name: {1}, pci)"
)
CARD = CREATED.format(0, "Tesla P4") + "\n"
NO_MEMORY = "tensorflow.python.framework.errors_impl.ResourceExhaustedError: OOM when allocating\n"


def glog(*said, thread=70):
    return "".join(f"I0102 03:04:05.678901 {thread:5} caffe.cpp:12] {one}\n" for one in said)


def fatal(said, thread=70):
    return f"F0102 03:04:06.000001 {thread} syncedmem.cpp:71] {said}\n    @ 0x7f caffe::Net<>\n"


def caffe(*results, model=TINY, built=(), thread=70):
    start = ("Use GPU with device ID 0", f"Initializing net from parameters: \n{model}", *built)
    timing = ("Performing Forward", "*** Benchmark begins ***", "Testing for 2 iterations.")
    return glog(*start, *timing, *(results or AVERAGES), thread=thread)


def tf_cnn(mode="training", model="vgg16", devices="['/gpu:0']", total="250.50", start=CARD):
    loss = "7.125" if mode == "training" else "0.000"
    return (
        f"{start}TensorFlow:  1.13\nModel:       {model}\nMode:        {mode}\n"
        f"Batch size:  64 global\nNum batches: 10\nDevices:     {devices}\n"
        f"Running warm up\nDone warm up\n1\timages/sec: 249.0 +/- 0.0 (jitter = 0.0)\t{loss}\n"
        f"10\timages/sec: 251.0 +/- 0.1 (jitter = 0.2)\t{loss}\n----\ntotal images/sec: {total}\n"
    )


def convnet(forward="0.020", training="0.050", start=CARD):
    when = "2019-05-06 07:08:10.000001:"
    return start + "".join(
        f"{when} step 10, duration = {mean}\n"
        f"{when} {name} across 20 steps, {mean} +/- 0.001 sec / batch\n"
        for name, mean in (("Forward", forward), ("Forward-backward", training))
        if mean
    )


def before(marker, log):
    return log[: log.rindex("\n", 0, log.index(marker)) + 1]


def prefixed(prefix, log):
    return "".join(prefix + line for line in log.splitlines(keepends=True))


def interleaved(*logs):
    turns = zip_longest(*(log.splitlines(keepends=True) for log in logs), fillvalue="")
    return "".join(chain.from_iterable(turns))


def only(log, batch_size=None):
    (run,) = read_log(log.encode(), batch_size)
    return run


def figures(run):
    rates = (run.forward_throughput, run.training_throughput)
    return (run.batch_size, *(rate and round(rate, 2) for rate in rates))


def facts(content):
    return [replace(run, text="", logged_at=None) for run in read_log(content, 16)]


def command(*arguments, stdin=""):
    words = [BENCHYARD, "read-log", *arguments]
    return subprocess.run(words, input=stdin, capture_output=True, text=True, check=False)


RUNS = {
    "caffe": caffe(),
    "caffe, cut off": before("Iteration: 2", caffe()),
    "caffe, crashed": before("begins", caffe()) + fatal("Check failed: cudaSuccess (2 vs. 0)"),
    "tf_cnn": tf_cnn(),
    "tf_cnn, forward": tf_cnn("forward only", start=CREATED.format(0, "Tesla T4") + "\n"),
    "tf_cnn, cut off": before("Done warm", tf_cnn()),
    "tf_cnn, crashed": before("Done warm", tf_cnn()) + NO_MEMORY,
    "convnet": convnet(),
    "convnet, forward": convnet("0.004", None),
    "convnet, backward": convnet(None, "0.080"),
    "convnet, cut off": before("Forward across", convnet()),
}
MIXED = "".join(RUNS.values())


def test_public_logs_give_every_expected_value():
    rows = list(csv.DictReader(shared("logs/expected.csv").read_text().splitlines()))
    assert rows
    for row in rows:
        told = int(row["batch_size"]) if row["batch_in_log"] == "no" and row["batch_size"] else None
        runs = read_log(shared(f"logs/{row['file']}").read_bytes(), told)
        run = runs[int(row["run"]) - 1]
        assert len(runs) == sum(other["file"] == row["file"] for other in rows)
        assert (run.state, run.reason) == (row["state"], row["reason"]), row
        names = ("batch_size", "forward_throughput", "training_throughput")
        assert figures(run) == tuple(float(row[n]) if row[n] else None for n in names), row
        assert not row["gpus"] or run.gpus == int(row["gpus"])


def test_public_logs_read_the_same_when_appended():
    logs = [path.read_bytes() for path in sorted(shared("logs").glob("*/*.log"))]
    for order in (logs, logs[::-1]):
        assert facts(b"".join(order)) == [run for log in order for run in facts(log)]


def test_caffe_time_gives_its_figures_steps_and_layers():
    run = only(caffe())
    assert figures(run) == (32, 3200, 800)
    assert (run.method, run.network, run.device_kind, run.gpus) == ("caffe time", "tiny", "gpu", 1)
    assert (run.steps, run.step_times_s) == ({"training": 2}, {"training": [0.041, 0.039]})
    assert run.layers[1] == {"name": "first conv", "kind": "backward", "step_s": 0.0295}
    assert (run.timed_s, run.logged_at, run.text) == (pytest.approx(0.0802), None, caffe())


@pytest.mark.parametrize("unit", ["milliseconds", "milli seconds"])
def test_totals_of_early_caffe_are_divided_by_the_steps_or_not_used(unit):
    totals = (f"Forward pass: 20 {unit}.", f"Backward pass: 60 {unit}.")
    assert figures(only(caffe(*totals))) == (32, 3200, 800)
    assert figures(only(glog(*totals), 32)) == (32, None, None)


def test_minima_are_a_method_of_their_own():
    run = only(caffe("Min Forward pass: 8 ms.", "Min Backward pass: 24 ms."))
    assert (run.method, figures(run)) == ("caffe time (minima)", (32, 4000, 1000))


@pytest.mark.parametrize(
    "backward",
    ["Total Time: 20 ms.", "Average Backward pass: 0 ms.", "Average Backward pass: 0.002 ms."],
)
def test_no_backward_pass_gives_no_training_throughput(backward):
    run = only(caffe("Average Forward pass: 10 ms.", backward))
    assert (figures(run), run.steps) == ((32, 3200, None), {"forward": 2})


def test_nvidias_fork_gives_its_card_versions_date_and_precision():
    model = 'default_forward_type: FLOAT16\ndefault_backward_type: FLOAT16\nlayer {\nname: "in"\n}'
    start = glog("This is NVCaffe 0.17.1 started at Tue Jan  2 03:04:05 2018", "CUDA version: 9000")
    built = ("GPU 0: Tesla V100", "TRAIN Top shape for layer 0 'in' 48 3 8 8 (9216)")
    run = only(start + caffe(model=model, built=built))
    assert (run.batch_size, run.device_model, run.precision) == (48, "Tesla V100", "fp16")
    assert run.environment == {"framework_version": "0.17.1", "cuda": "9.0"}
    assert run.logged_at == datetime(2018, 1, 2, 3, 4, 5, tzinfo=UTC)


@pytest.mark.parametrize(
    "name", ["lenet", "alexnet_group1", "alexnet_group2", "googlenet", "resnet_50"]
)
def test_caffe_network_is_known_by_its_layers_and_not_by_its_name(name):
    network = TOPOLOGIES[name].build()
    written = str(prototxt.parse("\n".join(caffe_layers(network, 4, nvidia=False))))
    model = f'name: "AlexNet"\n{written}'.replace("{ ", "{\n").replace(" }", "\n}\n")
    built = (
        *("Setting up synthetic/data/numbers", "Top shape: 1 1 (1)", "Setting up synthetic/data"),
        "Top shape: 4 {} {} {} (1)".format(*network.input_shape),
    )
    run = only(caffe(model=model, built=built))
    assert (run.topology, run.batch_size) == (name, 4)
    for other in (model.replace("num_output: 10", "num_output: 30"), model[:-400]):
        run = only(caffe(model=other, built=built))
        assert (run.topology, run.batch_size, run.network) == (None, 4, "AlexNet")


def test_excerpt_gives_a_batch_size_only_where_its_shapes_agree():
    shapes = ("Top shape: 300 512 7 7 (1)", "Top shape: 2 21 (1)")
    assert only(glog(*shapes, *AVERAGES)).batch_size is None
    assert only(glog(shapes[1], *AVERAGES)).batch_size == 2
    assert figures(only("\n".join(AVERAGES), 8)) == (8, 800, 200)


def test_batch_size_of_the_log_wins_and_the_argument_fills_in():
    run = only(caffe(), 8)
    assert (figures(run), "instead of 8" in run.notes[0]) == ((32, 3200, 800), True)
    assert figures(only(convnet(), 100)) == (100, 5000, 2000)
    assert figures(only("conv1   [50, 56, 56, 64]\n" + convnet())) == (50, 2500, 1000)
    run = only(convnet())
    assert (run.state, figures(run)) == ("succeeded", (None, None, None))
    assert "batch size" in run.notes[-1]


def test_tf_cnn_benchmarks_gives_its_total_for_the_phase_that_ran():
    run = only(tf_cnn())
    assert (figures(run), run.weight_update, run.topology) == ((64, None, 250.5), True, "vgg_16")
    assert (run.device_model, run.precision, run.steps) == ("Tesla P4", None, {"training": 10})
    assert run.logged_at == datetime(2019, 5, 6, 7, 8, 9, tzinfo=UTC)
    run = only(tf_cnn("BenchmarkMode.FORWARD_ONLY", "resnet50"))
    assert (figures(run), run.weight_update, run.topology) == ((64, 250.5, None), False, None)


def test_total_without_its_header_is_placed_by_the_loss_or_not_at_all():
    assert figures(only(tf_cnn().partition("Done")[2], 8)) == (8, None, 250.5)
    assert figures(only(tf_cnn("forward-only").partition("Done")[2], 8)) == (8, 250.5, None)
    run = only("total images/sec: 250.50", 8)
    assert (figures(run), "training or inference" in run.notes[0]) == ((8, None, None), True)


def test_only_the_cards_that_were_used_are_named():
    start = CARD + CREATED.format(1, "Tesla T4") + "\n"
    assert only(tf_cnn(start=start)).device_model == "Tesla P4"
    run = only(tf_cnn(start=start, devices="['/gpu:0', '/gpu:1']"))
    assert (run.device_model, run.gpus) == ("Tesla P4 + Tesla T4", 2)


def test_run_that_fell_back_to_the_cpu_is_not_a_gpus():
    run = only(tf_cnn(start="Skipping registering GPU devices...\n"))
    assert (run.device_kind, run.gpus, run.training_throughput) == ("cpu", None, 250.5)


@pytest.mark.parametrize("tag", ["", "[1,{}]<stdout>:"])
def test_ranks_of_horovod_are_one_run(tag):
    devices = "['horovod/gpu:0', 'horovod/gpu:1']\nVariables:   horovod"
    ranks = [prefixed(tag.format(rank), tf_cnn(devices=devices)) for rank in (0, 1)]
    runs = read_log(2 * interleaved(*ranks).encode())
    assert [(figures(run), run.gpus) for run in runs] == 2 * [((64, None, 250.5), 2)]


@pytest.mark.parametrize("tag", ["", "[1,{}]<stdout>:"])
def test_ranks_without_their_header_are_one_run_on_all_their_gpus(tag):
    tail = "Running" + tf_cnn(total="753.00").partition("Running")[2]
    ranks = interleaved(*(prefixed(tag.format(rank), tail) for rank in range(3)))
    runs = read_log(2 * ranks.encode())
    assert [(figures(run), run.gpus) for run in runs] == 2 * [((None, None, 753), 3)]


@pytest.mark.parametrize(("overall", "each"), [(192, "64"), (64, "64.0")], ids=["late", "early"])
def test_worker_of_a_distributed_run_counts_the_gpus_of_all(overall, each):
    log = tf_cnn(devices="['/job:worker/task:0/gpu:0']", total="750.00")
    run = only(log.replace("64 global", f"{overall} global\n             {each} per device"))
    assert (figures(run), run.gpus) == ((192, None, 750), 3)


@pytest.mark.parametrize(
    "prefix", ["INFO|2021-02-03T04:05:06|/srv/start.py|31| ", "INFO:root:", "(worker pid=7) -> "]
)
def test_result_is_found_behind_a_launchers_own_prefix(prefix):
    for log in (tf_cnn(), convnet(), caffe()):
        assert figures(only(prefixed(prefix, log), 32))[1:] == figures(only(log, 32))[1:]


def test_loss_that_is_not_finite_is_reported():
    logs = (tf_cnn(), tf_cnn().replace("7.125", "nan"), caffe("Initial loss: -nan", *AVERAGES))
    assert [only(log).finite for log in logs] == [True, False, False]


def test_processes_that_write_at_once_are_told_apart_or_give_no_figure():
    slow = caffe("Average Forward pass: 20 ms.", "Average Backward pass: 60 ms.", thread=71)
    turns = zip_longest(*(log.split("I0102")[1:] for log in (caffe(), slow)))
    both = "".join(f"I0102{one}" for one in chain.from_iterable(turns) if one)
    assert list(map(figures, read_log(both.encode()))) == [(32, 3200, 800), (32, 1600, 400)]
    logs = (tf_cnn(), tf_cnn(total="99.00"))
    labelled = interleaved(prefixed("0: ", logs[0]), prefixed("1: ", logs[1]))
    assert [run.training_throughput for run in read_log(labelled.encode())] == [250.5, 99]
    assert {run.training_throughput for run in read_log(interleaved(*logs).encode())} == {None}


def test_any_two_runs_read_the_same_when_appended():
    for pair in product(RUNS, repeat=2):
        logs = [RUNS[name] for name in pair]
        assert read_log("".join(logs).encode()) == [only(log) for log in logs], pair


def test_forward_passes_with_nothing_between_them_are_two_runs():
    logs = [convnet("0.010", None, start=""), convnet("0.020", "0.040", start="")]
    assert read_log("".join(logs).encode(), 8) == [only(log, 8) for log in logs]


@pytest.mark.parametrize(
    "saved",
    [
        lambda log: log.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda log: log.replace("\n", "\r").encode(),
        lambda log: log.replace("\n", "\r\n").encode("utf-16"),
        lambda log: log.replace("\t", "    ").replace("  ", " \xa0").encode(),
        lambda log: b"caf\xe9 \xff\n" + log.encode(),
        lambda log: ("\b" * 50_000 + "\n" + log + "\n" * (1 - len(log) % 2)).encode(),
        lambda log: bytes(100) + log.encode() + bytes(100),
        lambda log: prefixed("\x1b[0;32m", log.replace("\n", "\x1b[0m\n")).encode(),
        lambda log: gzip.compress(log[:500].encode()) + gzip.compress(log[500:].encode()),
    ],
)
def test_way_of_saving_changes_nothing(saved):
    assert facts(saved(MIXED)) == facts(MIXED.encode())
    assert not any("\0" in run.text for run in read_log(saved(MIXED)))


@pytest.mark.parametrize(
    "prefix",
    [
        "2021-02-03T04:05:06.123456789Z ",
        "2021-02-03T04:05:06.1+01:00 stderr F ",
        "bench\tRun it\t2021-02-03T04:05:06.1234567Z ",
        "[2021-02-03T04:05:06.123Z] ",
        "04:05:06  ",
        "Feb  3 04:05:06 node7 bench[812]: ",
        "bench-1  | 2021-02-03T04:05:06.1Z ",
        " 0: ",
        "> ",
    ],
)
def test_prefix_on_each_line_changes_nothing(prefix):
    assert facts(prefixed(prefix, MIXED).encode()) == facts(MIXED.encode())


@pytest.mark.parametrize("log", [caffe(), tf_cnn(), convnet()], ids=["caffe", "tf_cnn", "convnet"])
def test_log_cut_off_anywhere_gives_no_wrong_figure(log):
    whole = figures(only(log, 32))
    start = next(log.index(m) for m in ("Initializing", "Num batches", "0.020") if m in log)
    for end in range(start, len(log)):
        run = only(log[:end], None if "caffe" in log else 32)
        assert all(one in (None, right) for one, right in zip(figures(run), whole, strict=True))
        assert run.reason == ("" if any(figures(run)[1:]) else "incomplete")


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        (fatal("Check failed: error == cudaSuccess (2 vs. 0)", thread=75), "out_of_memory"),
        (fatal("Check failed: no kernel image is available"), "unsupported_gpu"),
        (fatal("Check failed: fd != -1 File not found"), "workload_error"),
        ("Segmentation fault (core dumped)", "workload_error"),
        ("slurmstepd: error: *** JOB 4 CANCELLED AT 04:05 DUE TO TIME LIMIT ***", "wall_time"),
        ("slurmstepd: error: Detected 1 oom-kill event(s)", "out_of_host_memory"),
    ],
)
def test_failure_has_its_reason_and_its_line(words, reason):
    run = only(RUNS["caffe, cut off"] + words)
    assert (run.state, run.reason, run.detail) == ("failed", reason, words.splitlines()[0])
    assert (figures(run), run.steps) == ((32, None, None), {"training": 1})


def test_script_that_dies_before_its_first_line_is_a_failed_run():
    run = only(f'{CARD}  File "benchmark_vgg.py", line 9, in <module>\n{NO_MEMORY}')
    assert (run.method, run.network, run.reason) == ("convnet-benchmarks", "vgg", "out_of_memory")


def test_result_wins_over_errors():
    assert only(tf_cnn().replace("Done", f"{NO_MEMORY}Done")).state == "succeeded"
    assert only(caffe() + fatal("Check failed: driver shutting down")).state == "succeeded"
    run = only(convnet(training=None) + NO_MEMORY, 10)
    assert (figures(run), "OOM" in run.notes[-1]) == ((10, 500, None), True)


@pytest.mark.parametrize("figure", ["0.000", "nan", "inf"])
def test_result_that_is_no_measure_is_a_failure(figure):
    averages = (f"Average Forward pass: {figure} ms.", "Average Backward pass: 3 ms.")
    for log in (caffe(*averages), tf_cnn(total=figure), convnet(figure, figure)):
        run = only(log, 8)
        assert (run.reason, figures(run)[1:]) == ("workload_error", (None, None))
        assert figure in run.detail


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b" \n", "empty"),
        (b"Dear colleague,\nModel: none\n", "No benchmark was found"),
        (glog("Use CPU.", "Initializing solver from parameters:").encode(), "No benchmark"),
        (b"docker: could not select device driver", "only the error .*select device driver"),
        (bytes(range(256)), "binary"),
        (gzip.compress(MIXED.encode())[:-20], "gzip file is damaged"),
        (gzip.compress(bytes(MAX_LOG_BYTES + 1)), "too large"),
        (b"x\n" * 400_000, "300,000 lines"),
        (convnet().encode() * (MAX_RUNS + 1), "1,000 runs"),
    ],
    ids=lambda one: one if isinstance(one, str) else "",
)
def test_what_is_no_log_is_refused_with_its_cause(content, cause):
    with pytest.raises(BadLog, match=cause):
        read_log(content)


def test_huge_lines_and_numbers_do_not_stop_the_reading():
    junk = "".join(f"{one * 200_000}\n" for one in ("9", " ", "[", "\x1b[1", "I0102 "))
    steps = f"Iterations: 0-{'9' * 900} average forward-backward time: 1 ms."
    assert figures(only(junk + caffe(steps, *AVERAGES) + junk)) == (32, 3200, 800)


def test_command_prints_json_and_asks_for_a_missing_batch_size():
    done = command("-", stdin=convnet() + RUNS["tf_cnn, crashed"])
    assert (done.returncode, "--batch-size" in done.stderr) == (0, True)
    assert [run["reason"] for run in json.loads(done.stdout)] == [None, "out_of_memory"]
    done = command("-", "--batch-size", "100", stdin=convnet())
    (run,) = json.loads(done.stdout)
    assert (run["training_throughput"], "text" in run, done.stderr) == (2000, False, "")


def test_command_exits_2_on_bad_input(tmp_path):
    for arguments, cause in (([tmp_path], "Cannot read"), (["-"], "No benchmark")):
        done = command(*arguments, stdin="hello")
        assert (done.returncode, done.stdout, done.stderr.startswith(cause)) == (2, "", True)


def test_command_imports_no_django():
    code = (
        "import sys; from portal.cli import app; app(['read-log', '-'], standalone_mode=False);"
        "sys.exit('django' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code], input=caffe().encode(), check=False)
    assert done.returncode == 0
