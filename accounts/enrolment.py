"""How accounts come to be, other than by signing up."""

import secrets

from allauth.account.models import EmailAddress
from django.conf import settings
from django.contrib.auth.password_validation import validate_password
from django.db import transaction
from django.urls import reverse

from accounts import outbox
from accounts.models import SetupLink, User, digest_of


@transaction.atomic
def create_verified_user(
    email: str, password: str | None, *, administrator: bool = False, time_zone: str = "UTC"
) -> User:
    user = User(email=email.strip().lower(), is_superuser=administrator, time_zone=time_zone)
    user.full_clean(exclude=["password"])
    if password is not None:
        validate_password(password, user)
    user.set_password(password)
    user.save()
    # A stranger may have claimed the address without ever proving it.
    EmailAddress.objects.filter(email=user.email).delete()
    EmailAddress.objects.create(user=user, email=user.email, verified=True, primary=True)
    if administrator:
        SetupLink.objects.all().delete()
    return user


@transaction.atomic
def first_administrator_link() -> str | None:
    """A new link, which replaces any earlier one. None if there is an administrator."""
    SetupLink.objects.all().delete()
    if User.objects.administrators().exists():
        return None
    secret = secrets.token_urlsafe(24)
    SetupLink.objects.create(digest=digest_of(secret))
    return f"{settings.BENCHYARD_URL}{reverse('setup', args=[secret])}"


def setup_link_is_valid(secret: str) -> bool:
    known = SetupLink.objects.filter(digest=digest_of(secret)).exists()
    return known and not User.objects.administrators().exists()


@transaction.atomic
def create_first_administrator(secret: str, email: str, password: str, zone: str) -> User | None:
    """Deleting the link claims it, so of two people who hold it only one succeeds."""
    claimed, _ = SetupLink.objects.filter(digest=digest_of(secret)).delete()
    if not claimed:
        return None
    return create_verified_user(email, password, administrator=True, time_zone=zone)


def ask_for_approval(user: User) -> None:
    link = f"{settings.BENCHYARD_URL}{reverse('admin:accounts_user_changelist')}"
    body = f"{user.email} has signed up. Approve or delete the account here:\n\n{link}\n"
    for administrator in User.objects.administrators():
        outbox.enqueue(administrator.email, "[Benchyard] An account awaits approval", body)


def approve(user: User) -> None:
    user.is_active = True
    user.save()
    body = f"An administrator has approved your account. Sign in at {settings.BENCHYARD_URL}/\n"
    outbox.enqueue(user.email, "[Benchyard] Your account is ready", body)
