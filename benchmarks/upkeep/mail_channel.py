"""The outbox's channel to mail: who gets each kind of notice, and in what words."""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from django.conf import settings
from django.core.exceptions import ObjectDoesNotExist
from django.db import transaction
from django.urls import reverse

from accounts import outbox
from accounts.models import Notice, NoticeKind, User
from benchmarks.models import Device, Host, Preset, Request
from benchmarks.reports import mail
from benchmarks.upkeep.alerts import BLOCKED_FOR
from benchmarks.wording import duration


class Letter(NamedTuple):
    readers: Iterable[User]
    subject: str
    body: str


def write_owed_mail() -> None:
    """Deleting a notice claims it, so two portals never both act on one."""
    for notice in Notice.objects.order_by("pk"):
        letter = Letter((), "", "")
        with suppress(ObjectDoesNotExist):  # then there is nothing left to tell of
            letter = _letter(NoticeKind(notice.kind), notice.about, notice.detail)
        with transaction.atomic():
            claimed, _ = Notice.objects.filter(pk=notice.pk).delete()
            for reader in letter.readers if claimed else ():
                if reader.is_active:
                    outbox.enqueue(reader.email, f"[Benchyard] {letter.subject}", letter.body)


def _letter(kind: NoticeKind, about: str, detail: str) -> Letter:
    match kind:
        case NoticeKind.REQUEST_FINISHED:
            request = Request.objects.get(pk=about, deleted=False)
            return Letter([request.owner], *mail.subject_and_body(request))
        case NoticeKind.PRESET_NOT_SUBMITTED:
            preset = Preset.objects.get(pk=about)
            text = f'Your preset "{preset}" was due, but nothing was submitted.\n\n{detail}'
            return Letter(
                [preset.owner], f"Not submitted: {preset}", _linked(text, preset.get_absolute_url())
            )
        case NoticeKind.DEVICE_BLOCKED:
            card = Device.objects.get(pk=about)
            text = (
                f"{card} has taken no work for over {duration(BLOCKED_FOR.total_seconds())}: "
                f"{detail}.\n\nEnd what is using it. If it drives a display, raise its idle "
                "thresholds under Admin > Devices."
            )
            return _to_administrators(f"{card} is blocked", text)
        case NoticeKind.DEVICE_QUARANTINED:
            text = f"{detail}\n\nIt takes no work until you re-enable it on the Fleet page."
            return _to_administrators(
                f"{Device.objects.get(pk=about, enabled=True)} is quarantined", text
            )
        case NoticeKind.HOST_OFFLINE:
            text = "It has fallen silent. Any runs that it had go back to the queue."
            return _to_administrators(f"{Host.objects.get(pk=about)} is offline", text)
        case NoticeKind.HOST_FAULTY:
            return _to_administrators(f"{Host.objects.get(pk=about)} is faulty", detail)
        case NoticeKind.USER_AWAITS_APPROVAL:
            address = User.objects.get(pk=about, removed=False).email
            text = f"{address} has signed up. Approve or delete the account here:"
            return _to_administrators(
                "An account awaits approval", text, "admin:accounts_user_changelist"
            )
        case NoticeKind.USER_APPROVED:
            text = _linked("An administrator has approved your account. Sign in here:", "/")
            return Letter([User.objects.get(pk=about)], "Your account is ready", text)


def _to_administrators(subject: str, text: str, page: str = "fleet") -> Letter:
    return Letter(User.objects.administrators(), subject, _linked(text, reverse(page)))


def _linked(text: str, path: str) -> str:
    return f"{text}\n\n{settings.BENCHYARD_URL}{path}\n"
