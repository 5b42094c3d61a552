"""All mail is stored first and sent from here, so a failing server loses and breaks nothing."""

import logging
from datetime import timedelta

from django.core.mail import EmailMessage
from django.utils import timezone

from accounts.models import Mail

logger = logging.getLogger(__name__)

GIVE_UP_AFTER = timedelta(days=3)
_FIRST_RETRY = timedelta(seconds=5)
_LONGEST_RETRY = timedelta(minutes=15)
_CLAIM = timedelta(minutes=2)


def enqueue(to: str, subject: str, body: str) -> Mail:
    return Mail.objects.create(to=to, subject=" ".join(subject.split())[:250], body=body)


def send_due() -> None:
    for mail in Mail.objects.filter(due_at__lte=timezone.now()).order_by("due_at")[:100]:
        send(mail)


def send(mail: Mail) -> None:
    """Moving the due time claims the message; if the sender dies, it falls due again."""
    row, attempts = Mail.objects.filter(pk=mail.pk), mail.attempts + 1
    if not row.filter(due_at=mail.due_at).update(due_at=timezone.now() + _CLAIM, attempts=attempts):
        return
    try:
        EmailMessage(mail.subject, mail.body, to=[mail.to]).send()
    except (OSError, ValueError) as error:  # smtplib's errors are OSErrors
        logger.warning("Could not send mail to %s: %s", mail.to, error)
        pause = min(_FIRST_RETRY * 2 ** min(mail.attempts, 10), _LONGEST_RETRY)
        hopeless = timezone.now() - mail.created_at > GIVE_UP_AFTER
        row.update(due_at=None if hopeless else timezone.now() + pause, error=str(error))
    else:
        # The body goes, because it may hold a link that resets a password.
        row.update(due_at=None, sent_at=timezone.now(), body="", error="")
