"""The form that resets a password. It cannot be in `forms`, which allauth's own forms import."""

from allauth.account.forms import ResetPasswordKeyForm
from django.db import transaction


class RevokingResetForm(ResetPasswordKeyForm):
    """Also revokes the user's tokens: whoever knew the old password could have made one."""

    def save(self) -> None:
        with transaction.atomic():
            super().save()
            self.user.tokens.all().delete()
