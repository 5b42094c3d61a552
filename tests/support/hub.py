"""A model hub on loopback, and the one real model that tests fetch."""

import hashlib
import json
import shutil
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import pytest
from pydantic import TypeAdapter

from benchmarks.assets.hub import Hub
from benchmarks.assets.lab_folder import LabFolder
from benchmarks.assets.store import Store
from benchmarks.spec.asset_names import AssetName
from benchmarks.workloads.assets import Asset
from tests.support.needs import CACHE

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONFIG = {
    **{"model_type": "llama", "torch_dtype": "bfloat16", "max_position_embeddings": 8192},
    **{"num_hidden_layers": 2, "hidden_size": 64},
    **{"num_attention_heads": 4, "num_key_value_heads": 2},
}


def model_files(weights=b"w" * 2000, **config):
    """A model by its files' names. It is of no use to a real server."""
    return {
        "config.json": json.dumps({**CONFIG, **config}).encode(),
        "tokenizer.json": b"{}",
        "model.safetensors": weights,
    }


def put(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def smollm2():
    """The real model and its folder, from the tests' cache after the first time."""
    hub, store = Hub("https://huggingface.co"), Store(CACHE / "assets")
    described, reader = store.root / "smollm2.json", TypeAdapter(Asset)
    known = described.exists()
    model = reader.validate_json(described.read_bytes()) if known else hub.model(AssetName(SMOL))
    store.fetch(model, hub, lambda _: None)
    if not known:
        (draft := described.with_name(f"{threading.get_native_id()}.json")).write_bytes(
            reader.dump_json(model)
        )
        draft.rename(described)
    return model, store.folder(model.key)


class StandInHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.reset()

    def reset(self):
        self.commits, self.about = {}, {}  # by repository and revision
        self.asked = []  # each call's path and token
        self.status = 0  # for every call
        self.tamper = lambda path, content: content  # with what a download sends
        self.publish(SMOL, model_files())

    def publish(self, repository, files, branch="main", **about):
        """Returns the commit. A file may be given as its size, if it is never to be fetched."""
        commit = hashlib.sha1(repr(files).encode()).hexdigest()
        for revision in (branch, commit):
            self.commits[repository.lower(), revision] = files
            self.about[repository.lower(), revision] = {"id": repository, "sha": commit, **about}
        return commit

    @property
    def downloads(self):
        return [path.rpartition("/")[2] for path, _ in self.asked if "/resolve/" in path]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        hub.asked.append((self.path, self.headers.get("Authorization")))
        parts = map(unquote, self.path.removeprefix("/api/models").split("/")[1:])
        publisher, name, action, revision, *rest = parts
        key, path = (f"{publisher}/{name}".lower(), revision), "/".join(rest)
        if hub.status or key not in hub.commits:
            self._send(hub.status or 404, b"")
        elif action == "revision":
            self._send(200, json.dumps(hub.about[key]).encode())
        elif action == "tree":
            files = hub.commits[key].items()
            entries = [_entry(*file) for file in files if file[0].rpartition("/")[0] == path]
            self._send(200, json.dumps(entries).encode())
        else:
            start = int(self.headers.get("Range", "bytes=0-")[6:-1])
            content = hub.commits[key][path][start:]
            self._send(206 if start else 200, hub.tamper(path, content), len(content))

    def _send(self, status, content, length=None):
        self.send_response(status)
        self.send_header("Content-Length", str(length or len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


def _entry(path, content):
    if isinstance(content, int):
        return {"type": "file", "path": path, "size": content, "lfs": {"oid": "0" * 64}}
    entry = {"type": "file", "path": path, "size": len(content)}
    if path.endswith(".json"):
        return {**entry, "oid": hashlib.sha1(b"blob %d\0%s" % (len(content), content)).hexdigest()}
    return {**entry, "lfs": {"oid": hashlib.sha256(content).hexdigest()}}


@pytest.fixture(scope="session")
def _hub_server():
    with StandInHub() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def hub(_hub_server, db, settings, monkeypatch):
    """It has a tiny stand-in for the default model. A portal finds it by HF_ENDPOINT=hub.url."""
    from benchmarks.models import AllowedModel

    _hub_server.reset()
    settings.BENCHYARD_HUB = replace(settings.BENCHYARD_HUB, url=_hub_server.url, offline=False)
    monkeypatch.setattr("benchmarks.assets.store.SPARE_BYTES", 0)
    AllowedModel.objects.get_or_create(pattern=SMOL)  # PostgreSQL's tables are emptied
    yield _hub_server
    store = Store(settings.BENCHYARD_ENGINES.cache / "assets")
    for folder in store.root.glob("*/"):
        folder.chmod(0o755)
    shutil.rmtree(store.root, ignore_errors=True)


@pytest.fixture
def lab_folder(settings, tmp_path):
    settings.BENCHYARD_LAB_FOLDER = LabFolder(tmp_path / "lab")
    return settings.BENCHYARD_LAB_FOLDER
