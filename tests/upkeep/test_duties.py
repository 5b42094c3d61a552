"""Periodic jobs that sleep until the database holds work for them."""

import time

from accounts import outbox
from accounts.models import Mail
from benchmarks.background import duties
from benchmarks.background.duties import Duty, on_duty
from benchmarks.models import Lab, Request
from tests.support.needs import eventually


def test_job_runs_only_while_it_has_rows_and_once_more(transactional_db, monkeypatch):
    def send():
        seen.append(Mail.objects.all().delete()[0])

    monkeypatch.setattr(duties, "_WATCH_SECONDS", 0.05)
    Lab.stamp()
    seen, idle = [], []
    mail = Duty("Mail", send, Mail.objects.all())
    with on_duty([mail, Duty("Idle", lambda: idle.append(1), Request.objects.all())]):
        time.sleep(0.2)
        assert seen == []
        outbox.enqueue("owner@example.com", "Subject", "Body")
        eventually(lambda: seen[:2] == [1, 0])
        time.sleep(0.3)
        calls = len(seen)
        time.sleep(0.2)
    assert (len(seen), idle) == (calls, [])
