"""Finding runs and requests by words, for the history page and the API alike.

Every word must be somewhere, or be the row's number.
"""

from collections.abc import Callable
from typing import TypeVar

from django.db.models import Model, Q, QuerySet

from accounts.models import User
from benchmarks.models import Device, Request, Stack

_Rows = TypeVar("_Rows", bound=QuerySet[Model])

_WORDS = 8


def search(rows: _Rows, having: Callable[[str], Q], text: str) -> _Rows:
    for word in text.lower().split()[:_WORDS]:
        found = having(word)
        if (number := word.lstrip("#")).isdecimal() and len(number) < 16:
            found |= Q(pk=int(number))
        rows = rows.filter(found)
    return rows


def in_requests(word: str) -> Q:
    owners = User.objects.filter(Q(email__icontains=word) | Q(name__icontains=word))
    return Q(name__icontains=word) | Q(owner__in=owners)


def in_runs(word: str) -> Q:
    """Each name is searched once in its own table, and not once for each run."""
    return (
        Q(words__contains=word)
        | Q(request__in=Request.objects.filter(in_requests(word)))
        | Q(stack__in=Stack.objects.filter(name__icontains=word))
        | Q(device__in=Device.objects.filter(host__name__icontains=word))
    )
