"""The Idempotency-Key header, which every route that creates something takes."""

from collections.abc import Callable
from typing import TypeVar

from django.http import HttpRequest, HttpResponse

from accounts.idempotency import CreatedOnce, create_once, digest_of_call
from benchmarks.spec.problems import refusal

_Row = TypeVar("_Row", bound=CreatedOnce)
_HEADER = "Idempotency-Key"
_MAX_LENGTH = 200


def created(
    http: HttpRequest,
    model: type[_Row],
    content: list[object],
    create: Callable[..., _Row],
    respond: Callable[[_Row], HttpResponse],
) -> HttpResponse:
    """Answers with a new row, or with the one that this key has made already.

    `content` is what the call asks for. `create` takes further columns as keyword arguments.
    """
    if not (key := http.headers.get(_HEADER, "").strip()):
        return respond(create())
    if len(key) > _MAX_LENGTH or not key.isprintable():
        raise refusal(_HEADER, f"Use up to {_MAX_LENGTH} printable characters.")
    digest = digest_of_call([http.path, *content])
    row, is_new = create_once(model, f"{http.user.pk} {key}", digest, create)
    if row.body_digest != digest:
        earlier = f"{model._meta.verbose_name} {row.pk}"
        raise refusal(_HEADER, f"It was used for {earlier}, which asked for something else.")
    response = respond(row)
    if not is_new:
        response["Idempotent-Replayed"] = "true"
    return response
