"""Bodies that come in chunks, as Go, Node and `curl -T -` send them.

Django reads only as much as Content-Length says, so it would take such a body for an empty one.
"""

import json
from collections.abc import Iterable
from tempfile import SpooledTemporaryFile
from typing import IO
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

MAX_BYTES = 80 * 2**20  # the largest import, with room for its form
_PIECE_BYTES = 2**20


class _Refused(Exception):
    def __init__(self, status: str, message: str) -> None:
        self.status, self.message = status, message


def with_content_length(application: WSGIApplication) -> WSGIApplication:
    def wrapped(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if "HTTP_TRANSFER_ENCODING" not in environ:
            return application(environ, start_response)
        with SpooledTemporaryFile(_PIECE_BYTES) as body:
            try:
                _copy(environ, body)
            except _Refused as refused:
                start_response(refused.status, [("Content-Type", "application/json")])
                errors = [{"field": "body", "message": refused.message}]
                return [json.dumps({"errors": errors}).encode()]
            environ |= {"CONTENT_LENGTH": str(body.tell()), "wsgi.input": body}
            body.seek(0)
            return application(environ, start_response)

    return wrapped


def _copy(environ: WSGIEnvironment, body: IO[bytes]) -> None:
    if not environ.get("wsgi.input_terminated"):  # gunicorn joins the chunks; runserver does not
        raise _Refused("411 Length Required", "Send a Content-Length.")
    try:
        while piece := environ["wsgi.input"].read(_PIECE_BYTES):
            if body.tell() + len(piece) > MAX_BYTES:
                most = f"A body may have {MAX_BYTES // 2**20} MiB. Split it."
                raise _Refused("413 Content Too Large", most)
            body.write(piece)
    except OSError as error:
        raise _Refused("400 Bad Request", f"The body could not be read: {error}") from None
