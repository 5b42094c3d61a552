"""Ending all that a user has under way or holds, when the account is deactivated."""

from dataclasses import dataclass

from django.db.models import Count, Q

from accounts.models import ApiToken, User
from accounts.sessions import sign_out_everywhere
from benchmarks.dispatch.endings import cancel_request
from benchmarks.dispatch.passes import dispatch
from benchmarks.models import Device, Host, Preset, Request, Run
from benchmarks.models.presets import Repeat
from benchmarks.models.transitions import scheduling_lock


@dataclass(frozen=True)
class Commitments:
    """What deactivating a user would end."""

    requests: list[Request]  # each with its `open_runs`
    presets: list[Preset]
    reservations: list[Host | Device]
    tokens: list[ApiToken]

    def __bool__(self) -> bool:
        return bool(self.requests or self.presets or self.reservations or self.tokens)


def commitments_of(user: User) -> Commitments:
    requests = user.requests.filter(state__in=Request.OPEN, deleted=False).only("name", "owner")
    counted = requests.annotate(open_runs=Count("runs", Q(runs__state__in=Run.OPEN)))
    return Commitments(
        list(counted.order_by("pk")),
        list(user.presets.exclude(repeat=Repeat.NEVER)),
        [*Host.objects.filter(reserved_for=user), *Device.objects.filter(reserved_for=user)],
        list(user.tokens.all()),
    )


def end_commitments(user: User, by: User | None) -> None:
    """Signs the user out, cancels their requests and frees their reservations. Their presets stay,
    but no longer repeat."""
    with scheduling_lock():
        sign_out_everywhere(user)
        Host.objects.filter(reserved_for=user).update(reserved_for=None)
        Device.objects.filter(reserved_for=user).update(reserved_for=None)
        user.presets.exclude(repeat=Repeat.NEVER).update(repeat=Repeat.NEVER, due_at=None)
        # Each cancellation frees devices, which none of the user's other requests may take.
        requests = user.requests.filter(state__in=Request.OPEN)
        requests.update(held=True)
        for request in list(requests):
            cancel_request(request, by)
            Request.objects.filter(pk=request.pk).update(held=False)
    dispatch()
