"""Uploaded Caffe models: what is refused, and what real Caffe makes of the rest."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.spec.parsing import parse_request
from benchmarks.spec.problems import InvalidRequest
from benchmarks.spec.values import model_text
from benchmarks.workloads.caffe.prototxt import parse
from benchmarks.workloads.networks.caffe_model import slow_down_learning
from benchmarks.workloads.uploads.upload import BadUpload, read_upload
from tests.support.own_models import DEPLOY, DEPLOY_PARAMETERS, OLD_FORMAT, TRAINING


def with_layer(fields):
    return f'{DEPLOY}layer {{ bottom: "prob" top: "more" {fields} }}'


def test_layers_that_share_a_name_all_run_under_names_of_their_own():
    upload = read_upload(with_layer('name: "fc" type: "ReLU"'))
    names = [parse(one).child("layer").value("name") for one in upload.layers]
    assert (names.count("fc"), names.count("fc#2")) == (1, 1)


def test_option_of_a_fork_is_left_out_with_a_note():
    plain, upload = read_upload(DEPLOY), read_upload(f"reduce_buckets: 6\n{DEPLOY}")
    assert upload.layers == plain.layers
    assert ["reduce_buckets" in note for note in upload.notes if note not in plain.notes] == [True]


def refusal(prototxt, **fields):
    with pytest.raises(InvalidRequest) as caught:
        parse_request({"prototxt": prototxt, **fields})
    return " ".join(f"{problem.field}: {problem.message}" for problem in caught.value.problems)


@pytest.mark.parametrize(
    ("prototxt", "words"),
    [
        (
            with_layer('name: "evil" type: "Python"'),
            'Line 19: The layer "evil" is of the type Python, which runs code',
        ),
        (with_layer('name: "p" type: "Python" include { phase: TEST }'), "runs code"),
        (
            with_layer('name: "out" type: "HDF5Output"'),
            '"out" is of the type HDF5Output, which writes',
        ),
        (OLD_FORMAT + 'layers { name: "out" type: HDF5_OUTPUT }', "writes a file"),
        (
            with_layer('name: "i" type: "InfogainLoss" infogain_loss_param { source: "h" }'),
            '"i" touches a file through its source',
        ),
        (with_layer('name: "x" type: "ReLU" type: "Python"'), "exactly one type"),
        (with_layer(r'name: "x" type: "Pyth\157n"'), "unknown type"),
        (with_layer('name: "x" type: "Convolutoin"'), "Did you mean Convolution?"),
        (with_layer('name: "Average Forward pass: 1 ms" type: "ReLU"'), "cannot be used as a name"),
        (with_layer("name: 'a\"' type: 'ReLU'"), "cannot be used as a name"),
        (with_layer('name: "x" type: "PSROIPooling"'), "it is a fork's"),
        (with_layer('name: "x" type: "ReLU6"'), "it is a fork's"),
        (with_layer('name: "x" type: "Relu"'), "Did you mean ReLU?"),
        (DEPLOY + "force_backwards: true", "Line 19: A Caffe network has no field force_backwards"),
        (DEPLOY + 'stage { name: "x" type: "ReLU" }', "has no field stage"),
        (DEPLOY + "relu_param { negative_slope: 1 }", "has no field relu_param"),
        (with_layer('name: "x" type: "ReLU" botom: "fc"'), "Line 19: A layer has no field botom"),
        (
            DEPLOY.replace('bottom: "pool"', 'bottom: "pol"'),
            'Line 16: No earlier layer makes "pol"',
        ),
        (DEPLOY.replace("kernel_w: 3 }", "kernel_w: 3"), 'Line 4: This block has no closing "}"'),
        (
            DEPLOY.replace('"Scale"', "“Scale”"),
            "Line 13: '“' has no meaning in a prototxt. Use straight",
        ),
        (DEPLOY.replace("[5, 3", "[5.5, 3"), "Line 3: dim takes a whole number"),
        (DEPLOY.replace("[5, 3", "[0, 3"), "none may be 0"),
        (TRAINING, "Give it as the input shape"),
        ('net: "train.prototxt"\nbase_lr: 0.01', "This is a solver"),
        ('layers { layer { name: "a" } }', "first format"),
        (with_layer(f"name: 'x' type: 'ReLU' {'x' * 99}_param: [1]"), "Expected a field's name"),
        (with_layer(f"name: 'x' type: 'ReLU' x_param: [{'1,' * 200_000}]"), "100,000 values"),
        (DEPLOY.replace("[5, 3", f"[{'1,' * 99} 3"), "1 to 9 dimensions"),
        ("a {" * 10_000, "nested deeper"),
        ("\n\x0aCaffeNet\x00\x01", "not text"),
        ("#" * 2**21, "may have 1 MiB"),
        ("# only a comment", "no layer"),
        (["layer {}"], "takes one value"),
    ],
    ids=lambda value: ascii(value)[-30:],
)
def test_bad_model_is_refused_with_its_line_and_cause(prototxt, words):
    assert words in refusal(prototxt)


def test_input_shape_that_includes_the_batch_is_refused():
    for model in (DEPLOY, TRAINING):
        assert "Leave the batch size out" in refusal(model, input_shape="64x1x28x28")


def test_frozen_layers_and_other_phases_are_noted():
    frozen = TRAINING.replace("inner_product_param", "param { lr_mult: 0 } inner_product_param")
    notes = " ".join(read_upload(frozen, (1, 28, 28)).notes)
    assert ("are frozen" in notes, "outside its TRAIN phase" in notes) == (True, True)
    assert "frozen" not in " ".join(read_upload(OLD_FORMAT).notes)


@pytest.mark.parametrize(
    ("rate", "frozen"),
    [("0", True), ("0.0f", True), ("0e0", True), ("-0", True), ("0.0F", True), ("1e-3", False)],
)
def test_a_layer_is_frozen_however_its_zero_is_written(rate, frozen):
    text = TRAINING.replace(
        "inner_product_param", f"param {{ lr_mult: {rate} }} inner_product_param"
    )
    assert ("are frozen" in " ".join(read_upload(text, (1, 28, 28)).notes)) == frozen
    model = parse(f'layer {{ type: "InnerProduct" param {{ lr_mult: {rate} }} }}')
    slow_down_learning(model)
    assert model.child("layer").child("param").value("lr_mult") == (rate if frozen else "1e-6")


def test_every_refused_layer_is_named_at_once():
    two = with_layer('name: "a" type: "Python"') + 'layer { name: "b" type: "HDF5Output" }'
    assert re.findall(r'The layer "(\w)"', refusal(two)) == ["a", "b"]


def test_upload_is_a_topology_whose_usual_batch_is_its_own():
    runs = parse_request({"prototxt": DEPLOY}).runs
    assert [(run.workload.title, run.batch_size) for run in runs] == [
        ("Tiny Net (uploaded)", 5),
        ("Tiny Net (uploaded)", 1),
    ]
    assert "topology: With a prototxt" in refusal(DEPLOY, topology="lenet", framework="caffe")


@pytest.mark.parametrize(
    ("kind", "options", "shape"),
    [
        (
            "Data",
            "transform_param { crop_size: 227 } data_param { batch_size: 4 }",
            (4, 3, 227, 227),
        ),
        (
            "ImageData",
            "image_data_param { new_height: 9 new_width: 7 is_color: false }",
            (1, 1, 9, 7),
        ),
        (
            "MemoryData",
            "memory_data_param { batch_size: 2 channels: 6 height: 5 width: 4 }",
            (2, 6, 5, 4),
        ),
        ("DummyData", "dummy_data_param { num: 2 channels: 3 height: 4 width: 5 }", (2, 3, 4, 5)),
        ("Input", "input_param { shape { dim: 7 dim: 100 } }", (7, 100)),
    ],
)
def test_data_layer_tells_the_shape(kind, options, shape):
    data = f'layer {{ name: "in" type: "{kind}" top: "x" {options} }}'
    upload = read_upload(data + 'layer { name: "r" type: "ReLU" bottom: "x" top: "r" }')
    assert upload.inputs[0].shape == shape


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_file_reads_the_same_however_it_was_saved(encoding):
    text = f"# größer\n{DEPLOY}"
    assert model_text(text.replace("\n", "\r\n").encode(encoding)) == text


@settings(derandomize=True, deadline=None, max_examples=400, database=None)
@given(st.sampled_from([DEPLOY, TRAINING, OLD_FORMAT]), st.data())
def test_damaged_model_is_read_or_refused_but_never_crashes(text, data):
    words = re.findall(r"\w+|\S", re.sub("#.*", "", text).replace('"', "").replace("'", ""))
    for _ in range(data.draw(st.integers(1, 3))):
        place = data.draw(st.integers(0, len(words) - 1))
        words[place] = data.draw(st.sampled_from([*words, "", "{ }", ": { }", ": -1"]))
    try:
        assert read_upload(" ".join(words), (1, 28, 28)).caffe_layers(2, nvidia=False)
    except BadUpload as error:
        assert error.problems  # noqa: PT017


@pytest.mark.slow
def test_deployment_model_gets_weights_and_a_whole_backward_pass(framework_bench):
    bench = framework_bench("caffe-cpu")
    outcome = bench.run(framework="caffe", prototxt=DEPLOY, batch_size=3, iterations=2)
    assert outcome.environment["parameters"] == DEPLOY_PARAMETERS
    assert outcome.environment["forward_flops"] == 2 * (8 * 27 * 30 * 30 + 10 * 8 * 15 * 15)
    assert "Top shape: 3 3 32 32" in bench.log
    assert "conv1 needs backward computation" in bench.log
    # With weights of zero, each of the three images would give ten probabilities of 0.1.
    assert float(re.search(r"Initial loss: (\S+)", bench.log)[1]) > 0.31


@pytest.mark.slow
def test_training_model_runs_without_its_files(framework_bench):
    bench = framework_bench("caffe-cpu")
    outcome = bench.run(framework="caffe", prototxt=TRAINING, input_shape=(1, 28, 28), iterations=2)
    assert (outcome.reason, outcome.environment["parameters"]) == ("", 7850)
    assert "/no/such" not in bench.log


@pytest.mark.slow
def test_old_format_keeps_its_frozen_bias_and_its_forced_backward_pass(framework_bench):
    bench = framework_bench("caffe-cpu")
    facts = bench.run(framework="caffe", prototxt=OLD_FORMAT, iterations=2).environment
    assert (facts["parameters"], facts["training_flops"]) == (768, 3 * 2 * 768)
    assert "synthetic/data needs backward computation" in bench.log


@pytest.mark.slow
@pytest.mark.parametrize(
    ("right", "wrong", "shown"),
    [
        ("kernel_h: 3", "kernel_h: 3 group: 2", "Creating layer conv1"),
        ("stride", "strid", '"strid"'),
    ],
)
def test_mistake_that_only_caffe_finds_is_shown_in_its_words(framework_bench, right, wrong, shown):
    bench = framework_bench("caffe-cpu")
    outcome = bench.run(framework="caffe", prototxt=DEPLOY.replace(right, wrong), iterations=1)
    assert outcome.reason == "workload_error"
    assert (shown in " ".join(outcome.excerpt), len(outcome.excerpt) <= 5) == (True, True), outcome


@pytest.mark.slow
def test_layer_in_place_on_the_input_and_a_wish_for_cudnn_do_no_harm(framework_bench):
    bench = framework_bench("caffe-cpu")
    halve = (
        'layer { name: "h" type: "Power" bottom: "data" top: "data" power_param { scale: 0.5 } }'
    )
    model = DEPLOY.replace("layer {", f"{halve} layer {{", 1).replace(
        "kernel_h", "engine: CUDNN kernel_h"
    )
    assert bench.run(framework="caffe", prototxt=model, iterations=1).reason == ""
    assert (
        "h <- data/as_drawn" in bench.log,
        "(in-place)" in bench.log.partition("conv1 <-")[0],
    ) == (True, False)


@pytest.mark.slow
def test_namesakes_and_a_forks_option_run_in_real_caffe(framework_bench):
    bench = framework_bench("caffe-cpu")
    model = "reduce_buckets: 6\n" + with_layer('name: "fc" type: "TanH"')
    assert bench.run(framework="caffe", prototxt=model, iterations=1).reason == ""
    assert "fc#2\tbackward:" in bench.log
