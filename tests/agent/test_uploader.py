"""A host's one uploader."""

from contextlib import ExitStack

import pytest
from django import db
from django.test.utils import CaptureQueriesContext

from benchmarks.agent import uploader as uploading
from benchmarks.agent.execution import claim
from benchmarks.agent.spools import spool_of
from benchmarks.agent.trial_upload import TrialUpload
from benchmarks.agent.uploader import Uploader
from benchmarks.analysis.telemetry import FIELDS
from benchmarks.models import Chunk, TelemetryBlock, Trial
from tests.standin.lab import A100, V100


def add_samples(spool, start, end):
    spool.append_json("samples", *(dict.fromkeys(FIELDS, n) for n in range(start, end)))


def log_of(trial):
    return b"".join(Chunk.read(trial, "log"))


@pytest.fixture
def followed(yard):
    """An uploader, and the uploads of the two running trials that it follows."""
    for card in (V100, A100):
        yard.assigned(gpu_model=card.uuid)
    trials = Trial.objects.select_related("device")
    uploader, uploads = Uploader(), [TrialUpload(one, spool_of(one.job)) for one in trials]
    with ExitStack() as stack:
        for upload in uploads:
            claim(upload.trial)
            stack.enter_context(upload.spool.held())
            stack.enter_context(uploader.following(upload))
        yield uploader, uploads


def test_readings_merge_into_blocks_and_survive_a_change_of_uploader(yard):
    trial = yard.assigned()
    spool = spool_of(trial.job)
    count = 2 * TelemetryBlock.FULL + 100
    with spool.held():
        for first in range(0, count, 420):
            uploader, upload = Uploader(), TrialUpload(trial, spool, resumed=first > 0)
            with uploader.following(upload):
                for start in range(first, first + 420, 70):
                    add_samples(spool, start, start + 70)
                    spool.append("log", f"{start}\n".encode())
                    uploader.upload()
                    stored = TelemetryBlock.read(trial, start)["time"]
                    assert stored == list(range(start, start + 70))
        upload.finish()
    assert TelemetryBlock.read(trial)["power_w"] == list(range(count))
    assert trial.blocks.count() == 3
    assert b"".join(Chunk.read(trial, "log", 3)) == spool.read("log", 3, 2**20)


def test_log_and_steps_are_merged_and_lose_nothing(yard):
    trial = yard.assigned()
    spool = spool_of(trial.job)
    with spool.held():
        for numbers in (range(410), range(410, 450)):
            uploader, upload = Uploader(), TrialUpload(trial, spool, resumed=numbers[0] > 0)
            with uploader.following(upload):
                for number in numbers:
                    spool.append("log", f"{number}\n".encode())
                    steps = {"event": "steps", "seconds": [0.1] * 5, "time": number + 1}
                    spool.append_json("events", steps)
                    uploader.upload()
        upload.finish()
    assert log_of(trial).decode().split() == list(map(str, range(450)))
    assert (len(Chunk.events(trial)), trial.chunks.count() < 70) == (450, True)
    assert TelemetryBlock.read(trial, series="steps")["step_s"] == [0.1] * 2250
    assert trial.blocks.count() == 3


def test_stream_longer_than_one_upload_is_stored_whole_at_the_end(followed):
    _, (upload, _) = followed
    text = b"a line\n" * 2**20
    upload.spool.append("log", text)
    upload.finish()
    assert log_of(upload.trial) == text


def test_readings_of_all_trials_go_in_one_statement(followed):
    uploader, uploads = followed
    uploader.upload()
    for upload in uploads:
        add_samples(upload.spool, 0, 2)
    with CaptureQueriesContext(db.connection) as queries:
        uploader.upload()
    assert [query["sql"].split()[0] for query in queries] == ["INSERT"]
    assert [TelemetryBlock.read(one.trial)["time"] for one in uploads] == [[0, 1], [0, 1]]


def test_what_the_database_did_not_take_is_sent_again(followed, monkeypatch):
    def away(*_):
        raise db.OperationalError

    uploader, (upload, _) = followed
    add_samples(upload.spool, 0, 2)
    upload.spool.append("log", b"first\n")
    with monkeypatch.context() as patch:
        patch.setattr(uploading, "set_unless_locked", away)  # the transaction's last statement
        with pytest.raises(db.OperationalError):
            uploader.upload()
    assert TelemetryBlock.size(upload.trial) == 0
    add_samples(upload.spool, 2, 4)
    uploader.upload()
    uploader.upload()
    assert TelemetryBlock.read(upload.trial)["time"] == [0, 1, 2, 3]
    assert log_of(upload.trial) == b"first\n"


def test_deleted_trial_is_stopped_and_does_not_hold_up_the_others(followed):
    uploader, (deleted, other) = followed
    Trial.objects.filter(pk=deleted.trial.pk).delete()
    for upload in (deleted, other):
        add_samples(upload.spool, 0, 2)
    other.spool.write_progress({"fraction": 0.5})
    uploader.upload()
    assert (deleted.spool.stop_reason(), other.spool.stop_reason()) == ("worker_lost", "")
    assert TelemetryBlock.read(other.trial)["time"] == [0, 1]
    assert Trial.objects.get().progress == {"fraction": 0.5}
