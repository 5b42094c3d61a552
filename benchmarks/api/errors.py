"""Every error of the API has one shape: {"errors": [{"field", "message"}]}."""

from collections.abc import Iterable
from dataclasses import asdict

from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from ninja import NinjaAPI
from ninja.errors import AuthenticationError, ValidationError

from benchmarks.spec.problems import InvalidRequest, Problem


@csrf_exempt
def no_such_route(request: HttpRequest) -> HttpResponse:
    problem = Problem("", "There is no such route. Ids are numbers, and no route ends in a slash.")
    return JsonResponse({"errors": [asdict(problem)]}, status=404)


def add_error_handlers(api: NinjaAPI) -> None:
    def answer(request: HttpRequest, status: int, problems: Iterable[Problem]) -> HttpResponse:
        return api.create_response(request, {"errors": list(map(asdict, problems))}, status=status)

    @api.exception_handler(InvalidRequest)
    def invalid_request(request: HttpRequest, error: InvalidRequest) -> HttpResponse:
        return answer(request, 422, error.problems)

    @api.exception_handler(ValidationError)
    def invalid_parameter(request: HttpRequest, error: ValidationError) -> HttpResponse:
        return answer(request, 422, (Problem(str(e["loc"][-1]), e["msg"]) for e in error.errors))

    @api.exception_handler(AuthenticationError)
    def unauthenticated(request: HttpRequest, error: AuthenticationError) -> HttpResponse:
        message = 'Send a valid API token as "Authorization: Bearer TOKEN".'
        response = answer(request, 401, [Problem("Authorization", message)])
        response["WWW-Authenticate"] = "Bearer"
        return response

    @api.exception_handler(PermissionDenied)
    def refused(request: HttpRequest, error: PermissionDenied) -> HttpResponse:
        return answer(request, 403, [Problem("", str(error))])

    @api.exception_handler(Http404)
    def not_found(request: HttpRequest, error: Http404) -> HttpResponse:
        return answer(request, 404, [Problem("", str(error))])
