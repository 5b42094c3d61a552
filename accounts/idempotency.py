"""Creating a row once, however often its form or call is sent.

The key is a column of the row that it creates, so the database refuses a second row, and no crash
can leave a key without its row.
"""

import hashlib
import json
from collections.abc import Callable
from typing import TypeVar

from django.db import IntegrityError, models
from django.http import HttpRequest

from benchmarks.spec.problems import InvalidRequest

FORM_FIELD = "idempotency_key"


class CreatedOnce(models.Model):
    """A subclass lists `one_row_for_each_key` among its constraints."""

    idempotency_key = models.CharField(max_length=230, blank=True)  # with its sender's id
    body_digest = models.CharField(max_length=64, blank=True)  # of the call that had that key

    class Meta:
        abstract = True


_Row = TypeVar("_Row", bound=CreatedOnce)


def one_row_for_each_key(name: str) -> models.UniqueConstraint:
    return models.UniqueConstraint(
        fields=["idempotency_key"], condition=~models.Q(idempotency_key=""), name=name
    )


def digest_of_call(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True, default=repr).encode()).hexdigest()


def digests_of_files(http: HttpRequest) -> list[str]:
    digests = []
    for _, files in http.FILES.lists():
        for file in files:
            digest = hashlib.sha256()
            for chunk in file.chunks():
                digest.update(chunk)
            file.seek(0)
            digests.append(digest.hexdigest())
    return digests


def create_once(
    model: type[_Row], key: str, body_digest: str, create: Callable[..., _Row]
) -> tuple[_Row, bool]:
    """Returns the row that has this key, and whether it is new.

    `create` takes the two columns of `CreatedOnce` as keyword arguments.
    """
    earlier = model._base_manager.filter(idempotency_key=key).exclude(idempotency_key="")  # indexed
    if row := earlier.first():
        return row, False
    try:
        return create(idempotency_key=key, body_digest=body_digest), True
    except (IntegrityError, InvalidRequest):
        if row := earlier.first():  # the same call, sent twice, has overtaken this one
            return row, False
        raise


def create_from_form(http: HttpRequest, model: type[_Row], create: Callable[..., _Row]) -> _Row:
    """Creates the row once, however often the form is sent. All the buttons of a page share its
    key, so the fields that were sent are part of the key too."""
    if not http.POST.get(FORM_FIELD):
        return create()
    fields: dict[str, object] = dict(http.POST.lists())
    fields.pop("csrfmiddlewaretoken", None)
    digest = digest_of_call([http.path, fields, digests_of_files(http)])
    # No Idempotency-Key header has a line break, so none can collide with this.
    return create_once(model, f"{http.user.pk} form\n{digest}", digest, create)[0]
