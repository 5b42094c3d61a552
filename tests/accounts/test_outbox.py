import asyncio
from datetime import timedelta

import pytest
from django.utils import timezone

from accounts import outbox
from accounts.models import Mail
from tests.accounts.test_accounts import sign_up


@pytest.fixture
def server(db, smtp, settings):
    settings.EMAIL_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
    settings.EMAIL_HOST, settings.EMAIL_PORT = "127.0.0.1", smtp.port
    return smtp


def test_mail_waits_for_a_server_that_is_down(server):
    outbox.enqueue("a@example.com", "Hello\r\nBcc: b@example.com", "the body")
    outbox.send_due()
    mail = Mail.objects.get()
    assert (mail.attempts, mail.sent_at, "refused" in mail.error) == (1, None, True)
    server.start()
    outbox.send_due()
    assert server.messages == []

    Mail.objects.update(due_at=timezone.now())
    outbox.send_due()
    [message] = server.messages
    assert (message["Bcc"], message.get_content().strip()) == (None, "the body")
    assert (Mail.objects.get().body, Mail.objects.get().due_at) == ("", None)


def test_two_senders_send_once(server):
    server.start()
    outbox.enqueue("a@example.com", "Hello", "")
    for copy in [Mail.objects.get(), Mail.objects.get()]:
        outbox.send(copy)
    assert len(server.messages) == 1


def test_mail_is_given_up_after_days_and_stays_visible(server):
    outbox.enqueue("a@example.com", "Hello", "the body")
    Mail.objects.update(created_at=timezone.now() - outbox.GIVE_UP_AFTER - timedelta(hours=1))
    outbox.send_due()
    mail = Mail.objects.get()
    assert (mail.due_at, mail.sent_at, mail.body) == (None, None, "the body")


def answer_with(server, replies, after_s=0):
    """Each reply comes once the server has stored the message."""
    store = server.handle_DATA

    async def handle(*arguments):
        await store(*arguments)
        await asyncio.sleep(after_s)
        return replies.pop(0)

    server.handle_DATA = handle


def test_acknowledgement_may_take_longer_than_connecting(server, settings):
    settings.EMAIL_TIMEOUT = 0.5
    answer_with(server, ["250 OK"], after_s=1)
    server.start()
    outbox.send(outbox.enqueue("a@example.com", "Hello", ""))
    assert (len(server.messages), Mail.objects.get().due_at) == (1, None)


def test_message_keeps_its_id_at_every_attempt(server):
    answer_with(server, ["451 Later", "250 OK", "250 OK"])
    server.start()
    outbox.send(outbox.enqueue("a@example.com", "Hello", ""))
    outbox.send(Mail.objects.get())
    outbox.send(outbox.enqueue("a@example.com", "Hello", ""))
    first, again, other = (message["Message-ID"] for message in server.messages)
    assert first == again != other


@pytest.mark.parametrize(
    ("reply", "tried_again"), [("550 No such user", False), ("450 Busy", True)]
)
def test_sign_up_says_that_the_server_refused_its_mail(
    server, client, settings, reply, tried_again
):
    async def refuse(*_):
        return reply

    settings.ACCOUNT_EMAIL_VERIFICATION, server.handle_RCPT = "mandatory", refuse
    server.start()
    page = sign_up(client).text
    assert (reply in page, "email sent" in page, "have sent" in page) == (True, False, False)
    assert (Mail.objects.get().due_at is not None, "keeps trying" in page) == (tried_again,) * 2
