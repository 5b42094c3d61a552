"""The routes under /api/v1/."""

from http import HTTPStatus

from ninja import NinjaAPI, Swagger
from ninja.openapi.schema import OpenAPISchema
from ninja.operation import Operation

from benchmarks.api import (
    acceptances,
    account,
    audit_log,
    cards,
    catalogue,
    exports,
    fleet,
    gates,
    planner,
    presets,
    projects,
    report_links,
    requests,
    results,
    runs,
    teams,
    webhooks,
    workloads,
)
from benchmarks.api.authentication import TokenAuth
from benchmarks.api.errors import add_error_handlers
from benchmarks.api.request_schema import COMPONENTS
from benchmarks.api.strictness import refuse_undeclared_input

_ABOUT = """
Create a token on your account page, and send it as `Authorization: Bearer TOKEN`.

Every error is `{"errors": [{"field", "message"}]}`. Times are ISO 8601 in UTC. Long lists come in
pages, newest first: follow `next` until it is null.
"""
_USUAL_ERRORS = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND)


class _Api(NinjaAPI):
    _schema: OpenAPISchema | None = None

    def get_openapi_operation_id(self, operation: Operation) -> str:
        return operation.view_func.__name__

    def get_openapi_schema(
        self, *, path_prefix: str | None = None, path_params: dict[str, object] | None = None
    ) -> OpenAPISchema:
        """Made once, because it takes about a second and anyone may ask for it."""
        if self._schema is None:
            schema = super().get_openapi_schema(path_prefix=path_prefix, path_params=path_params)
            schema["components"]["schemas"].update(COMPONENTS)
            _add_usual_errors(schema)
            self._schema = schema
        return self._schema


def _add_usual_errors(schema: OpenAPISchema) -> None:
    """They have the form of a route's 422. To declare them on each route would make django-ninja
    build three more models for it, and delay each start of the portal."""
    for operations in schema["paths"].values():
        for operation in operations.values():
            responses = operation["responses"]
            for status in _USUAL_ERRORS if 422 in responses else ():
                responses[status.value] = {**responses[422], "description": status.phrase}
            operation["responses"] = dict(sorted(responses.items()))


api = _Api(
    title="Benchyard",
    version="1",
    description=_ABOUT,
    auth=TokenAuth(),
    urls_namespace="api",
    docs=Swagger({"validatorUrl": None}),
)
add_error_handlers(api)
for _module in (
    requests,
    runs,
    results,
    exports,
    report_links,
    planner,
    presets,
    projects,
    fleet,
    cards,
    acceptances,
    gates,
    catalogue,
    workloads,
    teams,
    webhooks,
    audit_log,
    account,
):
    refuse_undeclared_input(_module.router)
    api.add_router("", _module.router)
