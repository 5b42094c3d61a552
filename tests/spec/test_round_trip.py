"""A request means the same in every format, however it was saved and typed."""

import random

import pytest

from benchmarks.spec.files import yaml_file
from benchmarks.spec.files.reading import read_file
from benchmarks.spec.parsing import parse_request
from benchmarks.spec.planned import Origin
from benchmarks.spec.runs_to_sweep import fold
from tests.spec import formats

SWEPT = {
    "framework": ["caffe", "tensorflow", "pytorch"],
    "topology": ["lenet", "resnet_50", "vgg_19", "vit_b_16", "alexnet_group2", "all"],
    "batch_size": [1, 32, 64, 128, 1024, "default", "max"],
    "precision": ["fp32", "tf32", "bf16"],
    "cuda": ["8.0", "12.6", "11"],
    "cudnn": ["9.10", "9.1", "5"],
    "gpu_model": ["Tesla M40", "cpu", "all", "A100"],
    "host": ["rack-1", "büro"],
    "power_limit": [150, 250],
}
SINGLE = {
    "iterations": [10, 2500, "auto"],
    "warmup": [0, 5],
    "profiling": [True, False],
    "weight_update": [True, False],
    "gpu_boost": ["on", "off"],
    "engine": ["docker", "local"],
    "wall_time": ["1:30:00", "90s", "1.5h", 600],
    "memory": ["512M", "1.5 GB"],
}
OF_REQUEST = {
    "name": ["Größe & <Tempo>", 'He said "no"; twice, even', "null: #1", "2027", "off"],
    "budget": ["12.50", 3, 0.25],
    "deadline": ["2031-03-04 05:06", "2031-03-04T05:06:07+02:00"],
    "queue": ["fast", "batch"],
    "private": [True, False],
}
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]


def some_fields(rng, share):
    swept = {
        n: rng.sample(v, rng.choice([1, 1, 2])) for n, v in SWEPT.items() if rng.random() < share
    }
    single = {name: rng.choice(pool) for name, pool in SINGLE.items() if rng.random() < share}
    return {name: one if len(one) > 1 else one[0] for name, one in swept.items()} | single


def some_request(rng):
    request = {"framework": "pytorch", "topology": "googlenet", **some_fields(rng, 0.5)}
    request |= {name: rng.choice(pool) for name, pool in OF_REQUEST.items() if rng.random() < 0.6}
    if variants := [some_fields(rng, 0.25) or {"warmup": 1} for _ in range(rng.choice([0, 2, 3]))]:
        request["variants"] = variants
    return request


def untidy(request, rng):
    """Stray case, spaces and separators in names, and decimal commas."""
    case = rng.choice([str.upper, str.title, str.lower])
    separator = rng.choice([" ", "-", "", "_"])

    def name(text):
        return case(text.replace("_", separator))

    def value(field, one):
        if isinstance(one, list):
            return [value(field, entry) for entry in one]
        if field == "variants":
            return fields(one)
        if field in ("framework", "topology", "precision", "engine"):
            return f" {name(one)} "
        return str(one).replace(".", ",") if field in ("budget", "wall_time", "memory") else one

    def fields(layer):
        return {name(field): value(field, one) for field, one in layer.items()}

    return fields(request)


def files(request, rng):
    title = [["Plan for the first quarter"]]
    for written, tidy in ((request, True), (untidy(request, rng), False)):
        above = [] if tidy else title
        texts = {
            "json": formats.as_json(written),
            "yaml": formats.as_yaml(written),
            "xml": formats.as_xml(written),
            "csv": formats.as_csv(written, "," if tidy else rng.choice(";\t,"), above),
        }
        for ending, text in texts.items():
            saved = (
                text.encode() if tidy else text.replace("\n", "\r\n").encode(rng.choice(ENCODINGS))
            )
            yield saved, rng.choice([f"request.{ending}", ""])
        yield formats.workbook([*above, *[[]] * len(above), *formats.rows_of(written)]), ""


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(seed, marks=pytest.mark.full) for seed in (50, 100, 150))]
)
@pytest.mark.slow
def test_request_reads_back_the_same_from_every_format(seed):
    for rng in map(random.Random, range(seed, seed + 50)):
        request = some_request(rng)
        meant = parse_request(request)
        for content, name in files(request, rng):
            assert parse_request(read_file(content, name)) == meant, (request, content)


def test_runs_fold_into_a_file_that_gives_them_again_in_order():
    for rng in map(random.Random, range(200)):
        runs = [run.but(origin=Origin()) for run in parse_request(some_request(rng)).runs]
        text = yaml_file.write(fold([run.as_fields() for run in runs], {"name": "Again"}))
        again = parse_request(read_file(text, "again.yaml"))
        assert [run.but(origin=Origin()) for run in again.runs] == runs, text


def test_plain_sweep_folds_into_its_lists():
    sweep = {"framework": ["tensorflow", "pytorch"], "topology": "lenet", "batch_size": [8, 16]}
    runs = [run.as_fields() for run in parse_request(sweep).runs]
    assert fold(runs, {}) == {**sweep, "precision": "fp32", "gpu_model": "any"}
