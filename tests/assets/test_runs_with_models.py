"""From a request that names a model to the workload that reads it."""

import json
import re
from dataclasses import replace
from datetime import timedelta

import pytest
from django.db import connection

from benchmarks.agent.asset_copies import host_store, work_on_copy
from benchmarks.agent.installs import work_on_install
from benchmarks.agent.recovery import recover
from benchmarks.assets.hub import Hub
from benchmarks.dispatch.endings import cancel_request
from benchmarks.models import (
    AllowedModel,
    AssetAlias,
    AssetCopy,
    Chunk,
    Install,
    Lease,
    Preset,
    Trial,
    clock,
)
from benchmarks.runner.spool import LOG
from benchmarks.spec.problems import InvalidRequest
from benchmarks.submission.intake import draft
from benchmarks.submission.presets import save_preset, submit_due_presets
from benchmarks.submission.retries import retry_failed
from portal.config import ConfigError
from portal.server_config import read_config
from tests.support.cast import browser_of, script_of
from tests.support.gpus import REPORT
from tests.support.hub import SMOL, model_files, put
from tests.support.workers import execute_trial

TOKEN = "hf_secret_of_the_lab"
SHOW = """
import json, os, sys
for name, asset in json.load(open("job.json"))["assets"].items():
    print("SEES", name, sorted(os.listdir(asset["path"])))
print("TOLD", sys.argv[2:], dict(os.environ))
"""


@pytest.fixture
def yard(yard):
    command = "python3 workload.py job.json --gpus={gpus}"
    yard.register({"name": "model", "kind": "model"}, script=SHOW + REPORT, command=command)
    return yard


def fields(model=SMOL, **more):
    return {"topology": "own", "args": {"model": model}, **more}


def refusal_of(yard, model, **more):
    with pytest.raises(InvalidRequest) as raised:
        yard.submit(**fields(model, **more))
    [problem] = raised.value.problems
    assert problem.field == "args.model"
    return problem.message


def model_of(request):
    return dict(request.runs.get().spec.args)["model"]


def log_of(run):
    return b"".join(Chunk.read(run.trials.last(), LOG, 0)).decode()


def test_model_is_pinned_fetched_once_and_recorded_without_its_token(
    yard, hub, settings, monkeypatch
):
    settings.BENCHYARD_HUB = replace(settings.BENCHYARD_HUB, token=TOKEN)
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    extra = {"modeling.py": b"code", "pytorch_model.bin": b"pickle"}
    commit = hub.publish(SMOL, model_files() | extra)
    run, again = (yard.finished(**fields()).runs.get() for _ in range(2))
    assert (run.state, again.state) == ("succeeded", "succeeded")
    assert run.fingerprint["assets"] == model_of(run.request) == f"{SMOL}@{commit}"
    assert "SEES model ['config.json', 'model.safetensors', 'tokenizer.json']" in log_of(run)
    assert "--model=./assets/model'" in log_of(run)
    assert str(run).endswith(f'{SMOL}@{commit[:7]}"')
    assert hub.downloads.count("model.safetensors") == 1
    assert {token for _, token in hub.asked} == {f"Bearer {TOKEN}"}
    assert TOKEN not in log_of(run) + repr(settings.BENCHYARD_HUB)


def test_run_prepares_without_a_card_and_its_page_shows_the_progress(yard):
    run = yard.submit(**fields()).runs.get()
    work_on_install(Install.objects.get().pk)
    AssetCopy.objects.update(state="building", started_at=clock.now(), fetched_bytes=1234)
    run.refresh_from_db()
    assert (run.state, Lease.objects.count()) == ("preparing", 0)
    assert SMOL in run.waiting_for
    page = browser_of(yard.owner).get(run.get_absolute_url()).text
    assert re.search(r'aria-label="Fetching"\s+max="\d+"\s+value="1234"', page)
    recover(yard.host)  # nobody holds its spool, as after a kill
    yard.work()
    run.refresh_from_db()
    assert run.state == "succeeded"


@pytest.mark.slow
def test_damaged_download_fails_the_run_and_a_retry_fetches_the_same_revision(yard, hub):
    request = yard.submit(**fields())
    hub.tamper = lambda path, content: content.replace(b"ww", b"wx")
    yard.work()
    run = request.runs.get()
    assert (run.state, run.reason) == ("failed", "asset_unavailable")
    assert "model.safetensors arrived damaged" in run.detail
    assert not list(host_store().root.glob("*/"))
    hub.tamper = lambda path, content: content
    hub.publish(SMOL, model_files(b"newer"))
    retry = retry_failed(request)
    yard.work()
    assert (retry.runs.get().state, model_of(retry)) == ("succeeded", model_of(request))


def test_cancelled_request_stops_its_fetch(yard, hub):
    cancel_request(yard.submit(**fields()), yard.owner)
    work_on_copy(AssetCopy.objects.get().pk)
    assert AssetCopy.objects.get().state == "gone"
    assert "model.safetensors" not in hub.downloads


@pytest.mark.slow
def test_known_model_runs_with_no_hub_and_an_unknown_one_is_refused(yard, hub):
    first = yard.finished(**fields())
    AssetAlias.objects.update(asked_at=clock.now() - timedelta(days=1))
    hub.status = 503
    second = yard.finished(**fields(SMOL.lower()))
    assert (second.state, model_of(second)) == ("succeeded", model_of(first))
    assert "last seen" in second.notes[0]
    assert "status 503" in refusal_of(yard, f"{SMOL}@v2")


@pytest.mark.slow
def test_new_commit_is_another_configuration(yard, hub):
    first = yard.finished(**fields()).runs.get()
    AssetAlias.objects.update(asked_at=clock.now() - timedelta(days=1))
    hub.publish(SMOL, model_files(b"newer"))
    assert yard.finished(**fields()).runs.get().configuration_key != first.configuration_key


def test_preview_never_asks_the_hub(yard, hub):
    accepted = draft(yard.owner, fields(gpu_model="V100"), to_quote=True, ask_hub=False)
    assert (hub.asked, len(accepted.runs)) == ([], 1)
    assert "when you submit" in accepted.request.notes[0]


def test_preset_asks_the_hub_outside_the_lock(yard, monkeypatch):
    preset = save_preset(Preset(owner=yard.owner), fields(gpu_model="V100"))
    Preset.objects.update(due_at=clock.now())
    AssetAlias.objects.all().delete()
    locked, ask = [], Hub.model
    monkeypatch.setattr(
        Hub, "model", lambda *given: locked.append(connection.in_atomic_block) or ask(*given)
    )
    submit_due_presets()
    assert (locked, preset.requests.count()) == ([False], 1)


def test_only_what_administrators_allow_is_looked_up(yard, hub):
    hub.publish("acme/chat", model_files(3 * 2**30))
    assert "not allowed" in refusal_of(yard, "acme/chat")
    assert hub.asked == []
    rule = AllowedModel.objects.create(pattern="Acme/*", max_size_bytes=2 * 2**30)
    assert re.search("takes 3.0 GiB.* 2.0 GiB", refusal_of(yard, "acme/chat"))
    AllowedModel.objects.filter(pk=rule.pk).update(max_size_bytes=None)
    pinned = model_of(yard.submit(**fields("acme/chat")))
    rule.delete()
    assert "not allowed" in refusal_of(yard, pinned)


def test_model_that_fits_no_card_is_refused_or_left_out_before_any_download(yard, hub):
    card = yard.host.devices.filter(model__contains="V100").first()
    AllowedModel.objects.update(max_size_bytes=None)
    hub.publish(SMOL, model_files(card.memory_bytes))
    assert card.model in refusal_of(yard, SMOL)
    yard.host.devices.filter(kind="gpu").update(model=card.model, memory_bytes=card.memory_bytes)
    request = yard.submit(**fields(gpus=[1, 2]))
    assert [run.spec.gpus for run in request.runs.all()] == [2]
    assert request.left_out[0]["field"] == "args.model"
    assert "model.safetensors" not in hub.downloads


def test_on_the_cpu_a_model_must_fit_the_memory(yard, hub):
    yard.use(device_kind="any")
    hub.publish(SMOL, model_files(2**30))
    assert "limit is 512 MiB" in refusal_of(yard, SMOL, gpu_model="cpu", memory="512M")


def test_name_cannot_lead_out_of_the_folder(yard):
    for name in ("../x", "/etc/passwd", "a/../../b", "a/b@../c", "-x", ".ssh", "a b"):
        assert "is not a name" in refusal_of(yard, name)


@pytest.mark.slow
def test_folder_comes_before_the_hub_and_a_changed_file_is_another_model(yard, hub, lab_folder):
    put(lab_folder.models / SMOL, model_files())
    first = yard.finished(**fields())
    put(lab_folder.models / SMOL, model_files(b"x" * 2000))
    second = yard.submit(**fields())
    assert model_of(first) != model_of(second)
    put(lab_folder.models / SMOL, model_files(b"y" * 2000))
    yard.work()
    assert "has changed since" in second.runs.get().detail
    assert yard.finished(**fields(model_of(first))).state == "succeeded"  # the host still has it
    assert hub.asked == []


def test_data_set_reaches_a_workload_as_prompts(yard, lab_folder):
    put(lab_folder.datasets, {"chat.txt": "Café?\r\n\r\nTea?\r\n".encode("utf-16")})
    show = "import sys; print('READ', open(sys.argv[2].partition('=')[2]).read().split(chr(10)))\n"
    yard.register({"name": "data", "kind": "dataset"}, name="reader", script=show + REPORT)
    run = yard.finished(topology="reader", args={"data": "chat"}).runs.get()
    lines = [json.dumps({"prompt": prompt}) for prompt in ("Café?", "Tea?")]
    assert f"READ {[*lines, '']}" in log_of(run)
    assert run.fingerprint["assets"].startswith("chat.txt@")


@pytest.mark.slow
def test_copy_that_was_changed_on_the_host_is_fetched_again(yard, hub):
    yard.finished(**fields())
    weights = host_store().folder(AssetCopy.objects.get().pinned_id) / "model.safetensors"
    weights.chmod(0o644)
    weights.write_bytes(b"spoilt")
    assert yard.finished(**fields()).state == "succeeded"
    assert weights.read_bytes() == model_files()["model.safetensors"]


def test_copy_is_listed_and_removed_but_never_while_it_is_needed(yard, administrator):
    trial, script = yard.assigned(**fields()), script_of(administrator)
    [copy] = script_of(yard.owner).get("/api/v1/assets").json()["copies"]
    assert (copy["name"], copy["state"], copy["format"]) == (SMOL, "ready", "safetensors")
    assert f"/assets/{copy['id']}/remove/" in browser_of(administrator).get("/stacks/").text
    assert script.post(f"/api/v1/assets/{copy['id']}/remove").status_code == 422
    assert script.post("/api/v1/assets/prune?days=0").json() == []
    execute_trial(trial.pk)
    assert Trial.objects.get().state == "succeeded"
    assert script.post("/api/v1/assets/prune?days=1").json() == []
    browser_of(administrator).post("/installs/prune/", {"days": "0"})
    yard.install()
    assert script.get("/api/v1/assets").json()["copies"] == []
    assert not list(host_store().root.glob("*/"))


def test_bad_token_stops_the_start_without_being_shown(monkeypatch):
    monkeypatch.setenv("HF_TOKEN", f"{TOKEN}\nmore")
    with pytest.raises(ConfigError, match=r"^HF_TOKEN") as raised:
        read_config()
    assert TOKEN not in str(raised.value)


def test_administrator_allows_a_publisher_up_to_a_size(administrator):
    browser, page = browser_of(administrator), "/admin/benchmarks/allowedmodel/add/"
    assert "publisher/*" in browser.post(page, {"pattern": "acme"}).text
    assert browser.post(page, {"pattern": "acme/*", "max_size_bytes": "2G"}).status_code == 302
    assert AllowedModel.objects.get(pattern="acme/*").max_size_bytes == 2 * 2**30
