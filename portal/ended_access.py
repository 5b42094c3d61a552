"""A restore gives back no access that was ended after the backup was made."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime

from accounts import enrolment
from accounts.models import ApiToken, User
from benchmarks.upkeep.deactivation import end_commitments

# An id alone could be that of another lab's user.
Identity = tuple[int, datetime]


@dataclass(frozen=True)
class Access:
    email: str
    password: str
    is_active: bool
    is_superuser: bool
    removed: bool
    token_digests: set[str]


def read_access() -> dict[Identity, Access]:
    """By named columns, since the database may be of an earlier version."""
    digests: dict[int, set[str]] = defaultdict(set)
    for user_id, digest in ApiToken.objects.values_list("user", "digest"):
        digests[user_id].add(digest)
    users = User.objects.only(
        "joined_at", "email", "password", "is_active", "is_superuser", "removed"
    )
    return {
        (user.pk, user.joined_at): Access(
            user.email,
            user.password,
            user.is_active,
            user.is_superuser,
            user.removed,
            digests[user.pk],
        )
        for user in users
    }


def keep_access_ended(before: Mapping[Identity, Access]) -> list[str]:
    """For the users that the replaced database had too. Returns a sentence on each change."""
    notes = []
    for user in User.objects.filter(removed=False):
        if access := before.get((user.pk, user.joined_at)):
            address = user.email
            if kept := list(_limit_to(user, access)):
                notes.append(f"{address}: {'; '.join(kept)}.")
    return notes


def _limit_to(user: User, access: Access) -> Iterator[str]:
    revoked, _ = user.tokens.exclude(digest__in=access.token_digests).delete()
    if revoked:
        yield f"API tokens that stay revoked: {revoked}"
    may_sign_in = access.is_active
    if user.email != access.email and not access.removed:
        if User.objects.filter(email=access.email).exists():
            may_sign_in = False  # the old address must not, and the new one is another user's
        else:
            user.email = access.email
            yield f"keeps the address {access.email}"
    if user.password != access.password and not access.removed:
        user.password = access.password
        yield "keeps the present password"
    if user.is_superuser and not access.is_superuser:
        user.is_superuser = False
        yield "is no administrator"
    if user.is_active and not may_sign_in:
        user.is_active = False
        end_commitments(user, by=None)
        yield "is not active"
    enrolment.save_changes(user, ["email", "password", "is_superuser", "is_active"])
