"""Power limits and clocks on stand-in cards: set, refused, and put back."""

import pytest

from benchmarks.agent.execution import claim
from benchmarks.agent.recovery import recover
from benchmarks.agent.spools import spool_of
from benchmarks.hardware import nvml, nvml_control
from benchmarks.hardware.settings import Setting
from benchmarks.models import Device, Host, Lease, Run, Trial
from benchmarks.spec.problems import InvalidRequest
from tests.standin.lab import A100, M40, V100
from tests.support.cast import browser_of
from tests.support.gpus import REPORT
from tests.support.workers import execute_trial

UNTOUCHED = [0] * 5


@pytest.fixture
def allowed(yard):
    Host.objects.update(allows_settings=True)
    return yard


def seen_by(yard, card):
    """The workload reports what was set on its card while it ran."""
    path = yard.lab.folder / f"{card.uuid}.set"
    yard.use(script=REPORT.replace("device=", f"seen=open({str(path)!r}).read(), device="))


@pytest.mark.parametrize(
    ("card", "fields", "seen"),
    [
        (V100, {"power_limit": "150 W"}, [150_000, 0, 0, 0, 0]),
        (V100, {"gpu_clock": 1000, "memory_clock": 877}, [0, 1005, 0, 0, 0]),  # the nearest step
        (V100, {"gpu_boost": "off"}, [0, 1230, 0, 0, 0]),
        (
            A100,
            {"gpu_clock": 900, "memory_clock": 405, "power_limit": 200},
            [200_000, 900, 405, 0, 0],
        ),
    ],
)
def test_setting_holds_for_the_trial_alone(allowed, card, fields, seen):
    seen_by(allowed, card)
    run = allowed.finished(gpu_model=card.uuid, **fields).runs.get()
    assert list(map(int, run.trials.get().environment["seen"].split())) == seen
    assert allowed.lab.settings(card) == UNTOUCHED
    assert run.fingerprint.get("held_clock_mhz") == (seen[1] or None)


def test_old_card_takes_application_clocks_and_gets_its_former_ones_back(lab):
    lab.change(V100, major=M40.major)
    for before in (UNTOUCHED, [180_000, 0, 0, 1305, 877]):
        (lab.folder / f"{V100.uuid}.set").write_text(" ".join(map(str, before)))
        journal = []
        with nvml.session():
            nvml_control.Controls(V100.uuid, journal.append).apply(Setting(120, 900))
            assert lab.settings(V100) == [120_000, 0, 0, 900, 877]
            nvml_control.undo(V100.uuid, journal[-1])
        assert lab.settings(V100) == before


def test_way_back_is_written_down_before_each_change(lab):
    states = []
    with nvml.session():
        controls = nvml_control.Controls(
            A100.uuid, lambda undos: states.append((len(undos), lab.settings(A100)))
        )
        controls.apply(Setting(200, 900))
    assert states == [(1, None), (2, [200_000, 0, 0, 0, 0])]


def test_without_a_setting_or_eco_no_card_is_touched(allowed):
    allowed.finished(gpu_boost="on", gpu_model="all", power_limit="default")
    assert [allowed.lab.settings(card) for card in allowed.lab.cards] == [None] * 3


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        (
            {"power_limit": [150, 900]},
            "power_limit: The Tesla V100-PCIE-32GB takes 100 to 250 W, not 900",
        ),
        ({"power_limit": 300}, "takes 100 to 250 W, not 300"),
        ({"gpu_clock": 1400}, "takes 405 to 1380 MHz, not 1400"),
        ({"memory_clock": 405}, "takes 877 MHz, not 405"),
        ({"gpu_model": "P1000", "power_limit": 150}, "no power limit that can be set"),
        ({"gpu_model": "P1000", "gpu_clock": "all"}, "no power limit or clocks"),
        ({"gpu_model": "P1000", "eco": True}, "eco: The Quadro P1000 has no power limit or clocks"),
        ({"gpu_model": "any", "power_limit": "all"}, "A range belongs to one GPU model"),
        ({"gpu_model": "cpu", "gpu_boost": "off"}, "Only a GPU"),
        ({"eco": True, "power_limit": 150}, "Name none"),
    ],
)
def test_value_that_the_card_cannot_take_is_refused_with_the_reason(allowed, fields, words):
    with pytest.raises(InvalidRequest, match=words):
        allowed.submit(**fields)


def test_card_with_only_clocks_takes_eco_and_the_sweep_that_eco_advises(allowed):
    card = Device.objects.get(pk=V100.uuid)
    Device.objects.filter(pk=card.pk).update(ranges=card.ranges | {"power_w": []})
    with pytest.raises(InvalidRequest, match="reports no range"):
        allowed.submit(power_limit="all")
    assert 'GPU clock "all"' in allowed.submit(eco=True).notes[0]
    assert allowed.submit(gpu_clock="all").runs.count() > 2


@pytest.mark.parametrize("fields", [{"power_limit": "all"}, {"gpu_boost": "off"}, {"eco": True}])
def test_host_without_the_right_is_refused(yard, fields):
    with pytest.raises(InvalidRequest, match="An administrator can allow it"):
        yard.submit(**fields)


def test_waiting_run_is_not_started_once_the_right_is_taken_away(allowed):
    request = allowed.submit(power_limit=150)
    Host.objects.update(allows_settings=False)
    allowed.work()
    assert "may change its settings" in request.runs.get().waiting_for


def test_worker_that_is_not_root_fails_the_run_and_blames_no_card(allowed):
    allowed.lab.change(V100, flags="no-root")
    run = allowed.finished(power_limit=150).runs.get()
    assert (run.reason, "only to root" in run.detail, run.measured) == (
        "setting_refused",
        True,
        False,
    )
    assert not Device.objects.filter(failures__gt=0).exists()
    assert not Lease.objects.filter(released_at=None).exists()


def test_nothing_runs_on_a_card_until_its_settings_are_back(allowed):
    trial = allowed.assigned(power_limit=150)
    following = allowed.submit()
    claim(trial)
    with (spool := spool_of(trial.job)).held(), nvml.session():  # a worker that then dies
        controls = nvml_control.Controls(
            V100.uuid, lambda undos: spool.write_undos(V100.uuid, undos)
        )
        controls.apply(Setting(150))
    allowed.lab.change(V100, flags="no-root")
    recover(allowed.host)
    assert (allowed.lab.settings(V100)[0], Trial.objects.count()) == (150_000, 1)
    Lease.objects.all().delete()  # as restoring a backup would
    allowed.install()
    execute_trial(Trial.objects.get(state="assigned").pk)
    assert "not been restored" in Device.objects.get(pk=V100.uuid).blocked
    allowed.lab.change(V100, flags="")
    recover(allowed.host)
    assert (allowed.lab.settings(V100), following.runs.get().state) == (UNTOUCHED, "queued")
    assert not spool.folder.exists()


def test_one_click_sweeps_the_range_on_the_same_card_after_a_reference(allowed):
    run = allowed.finished().runs.get()
    browser = browser_of(allowed.owner)
    assert "Sweep power limits" in browser.get(run.get_absolute_url()).text
    for field, values in (
        ("power_limit", [None, 230, 205, 185, 165, 145, 120, 100]),
        ("gpu_clock", [None, 1380, 1245, 1095, 960, 825, 690, 540, 405]),
    ):
        url = browser.post(f"/runs/{run.pk}/sweep/", {"field": field}).url
        swept = Run.objects.filter(request=url.split("/")[2])
        assert [one.spec.as_fields()[field] for one in swept] == values
        assert {(one.demand["device"], one.interleave_group) for one in swept} == {(V100.uuid, 0)}


def test_form_takes_typed_limits_and_gives_them_back_in_a_copy(allowed):
    browser = browser_of(allowed.owner)
    fields = {"framework": "tensorflow", "stack": "simulated", "topology": "lenet", "batch_size": 8}
    url = browser.post(
        "/requests/new/",
        {**fields, "gpu_model": V100.name, "power_limit": "150,200", "gpu_boost": "off"},
    ).url
    assert [str(run.card_setting) for run in Run.objects.all()] == [
        "150 W, boost off",
        "200 W, boost off",
    ]
    copy = browser.get(f"/requests/new/?request={url.split('/')[2]}").text
    assert ('value="150, 200"' in copy, '<option value="off" selected' in copy) == (True, True)
