"""Eco, the energy-aware policy, quotes of energy, and what is made of a sweep."""

from dataclasses import replace
from datetime import timedelta

import pytest

from benchmarks.answers import results as result_answers
from benchmarks.answers.accounts import Simulation as Simulated
from benchmarks.models import Host, Queue, Simulation, clock
from benchmarks.planner.jobs import read_jobs
from benchmarks.planner.model import voltage
from benchmarks.simulations.simulator import Simulator
from tests.standin.lab import A100, V100
from tests.support.cast import browser_of, script_of
from tests.support.needs import eventually
from tests.support.results import end_with, measured, next_trial

pytestmark = pytest.mark.slow

# By power limit: images a second, and watts.
CURVE = {None: (100, 240), 200: (97, 200), 150: (85, 150), 100: (40, 100)}


@pytest.fixture
def api(yard):
    Host.objects.update(allows_settings=True)
    return script_of(yard.owner)


def drawing(rate, watts, clock_mhz=1380.0):
    phase = {"windows": [[5, 25]], "per_joule": rate / watts, "mean_power_w": watts}
    conditions = {"clock_mhz": clock_mhz, "memory_clock_mhz": 877.0}
    return {
        "phases": {"training": phase},
        "mean_power_w": watts,
        "energy_j": 20 * watts,
        "conditions": conditions,
    }


def swept(yard):
    request = yard.submit(power_limit=[limit or "default" for limit in CURVE])
    for rate, watts in CURVE.values():
        end_with(next_trial(yard), rate, **drawing(rate, watts))
    return request


def in_seconds(seconds):
    return (clock.now() + timedelta(seconds=seconds)).isoformat()


@pytest.mark.parametrize(("seconds", "limit"), [(10**6, 150), (9500, 200), (8300, None)])
def test_eco_takes_the_least_energy_that_meets_the_deadline_and_says_so(yard, api, seconds, limit):
    swept(yard)  # 100,000 steps take 8,000 s as it is, 8,247 s at 200 W and 9,412 s at 150 W
    run = measured(yard, 85, eco=True, iterations=100_000, deadline=in_seconds(seconds))
    assert (run.card_setting.power_limit, run.notes[0][:9]) == (limit, "Eco chose")
    assert ("-26% energy and +18% time" in run.notes[0]) == (limit == 150)
    assert run.against.baseline is None  # it is held against no run of the sweep


def test_eco_never_slows_a_run_that_no_measured_setting_would_finish(yard, api):
    yard.submit(power_limit=150)
    end_with(next_trial(yard), 85, **drawing(85, 150))
    run = measured(yard, "wall_time", eco=True, iterations=1000, wall_time=90)
    assert (run.card_setting.power_limit, "no measured setting fits" in run.notes[0]) == (
        None,
        True,
    )
    fields = {"stack": "simulated", "topology": "lenet", "batch_size": 8, "gpu_model": "V100"}
    fields |= {"power_limit": 150, "iterations": 10**6, "wall_time": 60}
    quote = api.post("/api/v1/quotes", fields, "application/json").json()
    assert quote["energy_kwh"] == pytest.approx(150 * 60 / 3.6e6)


def test_boost_can_be_swept_but_is_never_dropped_for_a_clock(yard, api):
    request = yard.submit(gpu_boost="on,off", gpu_clock=["default", 1000])
    names = [str(run.card_setting) for run in request.runs.all()]
    assert names == ["the card's own settings", "boost off", "1000 MHz"]
    assert "Name no gpu_clock" in request.left_out[0]["reason"]


def test_eco_leaves_time_for_the_rest_of_its_request(yard, api):
    swept(yard)
    yard.submit(eco=True, iterations=100_000, variants=[{}, {}], deadline=in_seconds(19_000))
    assert next_trial(yard).run.card_setting.power_limit == 200


def test_eco_without_measurements_touches_nothing_and_says_what_to_do(yard, api):
    request = yard.finished(eco=True)
    assert 'power limit "all"' in request.notes[0] == request.runs.get().notes[0]
    assert yard.lab.settings(V100) is None


def test_eco_and_set_results_are_never_ranked_with_factory_ones(yard, api):
    swept(yard)
    measured(yard, 85, eco=True)
    board = api.get("/api/v1/leaderboard?topology=lenet").json()
    kinds = sorted(table["about"].partition("told")[2] for table in board["tables"])
    assert kinds == ["", " · eco", " · set power limit or clocks"]


def test_energy_aware_policy_waits_for_the_thriftiest_model_unless_a_deadline_forbids(yard, api):
    measured(yard, 100, gpu_model="V100", how=drawing(100, 240))
    measured(yard, 300, gpu_model="A100", how=drawing(300, 380))
    Queue.objects.filter(name="fast").update(policy="energy_aware")
    asked = {"gpu_model": "any", "queue": "fast", "iterations": 1000}
    assert yard.assigned(**asked, wall_time="30m").device_id == A100.uuid
    assert "A100-SXM4-80GB, which is expected" in yard.submit(**asked).runs.get().waiting_for
    assert yard.assigned(**asked, deadline=in_seconds(600)).device_id == V100.uuid


def test_quote_gives_kilowatt_hours_where_they_are_known(yard, api):
    def quote(**more):
        fields = {"stack": "simulated", "topology": "lenet", "batch_size": 8, "gpu_model": "V100"}
        found = api.post("/api/v1/quotes", {**fields, **more}, "application/json").json()
        return found["energy_kwh"], found["runs_with_energy"]

    assert quote() == (None, 0)
    swept(yard)
    hour = {"iterations": 45_000}
    assert quote(**hour, batch_size=[8, 16], repeats=2) == (pytest.approx(0.48, rel=0.01), 1)
    assert quote(**hour, eco=True)[0] == pytest.approx(0.15 / 0.85, rel=0.01)


def spot_of(api, request, slowdown):
    [spot] = api.get(f"/api/v1/requests/{request.pk}/sweet-spots?slowdown={slowdown}").json()
    return result_answers.SweetSpot(**spot)


def test_sweep_names_the_best_limit_for_each_slowdown(yard, api):
    request = swept(yard)
    best = {slowdown: spot_of(api, request, slowdown).advice for slowdown in (0, 5, 20, 500)}
    assert [one.best.setting["power_limit"] for one in best.values()] == [None, 200, 150, 150]
    assert (best[20].saving, best[20].slowdown) == pytest.approx((0.2647, 0.1765), abs=1e-4)
    spot = spot_of(api, request, 5)
    assert ([point.on_frontier for point in spot.points], spot.fit) == (
        [True] * 3 + [False],
        None,
    )
    text = (
        browser_of(yard.owner).get(f"/requests/{request.pk}/sweet-spot/?slowdown=20").json()["html"]
    )
    assert "26.5% less energy and 17.6% more time" in " ".join(text.split())


def clock_sweep(yard):
    request = yard.submit(gpu_clock=["default", 1200, 1050, 900, 750, 450])
    for mhz in (1380, 1200, 1050, 900, 750, 450):
        core = mhz / 1380
        rate, watts = 100 / (0.25 + 0.75 / core), 80 + 160 * voltage(core) ** 2 * core
        end_with(next_trial(yard), rate, **drawing(rate, watts, mhz))
    return request


def test_estimate_is_against_the_model_and_no_suspect_run_is_fitted_or_advised(yard, api):
    request = clock_sweep(yard)
    own, _, hot, *_ = request.runs.all()
    for run, share in ((own, 0.9), (hot, 2)):  # one drew more than the model says, one far less
        training = replace(run.summary.training, per_joule=run.summary.training.per_joule * share)
        run.summary = replace(run.summary, training=training)
        run.save(update_fields=["summary"])
    request.runs.filter(pk=hot.pk).update(verdict="suspect")
    spot = spot_of(api, request, 20)
    assert (spot.fit.results, spot.fit.suspect) == (4, 1)
    assert spot.advice.best.run != hot.pk
    estimate, fitted_own = spot.fit.estimate, spot.fit.curves[0][-1]
    saving = 1 - estimate.joules_per_item / fitted_own.joules_per_item
    assert estimate.saving == pytest.approx(saving)
    assert fitted_own.joules_per_item < 0.98 * spot.reference.joules_per_item


def test_clock_sweep_is_fitted_within_what_was_measured(yard, api):
    fit = spot_of(api, clock_sweep(yard), 500).fit
    assert fit.time_weights == pytest.approx([0.0025, 0.0075, 0], abs=1e-9)
    assert fit.power_weights == pytest.approx([80, 0, 160], abs=1e-6)
    assert (fit.core_mhz, fit.left_out) == ((750, 1380), 1)
    assert fit.time_error["worst"] < 1e-9
    assert 900 < fit.estimate.core_mhz < 1200


def test_labs_history_is_simulated_in_the_background_with_its_fitted_clocks(yard, api, colleague):
    clock_sweep(yard)
    measured(yard, 100, user=colleague, private=True, how=drawing(100, 240))
    measured(yard, 100, topology="vgg_16", how=drawing(100, 240))
    asked = {"source": "history", "policy": "best, edf+spt", "allowance": 10_000}
    made = api.post("/api/v1/simulations", asked, "application/json").json()
    route = f"/api/v1/simulations/{made['id']}"
    jobs = read_jobs(api.get(f"{route}/jobs.csv").getvalue())
    assert (list(jobs.D * 60), list(jobs.cg)) == (pytest.approx([22.5, 0]), pytest.approx([160, 0]))
    simulator = Simulator()
    eventually(lambda: simulator.tick() or not Simulation.objects.get().is_open)
    done = Simulated(**api.get(route).json())
    assert [(one["policy"], one["cluster"]["gpus"]) for one in done.results] == [
        ("edf+spt", 3),
        ("best", 3),
    ]
    assert done.notes[0].startswith("1 of the 2 jobs have a fitted sweep")
    assert api.get(f"{route}/edf+spt.csv").getvalue().count(b"run-") == 2


@pytest.mark.parametrize(
    ("asked", "field"),
    [
        ({"source": "history"}, "source"),
        ({"source": "file"}, "file"),
        ({"theta": 0}, "theta"),
        ({"idle_w": "nan"}, "idle_w"),
        ({"policy": "edf+fast"}, "policy"),
        ({"gpus": 100_000}, "source"),
        ({"gpu": 4}, "gpu"),
    ],
)
def test_bad_simulation_is_refused_by_its_field(owner, asked, field):
    answer = script_of(owner).post("/api/v1/simulations", asked, "application/json")
    assert [error["field"] for error in answer.json()["errors"]] == [field]
    assert not Simulation.objects.exists()


def test_simulation_of_a_stopped_portal_is_taken_up_again_and_a_deleted_one_is_stopped(yard, api):
    api.post("/api/v1/simulations", {"source": "online"}, "application/json")
    Simulation.objects.update(state="running", heard_at=clock.now() - timedelta(minutes=1))
    (simulator := Simulator()).tick()
    child = simulator._current[1]
    assert child.running
    api.delete(f"/api/v1/simulations/{Simulation.objects.get().pk}")
    simulator.tick()
    assert not child.running
