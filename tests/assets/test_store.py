import os
import signal
import subprocess
import sys

import pytest

from benchmarks.assets.errors import AssetError
from benchmarks.assets.store import Store
from tests.support.hub import model_files, put

KILLED_MIDWAY = """
import os, pathlib, sys
from benchmarks.assets.lab_folder import LabFolder
from benchmarks.assets.store import Store
folder, store = LabFolder(pathlib.Path(sys.argv[1])), Store(pathlib.Path(sys.argv[2]))
store.fetch(folder.model("own"), folder, lambda done: done > 1000 and os.kill(os.getpid(), 9))
"""


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr("benchmarks.assets.store.SPARE_BYTES", 0)
    return Store(tmp_path / "store")


@pytest.fixture
def model(lab_folder):
    put(lab_folder.models / "own", {**model_files(), "modeling.py": b"code", "model.pt": b"pickle"})
    return lab_folder.model("own")


def test_fetch_reports_every_byte_and_leaves_nothing_writable(store, model, lab_folder):
    seen = []
    store.fetch(model, lab_folder, seen.append)
    folder = store.folder(model.key)
    assert seen[-1] == model.size_bytes
    assert {path.name for path in folder.iterdir()} == set(model_files())
    assert not any(path.stat().st_mode & 0o222 for path in (folder, *folder.iterdir()))


def test_killed_fetch_leaves_the_model_absent_and_its_remains_are_cleared(store, model, lab_folder):
    killed = subprocess.run([sys.executable, "-c", KILLED_MIDWAY, lab_folder.root, store.root])
    assert (killed.returncode, store.holds(model.key)) == (-signal.SIGKILL, False)
    assert [path.suffix for path in store.root.glob("*/")] == [".draft"]
    store.clear_unfinished()
    assert not list(store.root.glob("*/"))
    store.fetch(model, lab_folder, lambda _: None)
    assert store.holds(model.key)


def test_disk_is_checked_before_anything_is_read(store, model, monkeypatch):
    monkeypatch.setattr("benchmarks.assets.store.SPARE_BYTES", 2**60)
    with pytest.raises(AssetError, match="must stay free"):
        store.fetch(model, None, lambda _: None)


def test_model_in_use_is_not_removed(store, model, lab_folder):
    store.fetch(model, lab_folder, lambda _: None)
    with store.using(model.key), pytest.raises(AssetError, match="using it"):
        store.remove(model.key)
    store.remove(model.key)
    assert not store.folder(model.key).exists()


def test_large_file_is_another_model_when_its_time_changes(lab_folder, monkeypatch):
    monkeypatch.setattr("benchmarks.assets.lab_folder.MOST_HASHED_BYTES", 10)
    put(lab_folder.models, {"own.gguf": b"GGUF" * 10})
    before = lab_folder.model("own.gguf")
    os.utime(lab_folder.models / "own.gguf", (1, 1))
    assert lab_folder.model("own.gguf").revision != before.revision
    with pytest.raises(AssetError, match="has changed"):
        list(lab_folder.chunks(before, before.files[0]))
