"""Retries, slow receivers and chats, against real servers on loopback."""

import json
import socket
import ssl
import subprocess
from datetime import timedelta

import pytest
from django.utils import timezone
from standardwebhooks import Webhook as Verifier

from accounts.models import Mail
from benchmarks.dispatch.quarantine import quarantine
from benchmarks.models import Delivery, Webhook
from benchmarks.upkeep.notices import hand_out_notices
from benchmarks.webhooks import editing, signed
from benchmarks.webhooks.sender import Sender, forget_old_deliveries
from tests.standin.lab import A100, V100
from tests.support.needs import program
from tests.support.results import measured
from tests.webhooks.cast import TOKEN, Receiver, deliver, subscribed


@pytest.fixture
def webhook(yard, administrator, receiver):
    """One event waits for it."""
    webhook = subscribed(administrator, receiver.url)
    quarantine(V100.uuid, "It is on fire.")
    hand_out_notices()
    return webhook


def pause_after_an_attempt():
    Delivery.objects.update(due_at=timezone.now())
    deliver()
    delivery = Delivery.objects.get()
    return delivery.due_at and (delivery.due_at - delivery.tried_at).total_seconds()


def test_failed_delivery_is_tried_again_ever_later_as_the_same_message(webhook, receiver):
    receiver.status = 500
    assert [pause_after_an_attempt() for _ in range(3)] == [5, 10, 20]
    deliver()
    assert (len(receiver.calls), Delivery.objects.get().state) == (3, "retrying")
    receiver.status = 204
    assert pause_after_an_attempt() is None
    delivery = Delivery.objects.get()
    assert (delivery.state, delivery.attempts, delivery.status) == ("delivered", 4, 204)
    assert len({(call.headers["webhook-id"], call.body) for call in receiver.calls}) == 1
    for call in receiver.calls:
        Verifier(webhook.signing_secret).verify(call.body, call.headers)


@pytest.mark.parametrize(("asked", "pause_s"), [("120", 120), ("999999999999", 3600), ("soon", 5)])
def test_receiver_may_ask_for_a_pause_of_up_to_an_hour(webhook, receiver, asked, pause_s):
    receiver.status, receiver.headers = 429, {"Retry-After": asked}
    assert pause_after_an_attempt() == pause_s


def test_delivery_is_given_up_after_three_days_and_can_be_sent_by_hand(webhook, receiver):
    receiver.status = 503
    Delivery.objects.update(created_at=timezone.now() - timedelta(days=3, minutes=1))
    assert (pause_after_an_attempt(), Delivery.objects.get().state) == (None, "failed")
    receiver.status = 200
    for _ in range(2):
        editing.send_again(Delivery.objects.get())
        deliver()
    assert (len(receiver.calls), Delivery.objects.get().state) == (2, "delivered")
    for age_days, kept in ((29, True), (31, False)):
        Delivery.objects.update(created_at=timezone.now() - timedelta(days=age_days))
        forget_old_deliveries()
        assert Delivery.objects.exists() == kept


def test_receiver_that_is_gone_pauses_its_webhook_which_still_takes_a_test(webhook, receiver):
    receiver.status = 410
    quarantine(A100.uuid, "This one waits behind the first.")
    deliver()
    assert (len(receiver.calls), Webhook.objects.get().paused) == (1, True)
    receiver.status = 500
    editing.send_test(webhook)
    deliver()
    assert receiver.events() == ["device.out_of_service", "webhook.test"]
    assert [one.state for one in Delivery.objects.all()] == ["failed"] * 3


def test_redirect_is_not_followed(webhook, receiver):
    with Receiver() as elsewhere:
        receiver.status, receiver.headers = 307, {"Location": elsewhere.url}
        deliver()
    delivery = Delivery.objects.get()
    assert (elsewhere.calls, delivery.status, delivery.state) == ([], 307, "retrying")


def test_slow_receiver_holds_up_no_other_and_no_mail(yard, administrator, receiver, monkeypatch):
    monkeypatch.setattr(signed, "PATIENCE_S", None)
    with Receiver() as slow:
        slow.may_answer.clear()
        for one in (slow, receiver):
            subscribed(administrator, one.url)
        for card in (V100, A100):
            quarantine(card.uuid, "It is on fire.")
        hand_out_notices()
        sender = Sender()
        while not slow.calls or Delivery.objects.exclude(delivered_at=None).count() < 2:
            sender.tick()
        assert (len(slow.calls), len(receiver.calls), Mail.objects.count()) == (1, 2, 2)
        slow.may_answer.set()
        while sender._busy:
            sender.tick()
    assert len({call.headers["webhook-id"] for call in slow.calls + receiver.calls}) == 4


def test_two_portals_send_a_delivery_once(webhook, receiver, monkeypatch):
    monkeypatch.setattr("benchmarks.webhooks.sender._TICK_S", 0)
    first, second = Sender(), Sender()
    first.tick()
    second.tick()
    assert (len(first._busy), len(second._busy)) == (1, 0)
    monkeypatch.undo()
    while first._busy:
        first.tick()
    assert len(receiver.calls) == 1


def test_silent_receiver_is_left_after_a_while(webhook, receiver, monkeypatch):
    monkeypatch.setattr(signed, "PATIENCE_S", 0.05)
    receiver.may_answer.clear()
    deliver()
    assert "did not answer" in Delivery.objects.get().error


@pytest.mark.parametrize("scheme", ["http", "https", "json", "mmost"])
@pytest.mark.parametrize("trouble", ["closed", "refusing"])
def test_failure_is_logged_without_the_url(administrator, receiver, caplog, scheme, trouble):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{closed.getsockname()[1]}" if trouble == "closed" else receiver.place
        receiver.status, receiver.headers = 403, {"Broken header": "x"}
        editing.send_test(subscribed(administrator, f"{scheme}://{place}/{TOKEN}"))
        deliver()
    delivery = Delivery.objects.get()
    status = 403 if trouble == "refusing" and scheme != "https" else None
    assert (delivery.state, delivery.status) == ("failed", status)
    assert delivery.error in caplog.text
    assert TOKEN not in caplog.text


def test_chat_gets_the_figures_and_a_link_and_calls_nobody(yard, administrator, receiver, settings):
    subscribed(administrator, f"mmost://{receiver.place}/{TOKEN}", "request.finished")
    run = measured(yard, 1234, name="@channel [see](http://example.com)")
    deliver()
    [call] = receiver.calls
    text = call.json["text"]
    assert (call.path, call.json["username"]) == (f"/hooks/{TOKEN}", "Benchyard")
    assert ("1,234 images/s" in text, "@channel" in text, "](" in text) == (True, False, False)
    assert "@channel [see](http://example.com)" in text.replace("\u200b", "")
    assert text.endswith(f"{settings.BENCHYARD_URL}/requests/{run.request_id}/")
    assert Delivery.objects.get().state == "delivered"


def test_slack_gets_its_own_format_from_the_url_that_it_hands_out(
    yard, administrator, receiver, monkeypatch
):
    from apprise.plugins.slack import NotifySlack

    monkeypatch.setattr(NotifySlack, "webhook_url", f"http://{receiver.place}/services")
    url = f"https://hooks.slack.com/services/T0001/B0002/{TOKEN}"
    assert subscribed(administrator, url).receiver == "Slack"
    quarantine(V100.uuid, "<!channel> It is on fire.")
    deliver()
    [call] = receiver.calls
    [attachment] = call.json["attachments"]
    assert call.path == f"/services/T0001/B0002/{TOKEN}"
    assert Delivery.objects.get().state == "delivered"
    assert attachment["title"].endswith("is out of service")
    assert ("on fire" in attachment["text"], "<!" in json.dumps(call.json)) == (True, False)


def test_teams_gets_a_card_over_tls_once_its_certificate_is_trusted(
    administrator, tmp_path, monkeypatch, settings
):
    certificate, tls = tmp_path / "lab.pem", ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    making = "req -x509 -newkey ed25519 -nodes -subj /CN=lab -addext subjectAltName=IP:127.0.0.1"
    files = ["-out", certificate, "-keyout", tmp_path / "key"]
    subprocess.run([program("openssl"), *making.split(), *files], check=True, capture_output=True)
    tls.load_cert_chain(certificate, tmp_path / "key")
    with Receiver(tls) as teams:
        webhook = subscribed(
            administrator, f"workflows://{teams.place}/flow1/{TOKEN}", name="*Lab*"
        )
        editing.send_test(webhook)
        deliver()
        assert (teams.calls, Delivery.objects.get().state) == ([], "failed")
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(certificate))
        editing.send_again(Delivery.objects.get())
        deliver()
    [call] = teams.calls
    title, body = (block["text"] for block in call.json["attachments"][0]["content"]["body"])
    assert (title, f"sig={TOKEN}" in call.path) == ("A test from Benchyard", True)
    assert body.endswith(f"]({settings.BENCHYARD_URL}{webhook.get_absolute_url()})")
    assert r"\*Lab\*" in body
