from dataclasses import replace

import pytest

from benchmarks.scheduling.admission import admit
from benchmarks.scheduling.demand import options
from benchmarks.spec.parsing import parse_request
from benchmarks.spec.problems import InvalidRequest
from tests.scheduling.cast import CPU, H100, P100, V100, V100_B, fleet, server


def admitted(lab, **fields):
    usual = {"framework": "tensorflow", "topology": "lenet", "batch_size": 8}
    return admit(parse_request({**usual, **fields}).runs, lab)


def places(lab, **fields):
    """For each run, its (device, stack, engine) options."""
    return [
        [(o.device.id, lab.stacks[o.stack_id].name, o.engine) for o in options(run.demand, lab)]
        for run in admitted(lab, **fields).runs
    ]


def test_any_is_the_cpu_only_where_the_lab_has_no_gpu():
    assert places(fleet(CPU), framework="caffe") == [[("cpu-1", "caffe-cpu", "docker")]]
    offline = replace(P100, usable=False)
    assert places(fleet(CPU, offline), framework="caffe") == [[("GPU-p", "caffe-8", "docker")]]


def test_engine_is_local_where_docker_does_not_answer():
    assert places(fleet(replace(V100, engines=("local",)))) == [[("GPU-v", "tf-new", "local")]]


@pytest.mark.parametrize(
    ("asked", "devices"),
    [
        ("v100", [["GPU-v", "GPU-w"]]),
        ("gpu-W", [["GPU-w"]]),
        ("all", [["GPU-h"], ["GPU-v", "GPU-w"]]),
        ("each", [["GPU-v"], ["GPU-w"], ["GPU-h"]]),
        (["V100", "Tesla V100"], [["GPU-v", "GPU-w"]]),
    ],
)
def test_gpu_model_picks_cards(asked, devices):
    found = places(fleet(CPU, V100, V100_B, H100), gpu_model=asked)
    assert [[option[0] for option in run] for run in found] == devices


def test_run_meant_for_docker_does_not_move_when_docker_falls_silent():
    [run] = admitted(fleet(V100)).runs
    assert options(run.demand, fleet(replace(V100, engines=("local",)))) == []


def test_copy_of_a_stack_does_not_become_the_default():
    lab = fleet(H100)
    lab = replace(lab, stacks={9: replace(lab.stacks[4], id=9, name="a-copy"), **lab.stacks})
    assert places(lab)[0][0][1] == "tf-new"


def test_one_stack_serves_the_whole_request_where_one_can():
    found = places(fleet(P100, V100), gpu_model="all")
    assert [run[0][1] for run in found] == ["tf-old", "tf-old"]


def test_stacks_that_must_differ_come_with_a_warning():
    [note] = admitted(fleet(P100, H100), gpu_model="all").notes
    assert "tf-new on NVIDIA H100, tf-old on Tesla P100" in note


def test_any_keeps_to_a_model_that_can_run_every_run():
    found = places(fleet(P100, V100), framework="all")
    assert [[option[0] for option in run] for run in found] == [["GPU-p"], ["GPU-p"]]


@pytest.mark.parametrize(("cuda", "stack"), [("11", "tf-old"), ("cuda-12.5", "tf-new")])
def test_cuda_narrows_the_stack(cuda, stack):
    assert places(fleet(V100), cuda=cuda)[0][0][1] == stack


def test_request_waits_for_the_first_host_to_join():
    [run] = admitted(fleet(), framework="caffe").runs
    assert [option.device for option in options(run.demand, fleet(CPU))] == [CPU]


def test_caffe_user_is_told_that_warm_up_cannot_be_set():
    assert "one untimed pass" in admitted(fleet(CPU), framework="caffe", warmup=5).notes[0]


@pytest.mark.parametrize(
    ("fields", "field", "words"),
    [
        ({"gpu_model": "A100"}, "gpu_model", "Choose from: NVIDIA H100, Tesla P100, cpu"),
        ({"gpu_model": "a"}, "gpu_model", "could be any of"),
        ({"host": "host2"}, "host", 'Did you mean "host1"'),
        ({"cuda": "10"}, "cuda", "There is: 11.2, 12.5"),
        ({"source": "nvidia"}, "source", "with the framework tensorflow has the source"),
        ({"memory": "1T"}, "memory", "has 64.0 GiB"),
        ({"framework": "caffe", "engine": "local", "gpu_model": "P100"}, "engine", "no recipe"),
        (
            {"framework": "caffe", "gpu_model": "H100"},
            "gpu_model",
            "caffe-8 does not support the NVIDIA H100 (compute capability 9.0); "
            "use TensorFlow, or choose the Tesla P100 or the CPU.",
        ),
    ],
)
def test_what_cannot_run_is_refused_with_what_would(fields, field, words):
    with pytest.raises(InvalidRequest) as caught:
        admitted(fleet(CPU, P100, H100), **fields)
    [problem] = caught.value.problems
    assert problem.field == field
    assert words in problem.message


def test_driver_that_is_too_old_is_named():
    with pytest.raises(InvalidRequest, match=r"needs driver 525, and host1 has 470\.82"):
        admitted(fleet(replace(V100, driver="470.82")), stack="tf-new")


RACKS = fleet(CPU, *server(8), *server(2, host=2), V100, replace(V100_B, host_id=2, host="host2"))


def refused(lab, **fields):
    with pytest.raises(InvalidRequest) as caught:
        admitted(lab, **fields)
    return caught.value.problems[0]


def test_count_that_no_host_has_is_refused_with_the_counts_that_there_are():
    problem = refused(RACKS, gpus=16)
    assert problem.field == "gpus"
    for count in ("8 × NVIDIA H100 on host1", "2 × NVIDIA H100 on host2", "1 × Tesla V100"):
        assert count in problem.message
    assert "H100" not in refused(RACKS, gpus=2, gpu_model="V100").message


def test_sweep_of_counts_keeps_to_a_model_and_a_host_that_have_the_largest():
    admission = admitted(RACKS, gpus="1,2,4,8,16")
    found = {(run.demand.models, run.demand.hosts) for run in admission.runs}
    assert found == {((H100.model,), ("host1",))}
    assert [run.demand.gpus for run in admission.runs] == [1, 2, 4, 8]
    assert [one.run.gpus for one in admission.left_out] == [16]


def test_caffe_on_several_is_left_out_and_the_cpu_takes_ranks_up_to_a_limit():
    admission = admitted(RACKS, framework="caffe", gpu_model="cpu", gpus=[1, 2])
    [left_out] = admission.left_out
    assert (left_out.problem.field, "Caffe" in left_out.problem.message) == ("gpus", True)
    lab = replace(RACKS, stacks={4: replace(RACKS.stacks[4], device_kind="any")})
    assert places(lab, gpu_model="cpu", gpus=64) == [[("cpu-1", "tf-new", "docker")]]
    assert "64 ranks" in refused(lab, gpu_model="cpu", gpus=65).message


def test_named_cards_imply_the_count_in_any_case_and_spacing():
    uuids = [f"GPU-{at}bcdef00-aaaa-4aaa-8aaa-000000000000" for at in range(8)]
    lab = fleet(*(replace(card, id=uuids[card.index]) for card in server(8)))
    [run] = admitted(lab, gpu_model=" + ".join(reversed(uuids)).upper()).runs
    assert (run.spec.gpus, run.demand.exact_devices) == (8, tuple(reversed(uuids)))


@pytest.mark.parametrize(
    ("fields", "field", "words"),
    [
        ({"gpu_model": "1-0+1-1", "gpus": 3}, "gpus", "names 2 cards"),
        ({"gpu_model": "1-0+1-0"}, "gpu_model", "twice"),
        ({"gpu_model": "1-0+"}, "gpu_model", "each side"),
        ({"gpu_model": "1-0+1-77"}, "gpu_model", "1-77"),
        ({"gpu_model": "1-0+2-0"}, "gpu_model", "one host"),
        ({"gpu_model": "1-0+GPU-v"}, "gpu_model", "one model"),
        ({"gpu_model": "1-0", "gpus": 2}, "gpu_model", "one card"),
        ({"gpu_model": "each", "gpus": 2}, "gpu_model", "one card"),
        ({"gpus": 0}, "gpus", "1"),
    ],
)
def test_cards_that_cannot_make_one_run_are_refused(fields, field, words):
    problem = refused(RACKS, **fields)
    assert (problem.field, words in problem.message) == (field, True)
