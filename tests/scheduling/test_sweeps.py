"""Where a sweep's runs go, and which of them are left out."""

from dataclasses import replace

import pytest

from benchmarks.scheduling.selection import unknown_to
from benchmarks.scheduling.snapshot import Affinity
from benchmarks.spec.problems import InvalidRequest
from tests.scheduling.cast import (
    H100,
    P100,
    V100,
    V100_B,
    decide,
    device,
    fleet,
    leases,
    request,
    run,
)
from tests.scheduling.test_admission import admitted

ELSEWHERE = device("GPU-x", V100.model, "7.0", host=2)
LAB = [V100, V100_B, ELSEWHERE, replace(H100, host_id=2, host="host2")]


def placed(devices=LAB, affinity=None, **fields):
    runs = admitted(fleet(*devices), **{"batch_size": [1, 2, 3, 4], **fields}).runs
    sweep = request(affinity=affinity or Affinity())
    return decide(devices, [run(sweep, one.demand) for one in runs])


def cards(*args, **fields):
    return sorted(lease[0] for lease in leases(placed(*args, **fields)) if lease)


@pytest.mark.parametrize(
    ("fields", "used"),
    [
        ({"gpu_model": "V100"}, "v w"),
        ({}, "v w"),
        ({"gpu_model": "V100", "host": "any"}, "v w x"),
        ({"gpu_model": "V100", "host": ["host1", "host2"]}, "v w x"),
        ({"gpu_model": "all"}, "h v w"),
        ({"gpu_model": "each"}, "h v w x"),
    ],
)
def test_sweep_crosses_models_and_hosts_only_where_they_were_swept(fields, used):
    assert cards(**fields) == [f"GPU-{name}" for name in used.split()]


def test_run_that_waits_beside_an_idle_card_says_why():
    assert "keeps to one host, host1" in placed(gpu_model="V100")[-1].why


def test_sweep_lets_go_of_a_host_that_has_gone():
    affinity = Affinity(hosts=((V100.model, "host2"),))
    assert cards(affinity=affinity, gpu_model="V100") == ["GPU-x"]
    gone = [V100, V100_B, replace(ELSEWHERE, usable=False)]
    assert cards(gone, affinity, gpu_model="V100") == ["GPU-v", "GPU-w"]


def test_combination_that_cannot_exist_is_left_out_with_its_reason():
    admission = admitted(fleet(P100), framework="all", topology=["lenet", "vit_b_16"])
    assert [str(one.spec) for one in admission.runs] == [
        *("LeNet on Caffe, batch 8", "LeNet on TensorFlow, batch 8"),
        "ViT-B/16 on TensorFlow, batch 8",
    ]
    [left_out] = admission.left_out
    assert str(left_out.run) == "ViT-B/16 on Caffe, batch 8"
    assert "Caffe has no layers for ViT-B/16" in left_out.problem.message


def test_request_with_nothing_left_is_refused_with_every_reason():
    with pytest.raises(InvalidRequest) as caught:
        admitted(fleet(P100), framework="all", topology="vit_b_16", precision="bf16")
    assert [problem.field for problem in caught.value.problems] == ["topology", "precision"]


def test_named_stack_waits_for_docker_but_a_choice_left_open_is_refused():
    lab = fleet(replace(P100, engines=("local",)))
    admission = admitted(lab, framework="caffe", cuda="8")
    assert (admission.runs[0].demand.engine, "only in Docker" in admission.notes[0]) == (
        "docker",
        True,
    )
    for fields in ({"framework": "caffe"}, {"stack": "tf-old", "engine": "docker"}):
        with pytest.raises(InvalidRequest, match="Docker does not answer"):
            admitted(lab, **fields)


@pytest.mark.parametrize(
    ("asked", "model", "matches"),
    [
        ("P100", "Quadro P1000", False),
        ("A10", "NVIDIA A100-SXM4-80GB", False),
        ("L40", "NVIDIA L40S", False),
        ("H200", "NVIDIA GH200 480GB", False),
        ("a100 sxm4", "NVIDIA A100-SXM4-80GB", True),
        ("rtx4090", "NVIDIA GeForce RTX 4090", True),
        ("quad", "Quadro P1000", True),
    ],
)
def test_name_of_another_card_is_no_part_of_this_one(asked, model, matches):
    assert (unknown_to(fleet(device("GPU-1", model, "8.0")), "gpu_model", asked) is None) == matches
