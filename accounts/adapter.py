"""Benchyard's choices within django-allauth."""

from typing import Any

from allauth.account.adapter import DefaultAccountAdapter
from django.conf import settings
from django.core.exceptions import ValidationError
from django.http import HttpRequest

from accounts import enrolment, outbox
from accounts.models import User


class AccountAdapter(DefaultAccountAdapter):
    def validate_unique_email(self, email: str) -> str:
        """allauth calls this for each new address, and not for one that resets its password."""
        domains = settings.BENCHYARD_EMAIL_DOMAINS
        if domains and email.rpartition("@")[2].lower() not in domains:
            raise ValidationError(f"Use an address at {' or '.join(domains)}.")
        return email

    def save_user(self, request: HttpRequest, user: User, form: Any, commit: bool = True) -> User:
        if settings.BENCHYARD_APPROVAL:
            user.is_active, user.awaiting_approval = False, True
        super().save_user(request, user, form, commit)
        if user.awaiting_approval:
            enrolment.ask_for_approval(user)
        return user

    def send_mail(self, template_prefix: str, email: str, context: dict[str, Any]) -> None:
        site = {"name": "Benchyard", "domain": settings.BENCHYARD_URL}
        message = self.render_mail(template_prefix, email, {**context, "current_site": site})
        # Someone is waiting for this one, so the first attempt is made now.
        outbox.send(outbox.enqueue(email, message.subject, message.body))
