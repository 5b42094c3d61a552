"""A safetensors model as the GGUF file that llama.cpp loads, with its weights unquantised.

llama.cpp's own converter needs PyTorch, and may run a repository's code to read its tokenizer.
"""

from __future__ import annotations

import json
import math
import re
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Iterator

import numpy as np

if TYPE_CHECKING:
    from benchmarks.workloads.scripts import gguf_file
else:
    import gguf_file

_ARCHITECTURES = {"llama": "llama", "mistral": "llama", "qwen2": "qwen2", "qwen3": "qwen3"}
_NAMES = {
    "embed_tokens": "token_embd",
    "norm": "output_norm",
    "lm_head": "output",
    "input_layernorm": "attn_norm",
    "post_attention_layernorm": "ffn_norm",
    **{f"self_attn.{part}_proj": f"attn_{part}" for part in "qkv"},
    **{f"self_attn.{part}_norm": f"attn_{part}_norm" for part in "qk"},
    "self_attn.o_proj": "attn_output",
    **{f"mlp.{part}_proj": f"ffn_{part}" for part in ("gate", "up", "down")},
}
_NAME = re.compile(r"(?:model\.)?(?:layers\.(\d+)\.)?(.+)\.(weight|bias)")
_STORED_AS = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}
# llama.cpp knows each way of splitting text by a name. The first whose mark is found applies.
_SPLITTERS = {"{Lu}": "tekken", "{N}{1,3}": "llama-bpe", "{N}": "qwen2", "Digits": "smollm"}
_NORMAL, _CONTROL, _USER_DEFINED, _UNUSED = 1, 3, 4, 5


class CannotConvert(Exception):
    pass


def convert(folder: Path, target: Path, precision: str) -> None:
    config = _read_json(folder / "config.json")
    if config.get("model_type") not in _ARCHITECTURES or config.get("quantization_config"):
        raise CannotConvert(f"it is not an unquantised model of {', '.join(_ARCHITECTURES)}")
    config["head_dim"] = (
        config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]
    )
    config.setdefault("num_key_value_heads", config["num_attention_heads"])
    rope = {"rope_theta": config.get("rope_theta", 10_000)}
    rope.update(config.get("rope_parameters") or config.get("rope_scaling") or {})
    metadata = {
        "general.architecture": _ARCHITECTURES[config["model_type"]],
        "general.file_type": gguf_file.TYPES[precision].file_code,
        **_sizes(config, rope["rope_theta"]),
        **_vocabulary(folder, config["vocab_size"]),
    }
    tensors = [*_rope_factors(rope, config["head_dim"]), *_weights(folder, config, precision)]
    gguf_file.write(target, metadata, tensors)


def _read_json(path: Path) -> dict[str, Any]:
    if not path.exists():
        raise CannotConvert(f"it has no {path.name}")
    return dict(json.loads(path.read_bytes()))


def _sizes(config: dict[str, Any], rope_theta: float) -> gguf_file.Metadata:
    sizes = {
        "vocab_size": config["vocab_size"],
        "context_length": config["max_position_embeddings"],
        "embedding_length": config["hidden_size"],
        "feed_forward_length": config["intermediate_size"],
        "block_count": config["num_hidden_layers"],
        "attention.head_count": config["num_attention_heads"],
        "attention.head_count_kv": config["num_key_value_heads"],
        "attention.key_length": config["head_dim"],
        "attention.value_length": config["head_dim"],
        "attention.layer_norm_rms_epsilon": float(config["rms_norm_eps"]),
        "rope.dimension_count": config["head_dim"],
        "rope.freq_base": float(rope_theta),
    }
    architecture = _ARCHITECTURES[config["model_type"]]
    return {f"{architecture}.{name}": value for name, value in sizes.items()}


def _vocabulary(folder: Path, size: int) -> gguf_file.Metadata:
    tokenizer = _read_json(folder / "tokenizer.json")
    settings = _read_json(folder / "tokenizer_config.json")
    splitter = json.dumps(tokenizer["pre_tokenizer"])
    if tokenizer["model"]["type"] != "BPE" or "ByteLevel" not in splitter:
        raise CannotConvert("its tokenizer is not a byte-level BPE")
    tokens, kinds = [f"[PAD{number}]" for number in range(size)], [_UNUSED] * size
    for text, number in tokenizer["model"]["vocab"].items():
        tokens[number], kinds[number] = text, _NORMAL
    for added in tokenizer["added_tokens"]:
        tokens[added["id"]] = added["content"]
        kinds[added["id"]] = _CONTROL if added["special"] else _USER_DEFINED
    merges = tokenizer["model"]["merges"]
    vocabulary: dict[str, Any] = {
        "model": "gpt2",
        "pre": next((name for mark, name in _SPLITTERS.items() if mark in splitter), "gpt-2"),
        "tokens": tokens,
        "token_type": kinds,
        "merges": [pair if isinstance(pair, str) else " ".join(pair) for pair in merges],
        # A chat template writes the first token itself, where the model has one.
        "add_bos_token": False,
    }
    for role in ("bos", "eos"):
        if token := settings.get(f"{role}_token"):
            text = token if isinstance(token, str) else token["content"]
            vocabulary[f"{role}_token_id"] = tokens.index(text)
    metadata = {f"tokenizer.ggml.{name}": value for name, value in vocabulary.items()}
    return {**metadata, "tokenizer.chat_template": _chat_template(folder, settings)}


def _chat_template(folder: Path, settings: dict[str, Any]) -> str:
    if (own_file := folder / "chat_template.jinja").exists():
        return own_file.read_text(encoding="utf-8")
    template = settings.get("chat_template")
    if isinstance(template, list):
        template = {one["name"]: one["template"] for one in template}.get("default")
    if not template:
        raise CannotConvert("it has no chat template")
    return str(template)


def _rope_factors(rope: dict[str, Any], head_size: int) -> Iterator[gguf_file.Tensor]:
    """Llama 3.1 slows its long waves down. llama.cpp takes a divisor for each frequency."""
    kind = rope.get("rope_type", rope.get("type", "default"))
    if kind == "default":
        return
    if kind != "llama3":
        raise CannotConvert(f"its positions are scaled by {kind}")
    wavelengths = 2 * math.pi * rope["rope_theta"] ** (np.arange(0, head_size, 2) / head_size)
    turns = rope["original_max_position_embeddings"] / wavelengths
    low, high = rope["low_freq_factor"], rope["high_freq_factor"]
    kept = np.clip((turns - low) / (high - low), 0, 1)
    divisors = (1 / ((1 - kept) / rope["factor"] + kept)).astype("<f4")
    yield gguf_file.Tensor("rope_freqs.weight", divisors.shape, "fp32", divisors.tobytes)


def _weights(folder: Path, config: dict[str, Any], precision: str) -> Iterator[gguf_file.Tensor]:
    interleaves = _ARCHITECTURES[config["model_type"]] == "llama"
    for name, stored in _stored_tensors(folder):
        if name.endswith("inv_freq") or (
            name == "lm_head.weight" and config.get("tie_word_embeddings")
        ):
            continue
        if not (found := _NAME.fullmatch(name)) or found[2] not in _NAMES:
            raise CannotConvert(f"llama.cpp has no place for its tensor {name}")
        layer, part, ending = found[1], _NAMES[found[2]], found[3]
        is_rotated = interleaves and part in ("attn_q", "attn_k")
        own = precision if stored.ndim > 1 else "fp32"  # llama.cpp takes vectors in no other
        yield gguf_file.Tensor(
            f"blk.{layer}.{part}.{ending}" if layer else f"{part}.{ending}",
            stored.shape,
            own,
            partial(_content, stored, own, config["head_dim"] if is_rotated else 0),
        )


def _stored_tensors(folder: Path) -> Iterator[tuple[str, Any]]:
    index = folder / "model.safetensors.index.json"
    names = _read_json(index)["weight_map"].values() if index.exists() else ["model.safetensors"]
    for name in sorted(set(names)):
        data = np.memmap(folder / Path(name).name, mode="r")
        header_end = 8 + int.from_bytes(data[:8].tobytes(), "little")
        header = json.loads(data[8:header_end].tobytes())
        header.pop("__metadata__", None)
        for tensor, about in header.items():
            if about["dtype"] not in _STORED_AS:
                raise CannotConvert(f"its tensor {tensor} is of the type {about['dtype']}")
            start, end = (header_end + offset for offset in about["data_offsets"])
            yield tensor, data[start:end].view(_STORED_AS[about["dtype"]]).reshape(about["shape"])


def _content(stored: Any, precision: str, rotated_head_size: int) -> bytes:
    """NumPy has no bf16, which is the upper half of an fp32, so it is held as integers."""
    if rotated_head_size:  # transformers rotates a head's two halves, and llama.cpp its pairs
        halves = stored.reshape(-1, 2, rotated_head_size // 2, *stored.shape[1:])
        stored = halves.swapaxes(1, 2)
    is_bf16 = stored.dtype.kind == "u"
    if is_bf16 and precision == "bf16":
        return bytes(stored.tobytes())
    exact = (stored.astype("<u4") << 16).view("<f4") if is_bf16 else stored.astype("<f4")
    if precision == "bf16":
        bits = exact.view("<u4")
        nearest_even = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
        return bytes(nearest_even.astype("<u2").tobytes())
    return bytes(exact.astype("<f4" if precision == "fp32" else "<f2", copy=False).tobytes())
