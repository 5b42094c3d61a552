"""Apart from `forms`, which allauth's own forms import."""

from allauth.account.forms import ResetPasswordKeyForm
from django.db import transaction


class RevokingResetForm(ResetPasswordKeyForm):
    """Whoever knew the old password could have made a token with it."""

    def save(self) -> None:
        with transaction.atomic():
            super().save()
            self.user.tokens.all().delete()
