"""Calls to a portal's API."""

import json
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from email.message import Message
from pathlib import PurePath
from typing import Any
from urllib.parse import urlencode

import urllib3

from portal.client.display import Document
from portal.client.errors import BadInput, OutOfTime
from portal.client.files import Part
from portal.config import client_config

_TIMEOUT = urllib3.Timeout(connect=10, read=300)
_RETRY_PAUSE_S = 1
_RESTART_S = 300
_PAGE = 1000
_MADE_LATER = 202
_TOO_LARGE = (413, 414, 431)  # the body, the address or the headers


@dataclass(frozen=True)
class Download:
    name: str
    content: bytes


class _Away(Exception):
    """The portal did not answer, or something in front of it answered in its place."""


class Portal:
    def __init__(self) -> None:
        self.url, token = client_config()
        self._headers = {"Authorization": f"Bearer {token}"}
        self._pool = urllib3.PoolManager(retries=False, timeout=_TIMEOUT)
        self.patience_s = 0.0  # for how long a call is tried again while the portal is away
        self.deadline = float("inf")  # on the monotonic clock

    def get(self, path: str, **query: object) -> Document:
        return dict(self._json(self._call("GET", path, query)))

    def get_list(self, path: str) -> list[Document]:
        """For a route that answers with a whole list. `items` reads one that has pages."""
        return list(self._json(self._call("GET", path, {})))

    def post(
        self, path: str, parts: Sequence[Part] = (), key: str = "", **query: object
    ) -> Document:
        """With `key`, it is safe to send twice."""
        headers, body = {"Idempotency-Key": key} if key else {}, None
        if parts:
            body, headers["Content-Type"] = urllib3.encode_multipart_formdata(parts)
        return dict(self._json(self._call("POST", path, query, headers, body)))

    def items(self, path: str, most: int, **query: object) -> Iterator[Document]:
        for offset in range(0, most, _PAGE):
            page = self.get(path, limit=min(_PAGE, most - offset), offset=offset, **query)
            yield from page["items"]
            if not page["next"]:
                return

    def download(self, path: str, **query: object) -> Download:
        response, header = self._call("GET", path, query, {"Prefer": "respond-async"}), Message()
        if response.status == _MADE_LATER:
            response = self._when_made(self._json(response))
        header["Content-Disposition"] = response.headers.get("Content-Disposition", "")
        return Download(PurePath(header.get_filename() or path).name, response.data)

    def _when_made(self, download: Document) -> urllib3.BaseHTTPResponse:
        """Waits for a large download, also through a restart of the portal."""
        path, told_tenths = f"downloads/{download['id']}", -1
        self.patience_s = max(self.patience_s, _RESTART_S)
        while download["state"] in ("queued", "running"):
            if (tenths := int(10 * download["progress"])) > told_tenths:
                print(f"Making {download['file_name']}: {10 * tenths}%", file=sys.stderr)
                told_tenths = tenths
            self.pause(_RETRY_PAUSE_S)
            download = self.get(path)
        if download["detail"]:
            raise BadInput(download["detail"])
        return self._call("GET", f"{path}/file", {})

    def pause(self, seconds: float) -> None:
        if (left := self.deadline - time.monotonic()) <= 0:
            raise OutOfTime
        time.sleep(min(seconds, left))

    def _call(
        self,
        method: str,
        path: str,
        query: Mapping[str, object],
        headers: Mapping[str, str] | None = None,
        body: bytes | None = None,
    ) -> urllib3.BaseHTTPResponse:
        given = {name: value for name, value in query.items() if value not in (None, "")}
        url = f"{self.url}/api/v1/{path}?{urlencode(given, doseq=True, errors='replace')}"
        away_since = None
        while True:
            try:
                return self._once(method, url, {**self._headers, **(headers or {})}, body)
            except _Away as away:
                cause = f"The portal at {self.url} does not answer ({away})."
                if away_since is None and self.patience_s:
                    print(cause, "Trying again…", file=sys.stderr)
                away_since = away_since or time.monotonic()
                if time.monotonic() - away_since >= self.patience_s:
                    raise BadInput(f"{cause} Is it running, and is BENCHYARD_URL right?") from None
            self.pause(_RETRY_PAUSE_S)

    def _once(
        self, method: str, url: str, headers: dict[str, str], body: bytes | None
    ) -> urllib3.BaseHTTPResponse:
        left_s = max(self.deadline - time.monotonic(), 2)
        timeout = _TIMEOUT if left_s > 300 else urllib3.Timeout(total=left_s)
        try:
            response = self._pool.request(method, url, body=body, headers=headers, timeout=timeout)
        except urllib3.exceptions.HTTPError as error:
            cause = error.__cause__ or error.__context__ or error
            raise _Away(getattr(cause, "strerror", None) or str(cause)) from None
        if response.status >= 500:
            said = ""
            with suppress(ValueError, LookupError, TypeError):
                said = f": {json.loads(response.data)['errors'][0]['message']}"
            raise _Away(f"HTTP {response.status}{said}")
        if response.status == 401:
            raise BadInput(f"The portal at {self.url} does not accept BENCHYARD_TOKEN.")
        if response.status >= 300:
            errors = self._json(response).get("errors") or []
            lines = [": ".join(filter(None, [one["field"], one["message"]])) for one in errors]
            raise BadInput("\n".join(lines)) if lines else self._stranger(response)
        return response

    def _json(self, response: urllib3.BaseHTTPResponse) -> Any:
        try:
            return json.loads(response.data)
        except ValueError:
            raise self._stranger(response) from None

    def _stranger(self, response: urllib3.BaseHTTPResponse) -> BadInput:
        if response.status in _TOO_LARGE:
            limit = f"The web server at {self.url} takes nothing so large (HTTP {response.status})."
            return BadInput(f"{limit} Split it, or ask its administrator to raise the limit.")
        cause = f"{self.url} answered with HTTP {response.status}, and not as a portal's API does."
        if moved := response.headers.get("Location"):
            cause += f" It points to {moved.partition('/api/v1/')[0]}."
        return BadInput(f"{cause} Check BENCHYARD_URL.")
