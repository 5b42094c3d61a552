"""`benchyard simulate`."""

import json
import subprocess
import sys

import pytest

from benchmarks.planner.jobs import jobs_csv
from benchmarks.planner.simulation import POLICIES, Cluster, simulate
from portal import cli
from tests.planner.cast import fixed, jobs

SOME = jobs({}, {"arrival": 3.5}, fixed(30, 40))


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "jobs.csv").write_text(jobs_csv(SOME))

    def command(line):
        monkeypatch.setattr(sys, "argv", ["benchyard", "simulate", *line.split()])
        monkeypatch.setattr(sys, "excepthook", sys.excepthook)  # Typer replaces it
        with pytest.raises(SystemExit) as ended:
            cli.main()
        return ended.value.code, *capsys.readouterr()

    return command


def test_options_reach_the_plan(run, tmp_path):
    status, out, _ = run(
        "jobs.csv --gpus 6 --gpus-per-node 4 --idle-w 20 --turn-on 9 --no-sleep --no-dvfs "
        "--policy lpt+spt --theta 0.9 --schedule out.csv --json"
    )
    plan = simulate(SOME, Cluster(6, 4, 20, 9, None), "lpt+spt", dvfs=False, theta=0.9)
    assert (status, json.loads(out)) == (0, plan.summary())
    assert (tmp_path / "out.csv").read_text() == plan.schedule_csv()


def test_all_policies_are_compared_in_one_table(run):
    status, out, _ = run("jobs.csv --policy all")
    assert (status, [line.split()[0] for line in out.splitlines()[3:]]) == (0, list(POLICIES))


def test_generated_set_can_be_saved_and_gives_the_same_plan_again(run):
    drawn = run("--generate online --seed 3 --load 0.01 --gpus 90 --save-jobs drawn.csv --json")
    assert json.loads(drawn[1])["jobs"] == 36
    assert run("drawn.csv --gpus 90 --json") == drawn


def test_missed_deadline_exits_1_with_the_report_and_the_schedule(run, tmp_path):
    status, out, said = run("jobs.csv --gpus 1 --policy edf+ff --schedule out.csv --json")
    assert (status, json.loads(out)["deadline_misses"]) == (1, 1)
    assert "job j1: No GPU was free in time" in said
    assert len((tmp_path / "out.csv").read_text().splitlines()) == 4


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "either a job file or --generate"),
        ("jobs.csv --generate online", "either a job file or --generate"),
        ("jobs.csv --seed 1", "go with --generate"),
        ("absent.csv", "Cannot read absent.csv"),
        ("jobs.csv --policy edf+sp", 'Did you mean "edf+spt"?'),
        ("jobs.csv --theta 1.5", "Theta must be"),
        ("jobs.csv --gpus-per-node 0", "A node has from 1"),
        ("jobs.csv --policy all --schedule out.csv", "needs one policy"),
        ("jobs.csv --schedule ./jobs.csv", "must be different files"),
        ("jobs.csv --schedule absent/out.csv", "Cannot write"),
    ],
)
def test_bad_input_exits_2_with_the_cause(run, line, cause):
    status, out, said = run(line)
    assert (status, out) == (2, "")
    assert cause in said


def test_command_loads_no_django_and_other_commands_load_no_numpy():
    script = (
        "import sys; from portal import cli; early = 'numpy' in sys.modules\n"
        "cli.app('simulate --generate offline --gpus 9'.split(), standalone_mode=False)\n"
        "print(early, 'numpy' in sys.modules, 'django' in sys.modules)"
    )
    out = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert out.splitlines()[-1] == "False True False"
