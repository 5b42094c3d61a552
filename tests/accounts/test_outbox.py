from datetime import timedelta

import pytest
from django.utils import timezone

from accounts import outbox
from accounts.models import Mail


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
