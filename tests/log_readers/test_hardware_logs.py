"""nccl-tests and `dcgmi diag -j`, in the layouts of public samples, with figures of our own."""

import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from benchmarks.log_readers import BadLog, read_log
from tests.support.cast import browser_of, script_of

H100 = "NVIDIA H100 80GB HBM3"
END = "# Out of bounds values : 0 OK\n# Avg bus bandwidth    : 301.5 \n#\n"


def nccl(ranks=8, start="", operation="sum      -1", check="0", column="#wrong", end=END, bus=None):
    bus = bus or 2 * (ranks - 1) / ranks
    rows = ""
    for size, in_place in ((2**28, 200), (2**29, 240), (2**30, 260)):
        rows += f"{size:12} {size // 4:13}     float  {operation}"
        for gb_s in (0.9 * in_place, in_place):
            rows += f" {size / gb_s / 1e3:.1f} {gb_s:.2f} {gb_s * bus:.2f} {check}"
        rows += "\n"
    devices = "".join(
        f"#  Rank {rank:2} Group  0 Pid  71 on  node{rank // 8} device  {rank % 8} [0x1b] {H100}\n"
        for rank in range(ranks)
    )
    return (
        f"{start}# nThread 1 nGpus 8 minBytes {2**28} maxBytes {2**30} step: 2(factor) iters: 20\n"
        f"#\n# Using devices\n{devices}#\n#          out-of-place          in-place\n"
        f"#  size  count  type  redop  time  algbw  busbw {column}  time  algbw  busbw {column}\n"
        f"{rows}{end}"
    )


def dcgm_3(status="Pass"):
    def pcie(gpu):
        said = [
            f"GPU {gpu} GPU to Host bandwidth:\t\t26.{gpu} GB/s",
            "Host to GPU bandwidth:\t24 GB/s",
        ]
        return {"gpu_id": str(gpu), "status": "Pass", "info": said}

    memory = {"gpu_id": "1", "status": status, "warnings": [{"warning": "A DBE on GPU 1"}]}
    tests = [
        {"name": "Denylist", "results": [{"gpu_ids": "0,1", "status": "PASS"}]},
        None,
        {"name": "Inforom", "results": [{"status": "Pass"}]},
        {"name": "PCIe", "results": [pcie(0), pcie(1)]},
        {"name": "GPU Memory", "results": [{"gpu_id": "0", "status": "Skip"}, memory]},
    ]
    document = {
        "DCGM GPU Diagnostic": {"test_categories": [{"category": "Hardware", "tests": tests}]},
        **{"Driver Version Detected": "550.90.07", "GPU Device IDs": ["2330", "2330"]},
        **{"GPU Device Serials": {"0": "1650000000010", "1": "1650000000011"}, "version": "3.3.6"},
    }
    return json.dumps(document, indent="\t", separators=(",", " : "))


def dcgm_4(summary="Pass"):
    result = {"entity_group": "GPU", "entity_group_id": 1, "entity_id": 3, "status": "Pass"}
    result["info"] = ["GPU 3 calculated at approximately 48250.50 gigaflops during this test"]
    test = {"name": "diagnostic", "results": [result], "test_summary": {"status": summary}}
    entity = {"entity_id": 3, "device_id": "20b2", "serial_num": "1320000000003"}
    return json.dumps(
        {
            "DCGM Diagnostic": {"test_categories": [{"category": "Hardware", "tests": [test]}]},
            "entity_groups": [{"entity_group": "GPU", "entities": [entity]}],
            "metadata": {"Driver Version Detected": "570.148.08", "version": "4.2.3"},
        }
    )


def runs_in(text):
    return read_log(text.encode())


@pytest.mark.parametrize(
    "log",
    [
        nccl(),
        nccl(operation="sum", check="5e-07", column="error"),
        nccl(end=""),
        nccl().replace("\n", "\r\n"),
        "".join(
            f"[1,0]<stdout>:{line}\n[1,1]<stdout>:node1:7 NCCL INFO\n"
            for line in nccl().splitlines()
        ),
        "".join(f"> {line}\n" for line in nccl().splitlines()),
    ],
    ids=["new", "old", "without its end", "windows", "mpirun", "quoted"],
)
def test_all_reduce_gives_its_largest_message_in_place_and_its_curve(log):
    (run,) = runs_in(log)
    assert (run.state, run.topology, run.gpus, run.device_model) == (
        "succeeded",
        "all_reduce",
        8,
        H100,
    )
    assert run.metrics == {"bus_bandwidth": 455, "algorithm_bandwidth": 260}
    assert [p.value for p in run.parts if p.metric == "bus_bandwidth"] == [350, 420, 455]
    assert run.args == {"size_mib": "1024"}


@pytest.mark.parametrize(
    ("log", "topology"),
    [
        (nccl(2), "all_reduce"),
        (nccl(bus=7 / 8), "nccl-collective"),
        (nccl(bus=1, operation="sum 0"), "nccl-collective"),
        (nccl(bus=1).replace(" 0\n", " N/A\n"), "nccl-collective"),
        (nccl(start="# Collective test starting: alltoall_perf\n", bus=7 / 8), "nccl-alltoall"),
        (nccl(start="$ ./build/reduce_scatter_perf -g 8\n", bus=7 / 8), "nccl-reduce_scatter"),
    ],
)
def test_another_collective_is_never_filed_as_all_reduce(log, topology):
    assert [run.topology for run in runs_in(log)] == [topology]


def test_runs_follow_one_another_and_each_fails_by_itself():
    crashed = (
        nccl().partition("   268435456")[0] + "node0: Test NCCL failure common.cu:1005 'error'\n"
    )
    cut_off = nccl(end="").rpartition("  1073741824")[0]
    runs = runs_in(nccl(16) + nccl(check="12") + crashed + nccl(1, bus=1e-9) + cut_off)
    assert [run.reason for run in runs] == [
        "",
        "wrong_result",
        "workload_error",
        *["incomplete"] * 2,
    ]
    assert (runs[0].gpus, runs[0].args["hosts"]) == (16, 2)


def test_a_list_of_ranks_that_was_shortened_gives_no_count():
    (run,) = runs_in("".join(one for one in nccl(16).splitlines(True) if "node1" not in one))
    assert (run.gpus, "lists 8 ranks" in run.notes[0]) == (None, True)


def test_a_diagnostic_has_a_run_for_each_gpu_and_fails_only_the_one_at_fault():
    sound, bad = runs_in(f"Successfully ran diagnostic for group.\n{dcgm_3('Fail')}\n$ exit\n")
    assert sound.metrics == {
        **{"failed_tests": 0, "warnings": 0, "passed_tests": 3},
        **{"download_bandwidth": 26.0, "upload_bandwidth": 24},
    }
    assert (sound.state, sound.device_model, sound.notes) == (
        "succeeded",
        H100,
        ["Not run: GPU Memory."],
    )
    assert (bad.reason, bad.detail) == ("failed_diagnostic", "GPU Memory: A DBE on GPU 1")
    assert (bad.environment["serial"], bad.environment["driver"]) == ("1650000000011", "550.90.07")


def test_version_4_is_read_and_a_failure_that_names_no_gpu_counts():
    (run,) = runs_in(dcgm_4())
    assert (run.label, run.environment["serial"]) == ("GPU 3", "1320000000003")
    assert run.metrics["compute"] == pytest.approx(48.2505)
    assert [run.reason for run in runs_in(dcgm_4("Fail"))] == ["failed_diagnostic"]


def test_a_diagnostic_that_ran_nothing_or_is_damaged_does_not_pass():
    (run,) = runs_in('{"DCGM Diagnostic" : {"runtime_error" : "No engine", "version" : "4.4.2"}}')
    assert (run.state, run.detail) == ("failed", "No engine")
    with pytest.raises(BadLog, match="cut off"):
        runs_in(dcgm_3()[:-200])
    with pytest.raises(BadLog, match="status"):
        runs_in(dcgm_3("Failed"))
    with pytest.raises(BadLog, match="test_categories"):
        runs_in('{"DCGM Diagnostic": {"test_categories": 5}}')


def test_they_are_imported_shown_and_corrected_like_any_other_log(owner):
    api, browser = script_of(owner), browser_of(owner)
    texts = (nccl(), dcgm_3("Fail"), nccl(start="all_gather_perf\n", bus=7 / 8))
    files = [SimpleUploadedFile(f"{n}.log", text.encode()) for n, text in enumerate(texts)]
    request = api.post("/api/v1/imports", {"file": files}).json()
    reduced, sound, bad, gathered = runs = request["runs"]
    assert (reduced["workload"], reduced["gpus"], reduced["bus_bandwidth"]) == (
        "all_reduce",
        8,
        455,
    )
    assert (sound["failed_tests"], bad["state"], gathered["bus_bandwidth"]) == (0, "failed", 227.5)
    for path in (
        *(f"/runs/{run['id']}/" for run in runs),
        f"/requests/{request['id']}/export.xlsx",
    ):
        answer = browser.get(path)
        assert (answer.status_code, bool(answer.getvalue())) == (200, True)
    assert "1650000000010" in browser.get(f"/runs/{sound['id']}/").text
    correction = f"/api/v1/runs/{reduced['id']}/correction"
    assert api.post(correction, {"topology": "logged"}, "application/json").status_code == 422
    corrected = api.post(correction, {"gpu_model": "H100"}, "application/json").json()
    assert (corrected["device_model"], corrected["gpus"]) == ("H100", 8)


def test_a_smaller_message_never_stands_in_for_a_row_that_other_output_broke():
    start = f"{2**30:12} {2**28:13}     float  sum      -1"
    (run,) = runs_in(nccl().replace(start, f"{start}node0:71:71 [0] NCCL INFO AllReduce\n"))
    assert (run.state, run.reason, "NCCL_DEBUG_FILE" in run.detail) == (
        "failed",
        "incomplete",
        True,
    )
