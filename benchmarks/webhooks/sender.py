"""Sending the deliveries that are due, with retries.

Each webhook has at most one attempt under way, in a thread of its own, so a slow receiver holds up
only its own messages. Those threads never use the database, and so hold none of its connections.
"""

import logging
import threading
import time
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from http import HTTPStatus
from queue import Empty, SimpleQueue

from django.db.models import Min, QuerySet
from django.utils import timezone
from pydantic_core import to_json

from benchmarks.answers.webhooks import Payload
from benchmarks.models import Delivery, Webhook
from benchmarks.models.webhooks import Event
from benchmarks.webhooks import chat, signed
from benchmarks.webhooks.attempts import Attempt
from benchmarks.webhooks.channel import allowed_to_get
from benchmarks.webhooks.messages import Message, message_for

logger = logging.getLogger(__name__)

GIVE_UP_AFTER = timedelta(days=3)
KEEP_LOG_FOR = timedelta(days=30)
_FIRST_RETRY_S = 5
_LONGEST_RETRY_S = 3600
_CLAIM = timedelta(minutes=2)  # if the portal dies in an attempt, the delivery is due again then
_TICK_S = 1.0


class Sender:
    def __init__(self) -> None:
        self._busy: set[int] = set()  # the ids of the webhooks with an attempt under way
        self._ended: SimpleQueue[tuple[Delivery, Attempt]] = SimpleQueue()

    def tick(self) -> None:
        """Starts attempts and records them, until none is left or a second has passed."""
        until = time.monotonic() + _TICK_S
        self._start_due()
        while self._busy and (left_s := until - time.monotonic()) > 0:
            try:
                delivery, attempt = self._ended.get(timeout=left_s)
            except Empty:
                return
            self._busy.remove(delivery.webhook_id)
            _record(delivery, attempt)
            self._start_due()

    def _start_due(self) -> None:
        while deliveries := list(_oldest_due(but_for=self._busy)):
            for delivery in deliveries:
                if _claim(delivery) and (send := _prepare(delivery)):
                    thread = threading.Thread(target=self._try, args=(delivery, send), daemon=True)
                    thread.start()
                    self._busy.add(delivery.webhook_id)

    def _try(self, delivery: Delivery, send: Callable[[], Attempt]) -> None:
        try:
            attempt = send()
        except Exception as error:  # its text and its traceback may quote the URL
            attempt = Attempt(f"The message could not be sent ({type(error).__name__}).")
        self._ended.put((delivery, attempt))


def forget_old_deliveries() -> None:
    long_ago = timezone.now() - KEEP_LOG_FOR
    Delivery.objects.filter(created_at__lt=long_ago, due_at=None).delete()


def _oldest_due(but_for: set[int]) -> QuerySet[Delivery]:
    """One for each webhook. A test goes first, because somebody is waiting for it."""
    due = Delivery.objects.filter(due_at__lte=timezone.now()).exclude(webhook__in=but_for)
    first: dict[int, int] = {}
    for kind in (due, due.filter(event=Event.WEBHOOK_TEST)):
        first.update(kind.values_list("webhook").annotate(Min("pk")))
    return Delivery.objects.filter(pk__in=first.values()).select_related("webhook")


def _row(delivery: Delivery) -> QuerySet[Delivery]:
    """By its message id, because after a restore its number may be another's."""
    return Delivery.objects.filter(message_id=delivery.message_id)


def _claim(delivery: Delivery) -> bool:
    """Moving the due time claims a delivery, so two portals never both send it."""
    now = timezone.now()
    return bool(_row(delivery).filter(due_at__lte=now).update(due_at=now + _CLAIM))


def _prepare(delivery: Delivery) -> Callable[[], Attempt] | None:
    """Returns what sends the delivery, or gives it up if it must not be sent any more."""
    webhook, event = delivery.webhook, Event(delivery.event)
    if webhook.paused and event != Event.WEBHOOK_TEST:
        why = "The webhook was paused."
    elif (message := message_for(event, delivery.about, delivery.detail)) is None:
        why = "What it told of has been deleted, or is no longer so."
    elif not allowed_to_get(message).contains(webhook):
        why = "Its work has been hidden from this webhook."
    else:
        return _sending(delivery, message)
    _row(delivery).update(due_at=None, error=why)
    return None


def _sending(delivery: Delivery, message: Message) -> Callable[[], Attempt]:
    webhook = delivery.webhook
    if webhook.is_chat:
        words = message.subject, message.lines, message.url
        return partial(chat.post, webhook.url, *words, message.is_bad_news)
    body = to_json(Payload(type=delivery.event, timestamp=delivery.created_at, data=message.data))
    return partial(signed.post, webhook.url, webhook.signing_secret, delivery.message_id, body)


def _record(delivery: Delivery, attempt: Attempt) -> None:
    now = timezone.now()
    row = _row(delivery)
    tried = {"attempts": delivery.attempts + 1, "tried_at": now, "status": attempt.status}
    if not attempt.error:
        row.update(**tried, due_at=None, delivered_at=now, error="")
        return
    logger.warning("Could not send to webhook %s: %s", delivery.webhook_id, attempt.error)
    if attempt.status == HTTPStatus.GONE:  # which is how a receiver asks for no more
        row.update(**tried, due_at=None, error=f"{attempt.error} That paused the webhook.")
        Webhook.objects.filter(deliveries__in=row).update(paused=True)
    elif delivery.event == Event.WEBHOOK_TEST or now - delivery.created_at > GIVE_UP_AFTER:
        row.update(**tried, due_at=None, error=attempt.error)
    else:
        pause_s = max(_FIRST_RETRY_S * 2 ** min(delivery.attempts, 10), attempt.retry_after_s)
        due_at = now + timedelta(seconds=min(pause_s, _LONGEST_RETRY_S))
        row.update(**tried, due_at=due_at, error=attempt.error)
