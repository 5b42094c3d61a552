"""Ending a user's sign-ins."""

from functools import partial

from django.contrib.auth import SESSION_KEY
from django.contrib.sessions.models import Session
from django.db import transaction

from accounts.models import User


def sign_out_everywhere(user: User) -> None:
    """Deletes the user's tokens and sessions, which would work again if the account came back."""
    user.tokens.all().delete()
    # Every session of the lab must be decoded for this, which no lock should wait for.
    transaction.on_commit(partial(_delete_sessions, user.pk))


def _delete_sessions(user_id: int) -> None:
    for session in Session.objects.all():
        if session.get_decoded().get(SESSION_KEY) == str(user_id):
            session.delete()
