"""What follows from a field's declaration holds for every field, and so for the next one too."""

import itertools
from datetime import timedelta

import pytest

from benchmarks.spec import configuration
from benchmarks.spec.fields import Role
from benchmarks.spec.files.reading import read_file
from benchmarks.spec.import_fields import read_told
from benchmarks.spec.parsing import parse_request
from benchmarks.spec.problems import InvalidRequest
from benchmarks.spec.revisions import Revision
from benchmarks.spec.schema import DEFAULTS, RUN_FIELDS, RunSpec
from benchmarks.workloads.registered.definition import Registered
from benchmarks.workloads.registry import BUILT_IN
from benchmarks.workloads.uploads.workload import UploadedModel

LEAST = {"framework": "pytorch", "topology": "lenet", "batch_size": 8}
LENET = BUILT_IN["lenet"]
SAMPLES = ("2", "3", "64M", "128M", "on", "off")


def two_values(name):
    """That the field takes, as they are written and as they are read."""
    kind, found = RUN_FIELDS[name].kind, {}
    for written in (*SAMPLES, *kind.words):
        try:
            found.setdefault(kind.read(written), written)
        except ValueError:
            continue
    return {written: read for read, written in itertools.islice(found.items(), 2)}


def problems(given):
    with pytest.raises(InvalidRequest) as caught:
        parse_request(given)
    return [(problem.field, problem.place) for problem in caught.value.problems]


@pytest.mark.parametrize("name", [name for name, field in RUN_FIELDS.items() if field.sweeps])
def test_field_that_sweeps_gives_a_run_for_each_value(name):
    values = two_values(name)
    given = {**LEAST, name: list(values), "project": "engine" if name == "commit" else None}
    runs = parse_request(given, find_revision=lambda *named: Revision(*named, BUILT_IN)).runs
    assert [getattr(run, name) for run in runs] == list(values.values())


@pytest.mark.parametrize("name", RUN_FIELDS)
def test_value_is_written_so_that_it_reads_back_and_survives_storage(name):
    kind = RUN_FIELDS[name].kind
    for value in two_values(name).values():
        assert kind.read(kind.write(value)) == value
        stored = RunSpec(**{name: value}).model_dump_json(exclude_defaults=True)
        assert getattr(RunSpec.model_validate_json(stored), name) == value


@pytest.mark.parametrize("name", RUN_FIELDS)
def test_only_the_configuration_changes_the_key_of_a_baseline(name):
    other = next(value for value in two_values(name).values() if value != DEFAULTS[name])
    keys = {
        configuration.configuration_key(run, LENET) for run in (RunSpec(), RunSpec(**{name: other}))
    }
    is_configuration = RUN_FIELDS[name].role in (Role.WORK, Role.IMPLEMENTATION, Role.CONDITION)
    assert len(keys) == (2 if is_configuration else 1)


def test_keys_stay_what_is_stored_however_many_fields_are_added():
    """If this fails, a default or the rule has changed, and stored keys need a migration."""
    run = RunSpec(**LEAST, gpu_model="T4", soak=timedelta(minutes=1), args=(("b", 1), ("a", "x")))
    keys = [configuration.configuration_key(run, LENET), configuration.work_key(run, LENET)]
    keys += configuration.network_keys([run], LENET)
    assert [key[:12] for key in keys] == ["c7a68b28af4d", "aaad69bea69c", "f519fbec93d4"]


def test_script_is_a_variant_and_an_upload_is_configuration():
    run = RunSpec(**LEAST)
    scripts = [Registered(name="own", title="Own", command="run", script=text) for text in "ab"]
    uploads = [UploadedModel(title="Net", prototxt=text) for text in "ab"]
    assert len({configuration.configuration_key(run, one) for one in scripts}) == 1
    assert len({configuration.work_key(run, one) for one in scripts}) == 2
    assert len({configuration.configuration_key(run, one) for one in uploads}) == 2


@pytest.mark.parametrize(
    "file",
    [
        "framework: pytorch\nworkload: [lenet, vgg19]",
        '{"framework": "pytorch", "topology": "LeNet, VGG-19", "workload": ["lenet", "vgg_19"]}',
        "<r><framework>pytorch</framework><workload>lenet</workload><workload>vgg19</workload></r>",
        "Framework,Topology,Workload\npytorch,lenet,lenet\npytorch,,vgg19",
        "framework: pytorch\ntopology: lenet\nvariants: [{}, {workload: vgg19}]",
    ],
)
def test_workload_is_the_same_field_as_topology(file):
    runs = parse_request(read_file(file)).runs
    assert [run.topology for run in runs if run.batch_size == 1] == ["lenet", "vgg_19"]


def test_workload_and_topology_that_disagree_are_refused_by_their_row():
    plan = "framework,topology,workload\npytorch,lenet,lenet\npytorch,lenet,vgg19"
    assert problems(read_file(plan)) == [("workload", "Row 3")]
    with pytest.raises(InvalidRequest, match="workload"):
        read_told({"topology": "lenet", "workload": "vgg19"})
    assert read_told({"workload": "VGG-19"}).topology == "vgg_19"


def test_answer_has_both_names_and_can_be_sent_back_as_it_is():
    [run] = parse_request({**LEAST, "repeats": 4, "soak": "5m", "gpu_boost": "off"}).runs
    answer = run.as_answered()
    assert (answer["topology"], answer["workload"]) == ("lenet", "lenet")
    assert parse_request(answer).runs == (run,)
