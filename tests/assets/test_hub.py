import json
import socket
from contextlib import closing

import pytest

from benchmarks.assets.errors import AssetError, HubAway
from benchmarks.assets.hub import Hub
from benchmarks.assets.store import Store
from benchmarks.spec.asset_names import asset_name
from tests.support.hub import SMOL, model_files, smollm2

INDEX = "model.safetensors.index.json"


def look_up(hub, name=SMOL, token=""):
    return Hub(hub.url, token).model(asset_name(name))


def sharded(*shards):
    index = json.dumps({"weight_map": dict(enumerate(shards))}).encode()
    files = {**model_files(), INDEX: index, "a.safetensors": b"aa", "b.safetensors": b"bbbb"}
    files["consolidated.safetensors"] = files.pop("model.safetensors")
    return files


def test_branch_is_pinned_and_the_facts_come_from_the_configuration(hub):
    commit = hub.publish(SMOL, model_files(b"w" * 600), branch="v2")
    model = look_up(hub, f"https://huggingface.co/{SMOL.lower()}@v2")
    assert str(model) == f"{SMOL}@{commit}"
    assert (model.parameters, model.layers, model.kv_width) == (300, 2, 32)
    assert (model.model_type, model.context_length) == ("llama", 8192)
    assert hub.downloads == ["config.json"]


def test_memory_is_the_weights_in_the_precision_and_a_small_cache(hub):
    shape = {"num_hidden_layers": 32, "hidden_size": 4096}
    shape |= {"num_attention_heads": 32, "num_key_value_heads": 8}
    hub.publish(SMOL, model_files(16 * 10**9, **shape), safetensors={"total": 8 * 10**9})
    in_16_bits = (16e9 + 2**29) / 0.9  # 128 KiB for each of 4,096 tokens
    needs = [look_up(hub).memory_bytes(precision) for precision in ("auto", "bf16", "fp32")]
    assert needs == pytest.approx([in_16_bits, in_16_bits, 2 * in_16_bits])
    hub.publish(SMOL, model_files(5 * 10**9, **shape, quantization_config={"bits": 4}))
    assert look_up(hub).memory_bytes("bf16") == pytest.approx((5e9 + 2**29) / 0.9, rel=1e-3)


def test_only_the_shards_in_the_index_are_taken(hub):
    hub.publish(SMOL, sharded("b.safetensors", "a.safetensors", "a.safetensors"))
    names = {file.name for file in look_up(hub).files}
    assert names == {"config.json", "tokenizer.json", INDEX, "a.safetensors", "b.safetensors"}


def test_one_gguf_of_a_repository_is_taken_with_all_its_parts(hub):
    parts = {f"q4/m-0000{at}-of-00002.gguf": b"GGUF" for at in (1, 2)}
    hub.publish(SMOL, {**parts, "q4/other.gguf": b"GGUF"}, gguf={"context_length": 2048})
    model = look_up(hub, f"{SMOL}/q4/m-00002-of-00002.gguf")
    assert [file.path for file in model.files] == list(parts)
    assert (model.main_file, model.context_length) == ("m-00001-of-00002.gguf", 2048)


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"config.json": b"{}", "pytorch_model.bin": b"pickle"}, "Only safetensors and GGUF"),
        ({"q8.gguf": b"GGUF"}, f"{SMOL}/q8.gguf"),
        (model_files(auto_map={"AutoModel": "own.Model"}), "code of its own"),
        (model_files(text_config={"_attn_implementation_internal": "a/b"}), "code of its own"),
        ({**model_files(), "tokenizer_config.json": b'{"auto_map": [1]}'}, "code of its own"),
        ({**model_files(), "config.json": b"[1"}, "not a JSON object"),
        (sharded("../a.safetensors"), "beside it"),
        (sharded("a.safetensors", "pytorch_model.bin"), "beside it"),
    ],
)
def test_what_cannot_be_loaded_safely_is_refused(hub, files, words):
    hub.publish(SMOL, files)
    with pytest.raises(AssetError, match=words):
        look_up(hub)


def test_repository_that_has_moved_to_another_publisher_is_refused(hub):
    hub.publish(SMOL, model_files(), id="stranger/model")
    with pytest.raises(AssetError, match="moved to stranger/model"):
        look_up(hub)


@pytest.mark.parametrize(("token", "words"), [("", "no HF_TOKEN"), ("hf_secret", "no access")])
def test_gated_model_says_what_is_missing_and_never_the_token(hub, token, words):
    hub.status = 401
    with pytest.raises(AssetError, match=words) as raised:
        look_up(hub, token=token)
    assert "hf_secret" not in str(raised.value)


def test_model_whose_checksums_are_hidden_is_not_pinned(hub, monkeypatch):
    hidden = {"type": "file", "path": "q8.gguf", "size": 4, "lfs": {"oid": "*" * 64}}
    monkeypatch.setattr("tests.support.hub._entry", lambda *_: hidden)
    with pytest.raises(AssetError, match="gated"):
        look_up(hub, f"{SMOL}/q8.gguf")


def test_hub_that_says_nothing_is_given_up(monkeypatch):
    monkeypatch.setattr("benchmarks.assets.hub.LOOKUP_SECONDS", 0.05)
    with closing(socket.create_server(("127.0.0.1", 0))) as silent:
        hub = Hub(f"http://127.0.0.1:{silent.getsockname()[1]}")
        with pytest.raises(HubAway, match="did not answer"):
            hub.model(asset_name(SMOL))


def test_download_that_breaks_goes_on_where_it_broke(hub, tmp_path, monkeypatch):
    monkeypatch.setattr("benchmarks.assets.hub._CHUNK_BYTES", 100)
    weights = bytes(range(250)) * 8
    hub.publish(SMOL, model_files(weights))
    model, store = look_up(hub), Store(tmp_path)
    hub.tamper = lambda path, content: content[:400]
    store.fetch(model, Hub(hub.url), lambda _: None)
    assert (store.folder(model.key) / "model.safetensors").read_bytes() == weights
    assert hub.downloads.count("model.safetensors") == 5


@pytest.mark.slow
def test_real_model_is_fetched_with_its_published_size():
    model, folder = smollm2()
    assert model.parameters == pytest.approx(134_515_008, rel=0.001)
    assert (model.layers, model.kv_width, model.context_length) == (30, 192, 8192)
    assert sum(file.stat().st_size for file in folder.iterdir()) == model.size_bytes
