"""A safetensors model as GGUF."""

import json
import struct
import subprocess
from pathlib import Path

import pytest
import requests

from tests.support.hub import smollm2
from tests.support.needs import eventually, free_port, listens

CONFIG = {
    **{"model_type": "llama", "vocab_size": 2, "hidden_size": 4, "intermediate_size": 4},
    **{"num_hidden_layers": 1, "num_attention_heads": 1, "max_position_embeddings": 8},
    "rms_norm_eps": 1e-5,
}
TOKENIZER = {
    "pre_tokenizer": {"type": "ByteLevel"},
    "model": {"type": "BPE", "vocab": {"a": 0, "aa": 1}, "merges": [["a", "a"]]},
    "added_tokens": [],
}
QUERY = "model.layers.0.self_attn.q_proj.weight"


@pytest.fixture
def converted(script, tmp_path):
    """The last 32 bytes of the GGUF of a model with one tensor of four rows of one number."""

    def convert(precision="fp32", rows=(0, 1, 2, 3), name=QUERY, **files):
        about = {name: {"dtype": "F32", "shape": [4, 1], "data_offsets": [0, 16]}}
        header = json.dumps(about).encode()
        weights = struct.pack("<Q", len(header)) + header + struct.pack("<4f", *rows)
        (tmp_path / "model.safetensors").write_bytes(weights)
        usual = {"config": CONFIG, "tokenizer": TOKENIZER}
        for file, content in {**usual, "tokenizer_config": {"chat_template": "x"}, **files}.items():
            (tmp_path / f"{file}.json").write_text(json.dumps(content))
        script("gguf_conversion").convert(tmp_path, tmp_path / "out.gguf", precision)
        return (tmp_path / "out.gguf").read_bytes()[-32:]

    return convert


def test_halves_of_a_llama_head_are_interleaved_and_those_of_qwen_are_not(converted):
    assert struct.unpack_from("<4f", converted()) == (0, 2, 1, 3)
    qwen = converted("fp16", config=CONFIG | {"model_type": "qwen2"})
    assert struct.unpack_from("<4e", qwen) == (0, 1, 2, 3)


def test_bf16_is_rounded_to_the_nearest_and_a_tie_to_even(converted):
    rows = (1 + 2**-8, 1 + 3 * 2**-8, 1 + 2**-8 + 2**-20, -2)
    stored = converted("bf16", rows, name="model.layers.0.mlp.up_proj.weight")
    assert struct.unpack_from("<4H", stored) == (0x3F80, 0x3F82, 0x3F81, 0xC000)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"config": CONFIG | {"rope_scaling": {"type": "yarn"}}}, "yarn"),
        ({"config": CONFIG | {"quantization_config": {"bits": 4}}}, "unquantised"),
        ({"tokenizer": TOKENIZER | {"pre_tokenizer": None}}, "tokenizer"),
        ({"tokenizer_config": {}}, "chat template"),
        ({"name": "model.layers.0.mlp.experts.0.weight"}, "experts"),
    ],
)
def test_what_would_come_out_as_another_model_is_not_converted(converted, script, changes, cause):
    with pytest.raises(script("gguf_conversion").CannotConvert, match=cause):
        converted(**changes)


@pytest.mark.slow
@pytest.mark.full
def test_llama_cpp_writes_what_transformers_does_for_each_kind(framework_bench, script, tmp_path):
    python = Path(framework_bench("transformers-cpu").location, "bin/python3")
    server = Path(framework_bench("llama.cpp-cpu").location, "bin/llama-server")
    maker = Path(__file__).with_name("tiny_models.py")
    subprocess.run([python, maker, smollm2()[1], tmp_path], check=True)
    for kind in ("llama", "mistral", "qwen2", "qwen3"):
        prompt, expected = json.loads((tmp_path / kind / "written.json").read_text())
        script("gguf_conversion").convert(tmp_path / kind, tmp_path / "model.gguf", "fp32")
        assert greedy_tokens(server, tmp_path / "model.gguf", prompt) == expected, kind


def greedy_tokens(server, model, prompt):
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    with subprocess.Popen([server, "-m", model, "--port", str(port), "-c", "256"]) as child:
        try:
            eventually(lambda: listens(port) and requests.get(f"{url}/health", timeout=60).ok)
            asked = {"prompt": prompt, "n_predict": 6, "temperature": 0, "return_tokens": True}
            return requests.post(f"{url}/completion", json=asked, timeout=60).json()["tokens"]
        finally:
            child.kill()
