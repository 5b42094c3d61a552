"""Hugging Face, or a mirror of it."""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from http import HTTPStatus
from typing import TYPE_CHECKING
from urllib.parse import quote, urlsplit

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from benchmarks.assets.errors import AssetError, HubAway
from benchmarks.assets.model_files import count_in, gguf_parts, safetensors_model
from benchmarks.spec.asset_names import AssetName
from benchmarks.workloads.assets import Asset, AssetFile, Format

if TYPE_CHECKING:
    import requests

COMMIT = re.compile(r"[0-9a-f]{40}")
LOOKUP_SECONDS = 10.0
_TIMEOUTS_S = (5, 60)  # to connect, and between two bytes
_CHUNK_BYTES = 2**20
_ATTEMPTS = 3  # in a row that bring no byte


class _Repository(BaseModel):
    id: str
    sha: str = Field(pattern=rf"^{COMMIT.pattern}$")
    safetensors: dict[str, object] | None = None
    gguf: dict[str, object] | None = None


class _Stored(BaseModel):
    oid: str


class _Entry(BaseModel):
    type: str
    path: str
    size: int = Field(0, ge=0)
    oid: str = ""
    lfs: _Stored | None = None

    def as_file(self) -> AssetFile:
        digest = f"sha256:{self.lfs.oid}" if self.lfs else f"git:{self.oid}"
        return AssetFile(self.path, self.size, digest)


@dataclass(frozen=True)
class Hub:
    url: str
    token: str = field(default="", repr=False)
    offline: bool = False

    def model(self, name: AssetName) -> Asset:
        """Pins it, and reads its configuration. No weights are fetched."""
        # A timeout of the socket covers neither the name server nor a host of many addresses.
        worker = ThreadPoolExecutor(1)
        try:
            return worker.submit(self._model, name).result(LOOKUP_SECONDS)
        except TimeoutError:
            raise HubAway(f"{self._host} did not answer in {LOOKUP_SECONDS:g} s.") from None
        except ValidationError:
            raise HubAway(f"{self._host} did not answer as a model hub does.") from None
        finally:
            worker.shutdown(wait=False)

    def chunks(self, asset: Asset, file: AssetFile) -> Iterator[bytes]:
        """A connection that breaks is taken up again where it broke."""
        repository = AssetName(asset.name).repository
        url = f"{self.url}/{repository}/resolve/{asset.revision}/{quote(file.path)}"
        received, failures = 0, 0
        while True:
            try:
                with self._get(url, f"{file.path} of {repository}", received) as response:
                    if received and response.status_code != HTTPStatus.PARTIAL_CONTENT:
                        raise AssetError(f"The download of {file.path} broke off.")
                    for chunk in response.iter_content(_CHUNK_BYTES):
                        received, failures = received + len(chunk), 0
                        if received > file.size_bytes:
                            raise AssetError(f"{file.path} is larger than {self._host} said.")
                        yield chunk
                return
            except HubAway:
                if (failures := failures + 1) == _ATTEMPTS:
                    raise

    @property
    def _host(self) -> str:
        return urlsplit(self.url).hostname or "The hub"

    def _model(self, name: AssetName) -> Asset:
        api, revision = f"{self.url}/api/models/{name.repository}", name.revision or "main"
        what = f"{name.repository}@{revision}"
        with self._get(f"{api}/revision/{quote(revision, safe='')}", what) as response:
            about = _Repository.model_validate_json(response.content)
        if about.id.lower() != name.repository.lower():  # or a rename would get round the rules
            raise AssetError(f"{name.repository} has moved to {about.id}. Ask for that.")
        folder = name.file.rpartition("/")[0]
        listed = tuple(self._files(f"{api}/tree/{about.sha}/{quote(folder)}".rstrip("/"), what))
        found = Asset(about.id, about.sha, Format.SAFETENSORS, listed, from_hub=True)
        if any("*" in file.digest for file in listed):  # how a gated model's checksums are hidden
            self._check(HTTPStatus.FORBIDDEN, what)
        if name.file:
            return _gguf_model(found, name.file, about)
        found = replace(found, parameters=count_in(about.safetensors, "total"))
        return safetensors_model(found, partial(self._read, found))

    def _files(self, url: str, what: str) -> Iterator[AssetFile]:
        while url.startswith(self.url + "/"):  # the token goes nowhere else
            with self._get(url, what) as response:
                entries = TypeAdapter(list[_Entry]).validate_json(response.content)
                url = response.links.get("next", {}).get("url", "")
            yield from (entry.as_file() for entry in entries if entry.type == "file")

    def _read(self, asset: Asset, file: AssetFile) -> bytes:
        content = b"".join(self.chunks(asset, file))
        if not file.is_intact(content):
            raise AssetError(f"{file.path} is not what {self._host} listed.")
        return content

    @contextmanager
    def _get(self, url: str, what: str, offset: int = 0) -> Iterator["requests.Response"]:
        """The library drops the token when it is sent on to another host. Its errors quote signed
        addresses and headers, so their texts are not passed on."""
        import requests  # most processes never ask the hub

        if self.offline:
            raise HubAway("The hub is switched off here, by HF_HUB_OFFLINE.")
        headers = {"Accept-Encoding": "identity"}
        headers |= {"Authorization": f"Bearer {self.token}"} if self.token else {}
        headers |= {"Range": f"bytes={offset}-"} if offset else {}
        try:
            with requests.get(url, headers=headers, stream=True, timeout=_TIMEOUTS_S) as response:
                self._check(response.status_code, what)
                yield response
        except requests.RequestException as error:
            raise HubAway(f"{self._host} cannot be reached ({type(error).__name__}).") from None

    def _check(self, status: int, what: str) -> None:
        if status in (401, 403):  # without a token, it also answers so for what does not exist
            need = "the lab's token gives no access" if self.token else "the lab has no HF_TOKEN"
            raise AssetError(
                f"{self._host} refuses {what}. Either the name is wrong, or it is gated and {need}."
            )
        if status == 404:
            raise AssetError(f"{self._host} has no {what}.")
        if status >= 400:
            raise HubAway(f"{self._host} answered with status {status}.")


def _gguf_model(found: Asset, path: str, about: _Repository) -> Asset:
    if not path.endswith(".gguf"):
        raise AssetError("Only a GGUF file can be named within a repository.")
    files = {file.path: file for file in found.files}
    parts = gguf_parts(path, list(files))
    return replace(
        found,
        name=f"{found.name}/{parts[0]}",
        format=Format.GGUF,
        files=tuple(files[part] for part in parts),
        quantized=True,  # or not; either way it is loaded as it is stored
        parameters=count_in(about.gguf, "total"),
        model_type=str((about.gguf or {}).get("architecture", ""))[:100],
        context_length=count_in(about.gguf, "context_length"),
    )
