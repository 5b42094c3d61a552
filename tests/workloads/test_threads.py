"""The field `threads`, from a request to the framework and back to its results."""

import csv
import io
import json
import re

import pytest

from benchmarks.agent.execution import _plan
from benchmarks.models import Stack
from benchmarks.spec.problems import InvalidRequest
from benchmarks.web.sweep_chart import sweep_chart
from tests.support.cast import browser_of, script_of
from tests.support.results import end_with, next_trial

COUNTING = {
    "pytorch": "import torch; print('THREADS', torch.get_num_threads())",
    # It does not say how many it has, so they are counted. NumPy's own are kept out of the count.
    "tensorflow": """
import os
os.environ["OPENBLAS_NUM_THREADS"] = "1"
import tensorflow as tf
tf.matmul(tf.ones([300, 300]), tf.ones([300, 300]))
print("THREADS", len(os.listdir("/proc/self/task")))
""",
}


@pytest.mark.slow
@pytest.mark.parametrize(
    "framework", ["pytorch", pytest.param("tensorflow", marks=pytest.mark.full)]
)
def test_framework_has_the_threads_that_were_asked_for(framework_bench, framework):
    bench, counts = framework_bench(f"{framework}-cpu"), []
    for threads in (2, 67):  # more than most machines have cores
        bench.run(COUNTING[framework], framework=framework, options={"threads": threads})
        counts.append(int(re.search(r"THREADS (\d+)", bench.log)[1]))
    assert counts[1] - counts[0] == 65


def test_workload_that_would_ignore_it_refuses_it(yard):
    yard.register()
    Stack.objects.create(**yard.lab.stack(name="a-caffe", framework="caffe"))
    for fields in ({"topology": "own", "batch_size": 1}, {"stack": "a-caffe"}):
        with pytest.raises(InvalidRequest) as refused:
            yard.submit(threads=2, **fields)
        assert [problem.field for problem in refused.value.problems] == ["threads"]


def test_sweep_of_it_takes_turns_and_is_charted_compared_and_exported(yard):
    request, told = yard.submit(threads="1, 4", repeats=2), []
    while trial := next_trial(yard):
        job = _plan(trial, trial.device, "").job
        told.append(json.loads(next(job.workload.stages(job)).files["job.json"])["threads"])
        end_with(trial, 100 * told[-1] + trial.number)
    assert told == [1, 4, 1, 4]
    one, four = request.runs.all()
    assert (one.standing, four.standing) == ("baseline", "baseline")
    assert str(four).endswith("threads 4")

    chart, api = sweep_chart(request, {}), script_of(yard.owner)
    [series] = chart["series"]
    assert (chart["x"], [point["x"] for point in series["points"]]) == ("Threads", [1, 4])
    assert api.get(f"/api/v1/comparison?requests={request.pk}").json()["varying"] == ["threads"]
    assert api.get(f"/api/v1/runs/{four.pk}").json()["threads"] == 4
    export = f"/api/v1/requests/{request.pk}/export"
    table = io.StringIO(api.get(f"{export}.csv").getvalue().decode("utf-8-sig"))
    assert [row["Threads"] for row in csv.DictReader(table)] == ["1", "4"]
    assert b"threads: [1, 4]" in api.get(f"{export}.yaml").getvalue()
    form = browser_of(yard.owner).get(f"/requests/new/?request={request.pk}").text
    assert re.search(r'name="threads"\s+value="1, 4"', form)
