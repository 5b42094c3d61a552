import html
import re

import lxml.html
import pytest
from django.db import connection
from django.template.loader import render_to_string
from django.test.utils import CaptureQueriesContext

from benchmarks.models import Chunk, Device, Request, Run, Stack
from tests.standin.lab import A100, BLIND, V100
from tests.support.cast import browser_of
from tests.support.gpus import REPORT


@pytest.fixture
def browser(yard):
    return browser_of(yard.owner)


def form_in(page):
    return lxml.html.fromstring(page.text).get_element_by_id("request-form")


def listed(page):
    return [int(number) for number in re.findall(r'id="run-(\d+)"', page.text)]


def test_form_as_it_comes_can_be_submitted(browser):
    form = form_in(browser.get("/requests/new/"))
    answer = browser.post("/requests/new/", dict(form.form_values()))
    run = Run.objects.get()
    assert answer["Location"] == f"/runs/{run.pk}/"
    assert (run.topology, run.spec.gpu_model) == ("resnet_50", A100.name)
    assert "open" not in form.find(".//details").attrib


def test_form_suggests_lenet_where_there_is_only_a_cpu(browser):
    Device.objects.filter(kind="gpu").update(enabled=False)
    form = form_in(browser.get("/requests/new/"))
    assert [form.fields[name] for name in ("framework", "topology", "batch_size")] == [
        "caffe",
        "lenet",
        "64",
    ]
    assert form.inputs["gpu_model"].value_options == ["cpu"]
    assert form.inputs["cuda"].value_options == [""]


def test_stack_choices_set_apart_what_the_card_cannot_run(browser, yard):
    def cuda(gpu_model):
        query = {"framework": "caffe", "gpu_model": gpu_model, "cuda": "8.0"}
        page = lxml.html.fromstring(browser.get("/requests/new/stacks/", query).text)
        menu = page.get_element_by_id("id_cuda")
        return menu.value, menu.xpath("option/@value"), menu.xpath("optgroup/option/@value")

    yard.host.engines = ["docker", "local"]
    yard.host.save(update_fields=["engines"])
    too_new = ["12.9", "12.8", "12.2"]
    assert cuda(BLIND.name) == ("8.0", ["", "10.2", "8.0"], too_new)
    assert cuda(V100.name) == ("8.0", ["", "10.2"], [*too_new, "8.0"])
    assert cuda("cpu") == ("", [""], [])


@pytest.mark.parametrize(
    ("card", "precision", "hint"),
    [
        (A100, "fp32", "tensor cores of the NVIDIA A100-SXM4-80GB unused; tf32, fp16 or bf16"),
        (V100, "fp32", "unused; fp16 would use them"),
        (V100, "fp16", ""),
        (BLIND, "fp32", ""),
    ],
)
def test_preview_says_when_fp32_leaves_tensor_cores_unused(browser, card, precision, hint):
    query = {"stack": "simulated", "topology": "lenet", "gpu_model": card.name}
    text = browser.get("/requests/new/preview/", {**query, "precision": precision}).text
    assert (hint in text, "tensor cores" in text, "batch 64" in text) == (True, bool(hint), True)


def test_two_frameworks_are_offered_no_source_that_only_one_has(browser):
    assert "bvlc" in browser.get("/requests/new/stacks/?framework=caffe&gpu_model=cpu").text
    assert "bvlc" not in browser.get("/requests/new/stacks/?framework=all&gpu_model=cpu").text


def test_errors_stand_beside_their_fields_with_the_input_intact(browser):
    entered = {"framework": "tensorflow", "topology": "vgg_19", "gpu_model": V100.name}
    entered |= {"batch_size": "many", "wall_time": "<soon>", "name": "Mine", "private": "on"}
    form = form_in(browser.post("/requests/new/", entered))
    assert entered.items() <= dict(form.form_values()).items()
    errors = {node.get("id"): node.text_content() for node in form.xpath(".//div[@class='error']")}
    assert set(errors) == {"id_batch_size_error", "id_wall_time_error"}
    assert '"<soon>"' in errors["id_wall_time_error"]
    assert "open" in form.find(".//input[@name='wall_time']").xpath("ancestor::details")[0].attrib
    assert not Request.objects.exists()


def test_preview_lists_the_runs_and_stores_nothing(browser):
    query = {"framework": "tensorflow", "topology": "lenet", "gpu_model": V100.name}
    text = browser.get("/requests/new/preview/", query).text
    assert re.findall(r"batch (\d+)", text) == ["64", "1"]
    assert "simulated will be installed first" in text
    assert not Request.objects.exists()


def test_run_again_is_a_new_run_on_the_same_model_and_stack(browser, yard, colleague):
    run = yard.finished(gpu_model="any", stack=None, framework="tensorflow", warmup=0).runs.get()
    browser_of(colleague).post(f"/runs/{run.pk}/again/")
    again = Run.objects.last()
    assert (again.request.owner, again.spec.warmup) == (colleague, 0)
    assert (again.spec.gpu_model, again.spec.stack) == (run.device.model, "simulated")
    edit = re.search(r'href="([^"]+)">Edit a copy', browser.get(f"/runs/{run.pk}/").text)[1]
    fields = form_in(browser.get(html.unescape(edit))).fields
    assert (fields["warmup"], fields["stack"], fields["profiling"]) == ("0", "simulated", None)


def test_run_again_that_the_fleet_cannot_take_says_why(browser, yard):
    request = yard.finished()
    Stack.objects.update(enabled=False)
    page = browser.post(f"/requests/{request.pk}/again/")
    assert "No stack has the name" in page.text
    assert Request.objects.count() == 1


def test_history_searches_filters_sorts_and_pages(browser, yard, colleague):
    done = yard.finished(name="Driver upgrade", topology="vgg_19").runs.get().pk
    theirs = [run.pk for run in yard.submit(colleague, batch_size=list(range(1, 31))).runs.all()]

    def found(query):
        return listed(browser.get(f"/history/?{query}"))

    assert found("") == theirs[::-1][:25]
    assert found("page=2") == found("page=99") == [*theirs[:5][::-1], done]
    for query in (
        "q=UPGRADE+vgg-19",
        "state=succeeded",
        "owner=me",
        "topology=vgg_19",
        f"q=%23{done}+driver",
    ):
        assert found(query) == [done]
    assert found("sort=-training")[0] == found("sort=training")[0] == done
    assert found("q=nothing") == found("state=odd") == found("q=%00") == []


@pytest.mark.parametrize("url", ["/", "/history/", "/requests/{}/"])
@pytest.mark.slow
def test_queries_do_not_grow_with_the_rows(browser, yard, url):
    def count(request):
        with CaptureQueriesContext(connection) as queries:
            browser.get(url.format(request.pk))
        return len(queries)

    assert count(yard.finished()) == count(yard.finished(batch_size=[1, 2, 3, 4]))


def test_live_answers_carry_only_what_is_new(browser, yard):
    trial = yard.finished().runs.get().trials.get()
    url = f"/runs/{trial.run_id}/live/"
    first = browser.get(url).json()
    end = first["log"]["offset"]
    Chunk.objects.create(trial=trial, stream="log", offset=end, end=end + 5, data=b"more\n")
    cursor = {"source": first["source"], "log": end, "samples": 1}
    second = browser.get(url, cursor).json()
    assert (second["log"], second["open"]) == (
        {"text": "more\n", "offset": end + 5, "replace": False},
        False,
    )
    assert second["telemetry"]["columns"]["time"] == first["telemetry"]["columns"]["time"][1:]
    assert browser.get(url, {**cursor, "source": "install"}).json()["log"]["replace"]


def test_new_readings_alone_go_only_to_those_who_may_see_the_run(browser, yard, colleague):
    hidden, public = (yard.finished(private=one).runs.get().trials.get() for one in (True, False))
    url = f"/runs/{hidden.run_id}/live/"
    times = browser.get(url).json()["telemetry"]["columns"]["time"]
    readings = browser.get(url, {"readings_of": hidden.pk, "samples": 1}).json()
    assert (readings["columns"]["time"], readings["offset"]) == (times[1:], len(times))
    for run_id in (hidden.run_id, public.run_id):
        refused = browser_of(colleague).get(f"/runs/{run_id}/live/", {"readings_of": hidden.pk})
        assert refused.status_code == 404


def test_former_administrator_loses_a_private_runs_news_at_once(yard, colleague):
    run = yard.finished(private=True).runs.get()
    browser = browser_of(colleague)
    for administers, status in ((True, 200), (False, 404)):
        colleague.is_superuser = administers
        colleague.save()
        assert browser.get(f"/runs/{run.pk}/live/").status_code == status


def test_run_whose_number_no_database_can_hold_is_not_found(browser):
    assert browser.get(f"/runs/{10**30}/").status_code == 404


def test_lists_show_time_left_and_each_verdict(browser, yard):
    request = yard.finished()
    assert "too short a window" in browser.get(request.get_absolute_url()).text
    request.runs.update(doubts=[], verdict="clean", notes=["The card was capped."])
    assert "Suspect:" not in browser.get("/history/").text
    yard.assigned().move("running", progress={"left_s": 75})
    text = browser.get("/history/").text
    assert (text.count("Clean, with 1 note"), text.count("about 1 min 15 s left")) == (1, 1)


def test_list_counts_the_cards_that_a_waiting_run_names():
    waiting = {"spec": {"gpu_model": f"{V100.uuid}+{A100.uuid}"}}
    cell = render_to_string("runs/cells/device.html", {"record": waiting})
    assert "asked for 2 named cards" in cell


def test_request_page_stops_polling_when_it_has_ended(browser, yard):
    url = yard.submit().get_absolute_url()
    assert browser.get(url, headers={"HX-Request": "true"}).status_code == 200
    yard.work()
    assert browser.get(url, headers={"HX-Request": "true"}).status_code == 286


def test_failed_run_shows_its_cause_and_advice_as_text(browser, yard):
    yard.use(script="raise SystemExit('<b>CUDA out of memory')" + REPORT)
    page = browser.get(yard.finished(name="<i>mine").runs.get().get_absolute_url()).text
    assert "Use a smaller batch size" in page
    assert ("&lt;b&gt;CUDA" in page, "<b>CUDA" in page, "<i>mine" in page) == (True, False, False)


def test_times_are_in_the_users_zone(browser, yard):
    browser.post("/accounts/", {"name": "Ada", "time_zone": "Asia/Tokyo"})
    assert " JST" in browser.get(yard.submit().get_absolute_url()).text


@pytest.mark.parametrize(
    "url", ["/", "/requests/new/", "/accounts/password/change/", "/admin/", "/none/"]
)
def test_every_page_of_a_simulation_says_so(administrator, settings, url):
    assert "Simulated." not in browser_of(administrator).get(url).text
    settings.BENCHYARD_SIMULATED = True
    assert "Simulated." in browser_of(administrator).get(url).text
