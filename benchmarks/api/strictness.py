"""A route refuses a body or a parameter that it does not declare, so none is ever ignored."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.http import HttpRequest
from ninja import Router
from ninja.operation import Operation

from benchmarks.api.bodies import has_body
from benchmarks.spec.problems import InvalidRequest, Problem, refusal, unknown


def refuse_undeclared_input(router: Router) -> None:
    for path in router.path_operations.values():
        for operation in path.operations:
            operation.view_func = _guarded(operation)


def _guarded(operation: Operation) -> Callable[..., object]:
    view = operation.view_func
    declared: dict[str, Any] = {model.__ninja_param_source__: model for model in operation.models}
    parameters = list(declared["query"].__ninja_flatten_map__) if "query" in declared else []
    takes_body = "body" in declared or "requestBody" in (operation.openapi_extra or {})

    @wraps(view)
    def guarded(request: HttpRequest, **arguments: object) -> object:
        if strange := [name for name in request.GET if name not in parameters]:
            raise InvalidRequest(Problem(n, _no_such(n, parameters, takes_body)) for n in strange)
        if not takes_body and has_body(request):
            instead = f" Its address takes: {', '.join(parameters)}." if parameters else ""
            raise refusal("body", f"This route takes no body.{instead}")
        return view(request, **arguments)

    return guarded


def _no_such(name: str, parameters: list[str], takes_body: bool) -> str:
    if takes_body:
        return "This route takes its fields in the body."
    return unknown("parameter", name, parameters) if parameters else "This route has no parameter."
