"""The shipped catalogue against cards of several generations."""

from dataclasses import replace

import pytest

from benchmarks.models.catalogue import Stack, shipped_stacks
from benchmarks.scheduling.abilities import has_tensor_cores
from benchmarks.scheduling.admission import admit
from benchmarks.scheduling.demand import options
from benchmarks.scheduling.fleet import Fleet
from benchmarks.spec.parsing import parse_request
from benchmarks.spec.problems import InvalidRequest
from tests.scheduling.cast import CPU, device
from tests.support.own_models import DEPLOY

CARDS = {"M40": "5.2", "P100": "6.0", "V100": "7.0", "A100": "8.0", "B200": "10.0"}
STACKS = [Stack(pk=n, name=name, **f) for n, (name, f) in enumerate(shipped_stacks().items())]
LAB = Fleet(
    (CPU, *(device(name, name, capability, driver="580.65") for name, capability in CARDS.items())),
    {stack.pk: stack.view() for stack in STACKS},
)


def admitted(lab=LAB, **fields):
    return admit(parse_request({"topology": "lenet", "batch_size": 8, **fields}).runs, lab)


def chosen(lab=LAB, **fields):
    runs = admitted(lab, **fields).runs
    return [
        (o.device.id, lab.stacks[o.stack_id].name) for r in runs for o in options(r.demand, lab)
    ]


def refusal(lab=LAB, **fields):
    with pytest.raises(InvalidRequest) as caught:
        admitted(lab, **fields)
    return str(caught.value)


@pytest.mark.parametrize("stack", STACKS, ids=str)
def test_shipped_stack_is_valid_and_untried_unless_ci_runs_it(stack):
    stack.full_clean(validate_unique=False, validate_constraints=False)
    assert [stack.recipe(engine) for engine in stack.engines]
    assert stack.untried == (stack.device_kind == "gpu" or not stack.local_recipe)


@pytest.mark.parametrize(
    ("fields", "stack"),
    [
        ({"framework": "pytorch", "gpu_model": "B200"}, "pytorch-2.14-cuda13.2"),
        ({"framework": "pytorch", "gpu_model": "V100"}, "pytorch-2.14-cuda12.6"),
        ({"framework": "pytorch", "gpu_model": "V100", "engine": "local"}, "pytorch-2.10-cuda12.8"),
        ({"framework": "pytorch", "gpu_model": "A100", "cuda": "11.8"}, "pytorch-2.3-cuda11.8"),
        ({"framework": "tensorflow", "gpu_model": "M40"}, "tensorflow-2.15-cuda12.2"),
        ({"framework": "nvidia caffe", "gpu_model": "M40", "cudnn": "cudnn-5.1"}, "nvcaffe-cuda8"),
        ({"framework": "caffe", "gpu_model": "P100", "precision": "fp16"}, "nvcaffe-20.03"),
        ({"framework": "caffe", "gpu_model": "A100"}, "caffe-source-cuda12"),
        ({"prototxt": DEPLOY, "topology": None, "gpu_model": "V100"}, "nvcaffe-20.03"),
    ],
)
def test_run_gets_the_newest_stack_that_can_do_it(fields, stack):
    assert chosen(**fields) == [(fields["gpu_model"], stack)]


def test_any_keeps_to_cards_that_have_the_precision():
    assert [card for card, _ in chosen(framework="pytorch", precision="bf16")] == ["A100", "B200"]


def test_sweep_of_precisions_stays_on_one_stack():
    found = chosen(framework="caffe", gpu_model="P100", precision=["fp32", "fp16"])
    assert found == [("P100", "nvcaffe-20.03")] * 2


@pytest.mark.parametrize(
    ("model", "capability", "driver", "cuda"),
    [
        ("H100", "9.0", "570.148.08", "12.8"),
        ("B200", "10.0", "570.124.06", "12.8"),
        ("H100", "9.0", "535.183.01", "12.2"),
    ],
)
def test_caffe_has_a_stack_for_each_long_lived_driver(model, capability, driver, cuda):
    lab = replace(LAB, devices=(device(model, model, capability, driver=driver),))
    assert chosen(lab, framework="caffe") == [(model, f"caffe-source-cuda{cuda}")]


def test_tensorflow_on_a_card_newer_than_its_wheels_is_offered_with_a_note():
    [note] = admitted(framework="tensorflow", gpu_model="B200").notes
    assert "no machine code for the B200" in note
    assert not admitted(framework="tensorflow", gpu_model="A100").notes


def test_older_driver_gets_an_older_cuda():
    lab = replace(LAB, devices=(device("A100", "A100", "8.0", driver="470.82"),))
    assert chosen(lab, framework="pytorch") == [("A100", "pytorch-2.3-cuda11.8")]
    assert refusal(lab, stack="pytorch-2.13-cuda13.0") == (
        "stack: PyTorch 2.13 (CUDA 13.0) needs driver 580, and host1 has 470.82; "
        "use pytorch-2.3-cuda11.8 or pytorch-1.13-cuda11.6."
    )


@pytest.mark.parametrize(
    ("fields", "answer"),
    [
        (
            {"stack": "nvcaffe-20.03", "gpu_model": "A100"},
            "stack: NVIDIA Caffe 20.03 does not support the A100 (compute capability 8.0); "
            "use caffe-source-cuda12, caffe-source-cuda12.8 or caffe-source-cuda12.2, "
            "or choose the P100 or the V100.",
        ),
        (
            {"framework": "caffe", "topology": "vit_b_16", "gpu_model": "cpu"},
            "topology: Caffe has no layers for ViT-B/16; use TensorFlow or PyTorch.",
        ),
        (
            {"framework": "pytorch", "precision": "bf16", "gpu_model": "V100"},
            "precision: bf16 needs compute capability 8.0, and the V100 has 7.0; "
            "use fp32 or fp16, or choose the A100, the B200 or the CPU.",
        ),
        (
            {"framework": "pytorch", "precision": "tf32", "gpu_model": "cpu"},
            "precision: tf32 exists only on NVIDIA GPUs; "
            "use fp32, fp16 or bf16, or choose the A100 or the B200.",
        ),
        (
            {"framework": "bvlc caffe", "precision": "fp16", "gpu_model": "P100"},
            "precision: BVLC Caffe 1.0 (CUDA 8) cannot compute in fp16; use fp32 or nvcaffe-20.03.",
        ),
        (
            {"framework": "caffe", "weight_update": True, "gpu_model": "cpu"},
            "weight_update: Caffe is timed by `caffe time`, which never updates the weights; "
            "use TensorFlow or PyTorch, or leave weight_update off.",
        ),
        (
            {"framework": "pytorch", "prototxt": DEPLOY, "topology": None, "gpu_model": "cpu"},
            "topology: A prototxt runs only in Caffe; use Caffe.",
        ),
        (
            {"framework": "caffe", "batch_size": "max", "gpu_model": "cpu"},
            'memory: On a CPU, "max" fills the memory limit. Set one, such as 4G.',
        ),
    ],
)
def test_impossible_combination_is_answered_with_what_would_work(fields, answer):
    assert refusal(**fields) == answer


def test_cuda_in_a_lab_without_a_gpu_is_refused_by_that_field():
    answer = refusal(replace(LAB, devices=(CPU,)), framework="pytorch", cuda="12")
    assert answer.startswith(
        "cuda: PyTorch 2.14 (CUDA 12.6) is not for a CPU (the lab has no GPU); use pytorch-cpu"
    )


def test_tensorflow_1_is_only_for_registered_workloads():
    assert "runs only registered workloads" in refusal(
        cuda="10.0", framework="tensorflow", gpu_model="V100"
    )


def test_what_no_stack_can_do_is_refused_even_before_a_host_joins():
    assert "no layers for ViT" in refusal(
        replace(LAB, devices=()), framework="caffe", topology="ViT-B/16"
    )


def test_what_differs_from_the_usual_is_noted():
    notes = admitted(framework="caffe", topology="mobilenet_v2", gpu_model="A100").notes
    assert [("without cuDNN" in note, "ReLU6" in note) for note in notes] == [
        (True, False),
        (False, True),
    ]


@pytest.mark.parametrize(
    ("model", "capability", "expected"),
    [("Tesla T4", "7.5", True), ("GeForce GTX 1660", "7.5", False), ("NVIDIA T1000", "7.5", False)],
)
def test_not_every_turing_card_has_tensor_cores(model, capability, expected):
    assert has_tensor_cores(device("id", model, capability)) == expected
