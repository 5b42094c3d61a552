"""The caller's own account and tokens."""

from functools import partial
from typing import Any

from django.forms import BaseForm
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from ninja import Router

from accounts.forms import ProfileForm, TokenForm
from accounts.models import ApiToken, User
from accounts.views import signed_in
from benchmarks import access_policy
from benchmarks.api import schemas
from benchmarks.api.answers import Body, Words, answer, described
from benchmarks.api.idempotency import created
from benchmarks.api.request_schema import TAKES_A_KEY
from benchmarks.reports.documents import utc
from benchmarks.spec.problems import InvalidRequest, Problem

router = Router(tags=["Account"])


class AccountChange(Body):
    name: Words | None = None
    time_zone: Words | None = None


class TokenName(Body):
    name: Words


@router.get("/account", response=described(schemas.Account))
def get_account(request: HttpRequest) -> HttpResponse:
    return answer(_account(signed_in(request)))


@router.patch("/account", response=described(schemas.Account))
def change_account(request: HttpRequest, change: AccountChange) -> HttpResponse:
    user = signed_in(request)
    form = ProfileForm(_account(user) | change.model_dump(exclude_none=True), instance=user)
    _check(form)
    return answer(_account(form.save()))


@router.get("/tokens", response=described(list[schemas.Token]))
def list_tokens(request: HttpRequest) -> HttpResponse:
    return answer(list(map(_token, signed_in(request).tokens.order_by("-pk"))))


@router.post("/tokens", response=described(schemas.NewToken, 201), openapi_extra=TAKES_A_KEY)
def create_token(request: HttpRequest, named: TokenName) -> HttpResponse:
    _check(form := TokenForm({"label": named.name}))
    return created(
        request,
        ApiToken,
        [named.name],
        partial(ApiToken.generate, signed_in(request), form.cleaned_data["label"]),
        lambda token: answer({**_token(token), "token": token.secret}, 201),
    )


@router.delete("/tokens/{int:token_id}", response=described(None, 204))
def revoke_token(request: HttpRequest, token_id: int) -> HttpResponse:
    get_object_or_404(signed_in(request).tokens, pk=token_id).delete()
    return HttpResponse(status=204)


def _check(form: BaseForm) -> None:
    if not form.is_valid():
        raise InvalidRequest(
            Problem("name" if name == "label" else name, str(message))
            for name, messages in form.errors.items()
            for message in messages
        )


def _account(user: User) -> dict[str, Any]:
    own = {name: getattr(user, name) for name in ("email", "name", "time_zone")}
    return {**own, "administrator": access_policy.may_administer(user)}


def _token(token: ApiToken) -> dict[str, Any]:
    times = {"created_at": utc(token.created_at), "used_at": utc(token.used_at)}
    return {"id": token.pk, "name": token.name, "prefix": token.prefix, **times}
