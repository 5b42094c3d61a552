"""All mail is stored first and sent from here, so a failing server loses and breaks nothing.

It comes from a `Notice`, except for the links that allauth sends while somebody waits for them.
"""

import logging
from contextlib import suppress
from datetime import timedelta
from email.utils import format_datetime
from smtplib import SMTPRecipientsRefused, SMTPResponseException
from urllib.parse import urlsplit

from django.conf import settings
from django.core.mail import EmailMessage, get_connection
from django.core.mail.backends import smtp
from django.utils import timezone

from accounts.models import Mail

logger = logging.getLogger(__name__)

GIVE_UP_AFTER = timedelta(days=3)
_FIRST_RETRY = timedelta(seconds=5)
_LONGEST_RETRY = timedelta(minutes=15)
# RFC 5321, 4.5.3.2.6: a server may take this long to acknowledge a message that it has delivered.
_PATIENCE = timedelta(minutes=10)
_CONNECTING = timedelta(minutes=1)


def enqueue(to: str, subject: str, body: str) -> Mail:
    return Mail.objects.create(to=to, subject=" ".join(subject.split())[:250], body=body)


def send_due() -> None:
    for mail in Mail.objects.filter(due_at__lte=timezone.now()).order_by("due_at")[:100]:
        send(mail)


def send(mail: Mail, patience: timedelta = _PATIENCE) -> str | None:
    """Returns why it could not be sent, if this call tried and failed.

    Moving the due time claims the message; if the sender dies, it falls due again.
    """
    row, claimed_until = Mail.objects.filter(pk=mail.pk), timezone.now() + patience + _CONNECTING
    if not row.filter(due_at=mail.due_at).update(due_at=claimed_until, attempts=mail.attempts + 1):
        return None
    try:
        _hand_over(mail, patience)
    except (OSError, ValueError) as error:  # smtplib's errors are OSErrors
        why, is_final = _explained(error)
        logger.warning("Could not send mail to %s: %s", mail.to, why)
        pause = min(_FIRST_RETRY * 2 ** min(mail.attempts, 10), _LONGEST_RETRY)
        hopeless = is_final or timezone.now() - mail.created_at > GIVE_UP_AFTER
        row.update(due_at=None if hopeless else timezone.now() + pause, error=why)
        return why
    # The body goes, because it may hold a link that resets a password.
    row.update(due_at=None, sent_at=timezone.now(), body="", error="")
    return None


def _hand_over(mail: Mail, patience: timedelta) -> None:
    backend = get_connection()
    try:
        backend.open()  # within EMAIL_TIMEOUT
        server = backend.connection if isinstance(backend, smtp.EmailBackend) else None
        if server and server.sock:
            server.sock.settimeout(patience.total_seconds())
        headers = {"Message-ID": _message_id(mail), "Date": format_datetime(mail.created_at)}
        EmailMessage(
            mail.subject, mail.body, to=[mail.to], headers=headers, connection=backend
        ).send()
    finally:
        with suppress(OSError):  # a message that the server has accepted stays accepted
            backend.close()


def _message_id(mail: Mail) -> str:
    """The same at every attempt, so that a mail program shows a repeated message once."""
    host = urlsplit(settings.BENCHYARD_URL).hostname or ""
    domain = f"[{host}]" if ":" in host else host
    return f"<{mail.created_at:%Y%m%d%H%M%S%f}.{mail.pk}.benchyard@{domain}>"


def _explained(error: Exception) -> tuple[str, bool]:
    """The reason, and whether the server has refused the address for good."""
    if isinstance(error, SMTPRecipientsRefused):
        [(code, text)] = error.recipients.values()
        return f"{code} {text.decode(errors='replace')}", code >= 500
    if isinstance(error, SMTPResponseException) and isinstance(error.smtp_error, bytes):
        return f"{error.smtp_code} {error.smtp_error.decode(errors='replace')}", False
    return str(error) or type(error).__name__, False
