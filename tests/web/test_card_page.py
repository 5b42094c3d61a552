"""A card's health from a trial to its page, and its history wherever it is plugged in."""

from contextlib import closing
from dataclasses import replace

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from benchmarks.agent.device_inventory import Inventory
from benchmarks.agent.recovery import recover
from benchmarks.agent.spools import spool_of
from benchmarks.dispatch.endings import end_trial
from benchmarks.hardware import nvml
from benchmarks.models import Device, HealthRecord, Host
from benchmarks.runner.health_watch import HealthWatch
from benchmarks.runner.plan import Outcome
from benchmarks.upkeep.request_deletion import delete_request
from tests.agent.test_recovery import abandon
from tests.standin.boards import Faults, board_line
from tests.standin.lab import V100
from tests.standin.profiles import server
from tests.support.cast import browser_of, script_of
from tests.support.gpus import REPORT

FIRST, SECOND = CARDS = server(cards=2)


@pytest.fixture
def lab(lab):
    return lab.with_only(*CARDS)


def finished(yard, meanwhile="", then=REPORT, **fields):
    """`meanwhile` is Python that the workload runs first."""
    yard.use(script=f"{meanwhile}\n{then}")
    return yard.finished(**{"gpu_model": FIRST.uuid, **fields}).runs.get()


def planting(yard, card, **faults):
    line = board_line(replace(card, faults=Faults(**faults)), 0)
    path = str(yard.lab.folder / f"{card.uuid}.board")
    return (
        f"import os, pathlib; pathlib.Path({path + '.new'!r}).write_text({line!r}); "
        f"os.replace({path + '.new'!r}, {path!r})"
    )


def sending_xid(yard, card, code):
    return f"open({str(yard.lab.folder / f'{card.uuid}.xid')!r}, 'a').write('{code}\\n')"


def history(user, card, query=""):
    return script_of(user).get(f"/api/v1/devices/{card.uuid}/health{query}").json()["items"]


def card_errors(answer):
    return [one for one in answer["doubts"] if one["reason"] == "card_errors"]


def test_counter_that_rises_is_a_doubt_on_that_card_only(yard):
    on_both = REPORT + 'timing.emit("environment", gpus=2)'
    run = finished(yard, planting(yard, SECOND, ecc_errors=7), on_both, gpu_model="H100", gpus=2)
    api = script_of(yard.owner)
    answer = api.get(f"/api/v1/runs/{run.pk}").json()
    [doubt] = card_errors(answer)
    assert (answer["verdict"], doubt["device"]) == ("suspect", SECOND.uuid)
    assert doubt["text"].startswith("GPU 1: ")
    rises = [(one["device"], one["rose"]) for one in answer["health"]]
    assert rises == [(FIRST.uuid, {}), (SECOND.uuid, {"ecc_corrected": 7})]
    assert api.get(f"/api/v1/devices/{SECOND.uuid}").json()["health"]["ecc_corrected"] == 7
    assert [len(history(yard.owner, card, "?incidents=true")) for card in CARDS] == [0, 1]
    listed = api.get(f"/api/v1/devices/{SECOND.uuid}/runs").json()
    assert [one["id"] for one in listed["items"]] == [run.pk]
    page = browser_of(yard.owner).get(Device.objects.get(pk=SECOND.uuid).get_absolute_url()).text
    assert ("7 corrected ECC errors" in page, f'id="run-{run.pk}"' in page) == (True, True)


def test_lasting_fault_is_a_note_and_no_doubt(yard):
    yard.lab.plant(FIRST, dead_nvlinks=(3,), ecc_errors=40)
    answer = script_of(yard.owner).get(f"/api/v1/runs/{finished(yard).pk}").json()
    assert card_errors(answer) == []
    assert "GPU 0: NVLink 3 is down." in answer["notes"]


def test_failed_trial_keeps_its_health(yard):
    run = finished(yard, sending_xid(yard, FIRST, 48), then="raise SystemExit(1)")
    [record] = history(yard.owner, FIRST)
    assert (run.state, record["run"], record["xids"]) == ("failed", run.pk, {"48": 1})


def test_card_that_falls_off_the_bus_leaves_its_xid_and_its_neighbours_health(yard):
    listed = yard.lab.folder / "cards"
    lost = yard.lab.folder / "lost"
    lost.write_text(FIRST.line() + replace(SECOND, flags="lost").line())
    falls = (
        f"{sending_xid(yard, SECOND, 79)}\nimport os; os.replace({str(lost)!r}, {str(listed)!r})"
    )
    run = finished(yard, falls, "import time; time.sleep(600)", gpu_model="H100", gpus=2)
    [first], [second] = (history(yard.owner, card) for card in CARDS)
    assert (run.reason, first["incidents"], first["after"] is None) == ("device_lost", [], False)
    assert (second["xids"], second["after"]) == ({"79": 1}, None)


@pytest.mark.parametrize("given_up", [False, True])
def test_dead_workers_trial_gets_its_health_from_the_spool(yard, given_up):
    trial = yard.assigned(gpu_model=FIRST.uuid)
    spool = spool_of(abandon().job)
    if given_up:  # as the portal does for a silent host
        end_trial(trial.pk, Outcome("worker_lost", may_linger=True))
    with nvml.session(), HealthWatch([FIRST.uuid], spool).watching():
        pass
    yard.lab.plant(FIRST, remapped_rows=1)
    recover(yard.host)
    assert [one["rose"] for one in history(yard.owner, FIRST)] == [{"remapped_rows": 1}]


def test_card_keeps_its_history_in_another_host(yard, settings):
    before = finished(yard)
    yard.lab.with_only(V100, FIRST)
    Host.objects.update(name="old-rack", seen_at=None)
    settings.BENCHYARD_HOST_NAME = "new-rack"
    settings.BENCHYARD_ENGINES = replace(settings.BENCHYARD_ENGINES, installation="moved")
    with closing(Inventory()) as yard.inventory:
        yard.inventory.report()
        after = finished(yard)
    places = [(one["run"], one["host"], one["index"]) for one in history(yard.owner, FIRST)]
    assert places == [(after.pk, "new-rack", 1), (before.pk, yard.host.name, 0)]
    page = browser_of(yard.owner).get(f"/devices/{FIRST.uuid}/")
    assert [row.place for row in page.context["runs"]] == [
        "new-rack, GPU 1",
        f"{yard.host.name}, GPU 0",
    ]


def test_private_or_deleted_run_leaves_only_the_cards_own_counters(yard, colleague):
    events = "\n".join(sending_xid(yard, FIRST, code) for code in (31, 94))
    run = finished(yard, events, private=True, name="Secret plan")
    [own], [others] = history(yard.owner, FIRST), history(colleague, FIRST)
    assert (own["run"], own["xids"]) == (run.pk, {"31": 1, "94": 1})
    assert (others["run"], others["trial"], others["xids"]) == (None, None, {"94": 1})
    assert script_of(colleague).get(f"/api/v1/devices/{FIRST.uuid}/runs").json()["count"] == 0
    page = browser_of(colleague).get(f"/devices/{FIRST.uuid}/").text
    assert ("Xid 94" in page, "Secret" in page, "/runs/" in page) == (True, False, False)
    delete_request(run.request, yard.owner)
    assert history(yard.owner, FIRST) == [others]


def test_page_is_paged_and_its_queries_do_not_grow(yard):
    def visit(query=""):
        with CaptureQueriesContext(connection) as queries:
            page = browser.get(f"/devices/{FIRST.uuid}/{query}")
        return len(page.context["records"]), len(queries)

    finished(yard)
    browser = browser_of(yard.owner)
    visit()
    _, few = visit()
    record = HealthRecord.objects.get()
    for _ in range(19):
        record.pk = None
        record.save()
    assert (visit(), visit("?health_page=2")) == ((15, few), (5, few))
    assert browser.get("/devices/GPU-unknown%00/").status_code == 404
