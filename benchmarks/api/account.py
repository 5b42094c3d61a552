"""The caller's own account and tokens."""

from functools import partial

from django.forms import BaseForm
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from ninja import Router

from accounts.forms import ProfileForm, TokenForm
from accounts.models import ApiToken, User
from accounts.views import signed_in
from benchmarks import access_policy
from benchmarks.answers.accounts import Account, NewToken, Token
from benchmarks.api.idempotency import created
from benchmarks.api.request_schema import TAKES_A_KEY
from benchmarks.api.responses import Body, Words, answer, described
from benchmarks.spec.problems import InvalidRequest, Problem

router = Router(tags=["Account"])


class AccountChange(Body):
    name: Words | None = None
    time_zone: Words | None = None


class TokenName(Body):
    name: Words


@router.get("/account", response=described(Account))
def get_account(request: HttpRequest) -> HttpResponse:
    return answer(_account(signed_in(request)))


@router.patch("/account", response=described(Account))
def change_account(request: HttpRequest, change: AccountChange) -> HttpResponse:
    user = signed_in(request)
    form = ProfileForm(
        _account(user).model_dump() | change.model_dump(exclude_none=True), instance=user
    )
    _check(form)
    return answer(_account(form.save()))


@router.get("/tokens", response=described(list[Token]))
def list_tokens(request: HttpRequest) -> HttpResponse:
    return answer(list(map(Token.read, signed_in(request).tokens.order_by("-pk"))))


@router.post("/tokens", response=described(NewToken, 201), openapi_extra=TAKES_A_KEY)
def create_token(request: HttpRequest, named: TokenName) -> HttpResponse:
    _check(form := TokenForm({"label": named.name}))
    return created(
        request,
        ApiToken,
        [named.name],
        partial(ApiToken.generate, signed_in(request), form.cleaned_data["label"]),
        lambda token: answer(NewToken.read(token, token=token.secret), 201),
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


def _account(user: User) -> Account:
    return Account.read(user, administrator=access_policy.may_administer(user))
