"""Who may see and do what. No other module asks whether a user is an administrator or an owner.

A rule about seeing is a condition on rows, so that it is applied where they are loaded.
"""

from typing import Protocol

from django.core.exceptions import PermissionDenied
from django.db.models import Q

from accounts.models import User


class Owned(Protocol):
    owner_id: int


def may_administer(user: object) -> bool:
    """Whether the user may steer the fleet, install stacks, register code and see all usage."""
    return isinstance(user, User) and user.is_superuser


def require_administrator(user: User) -> None:
    if not may_administer(user):
        raise PermissionDenied("Only an administrator can do this.")


def owns(user: User, request: Owned) -> bool:
    return user.pk == request.owner_id


def may_manage(user: User, request: Owned) -> bool:
    """Whether the user may cancel, retry, rename, hide, correct or delete the request, and pin or
    exclude its runs."""
    return owns(user, request) or may_administer(user)


def require_manager(user: User, request: Owned, action: str) -> None:
    """`action` completes the refusal, as "cancel a request" does."""
    if not may_manage(user, request):
        raise PermissionDenied(f"Only its owner or an administrator can {action}.")


def require_publisher(user: User, request: Owned) -> None:
    if not owns(user, request):
        raise PermissionDenied("Only its owner can make a request public.")


def requests_hidden_from(user: User) -> Q:
    return Q(deleted=True) if may_administer(user) else requests_hidden_from_work_of(user.pk)


def requests_hidden_from_work_of(private_to: int | None) -> Q:
    """The requests whose results must not inform a request with this `Request.private_to`.

    A deleted request is private too.
    """
    own = Q(owner=private_to, deleted=False) if private_to else Q()
    return Q(private=True) & ~own


def stacks_visible_to(user: User) -> Q:
    """An install is visible with its stack."""
    return Q() if may_administer(user) else Q(enabled=True)


def simulations_visible_to(user: User) -> Q:
    """Only a user's own, because a simulation may be made from its owner's private runs."""
    return Q() if may_administer(user) else Q(owner=user)
