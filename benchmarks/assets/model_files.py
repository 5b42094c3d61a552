"""Which of a model's files are safe to load, and what they say about it."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from benchmarks.assets.errors import AssetError
from benchmarks.wording import first_few
from benchmarks.workloads.assets import Asset, AssetFile, Format

Document = Mapping[str, object]
Read = Callable[[AssetFile], bytes]

_CONFIG, _TOKENIZER_CONFIG = "config.json", "tokenizer_config.json"
_WEIGHTS, _INDEX = "model.safetensors", "model.safetensors.index.json"
_BESIDE_THE_WEIGHTS = (
    *(_CONFIG, "generation_config.json", "hf_quant_config.json", "quantize_config.json"),
    *(_TOKENIZER_CONFIG, "tokenizer.json", "tokenizer.model", "vocab.json", "vocab.txt"),
    *("merges.txt", "special_tokens_map.json", "added_tokens.json"),
    *("chat_template.jinja", "chat_template.json"),
    *("preprocessor_config.json", "processor_config.json"),
)
_SHARD = re.compile(r"\w[\w.+-]*\.safetensors")
_GGUF_PART = re.compile(r"(?P<stem>.+)-\d{5}-of-(?P<count>\d{5})\.gguf")
_MOST_DOCUMENT_BYTES = 32 * 2**20


def is_wanted(path: str) -> bool:
    """Whether a file at the top of a model's folder can be part of a safetensors model."""
    return path in (*_BESIDE_THE_WEIGHTS, _INDEX) or bool(_SHARD.fullmatch(path))


def gguf_parts(path: str, present: Sequence[str]) -> list[str]:
    """The file itself, or all the parts of a split model."""
    parts = [path]
    if split := _GGUF_PART.fullmatch(path):
        stem, count = split["stem"], split["count"]
        parts = [f"{stem}-{at:05}-of-{count}.gguf" for at in range(1, int(count) + 1)]
    if missing := set(parts).difference(present):
        others = [one for one in present if one.endswith(".gguf")]
        choices = f" Choose from: {first_few(others, 20)}." if others else ""
        raise AssetError(f"There is no file {min(missing)}.{choices}")
    return parts


def safetensors_model(found: Asset, read: Read) -> Asset:
    """`found` has every file that there is. The result has only those that may be loaded."""
    files = {file.path: file for file in found.files}
    weights = [files[name] for name in _weights_of(found.name, files, read)]
    if _CONFIG not in files:
        raise AssetError(f"{found.name} has no {_CONFIG}.")
    config = _document(files[_CONFIG], read)
    tokenizer = _document(files[_TOKENIZER_CONFIG], read) if _TOKENIZER_CONFIG in files else {}
    if _names_code(config) or _names_code(tokenizer):
        raise AssetError(
            f"{found.name} asks for code of its own in its configuration, and none is ever run."
        )
    others = _BESIDE_THE_WEIGHTS if _WEIGHTS in files else (*_BESIDE_THE_WEIGHTS, _INDEX)
    kept = (*(files[name] for name in others if name in files), *weights)
    model = replace(found, format=Format.SAFETENSORS, files=kept)
    return _with_facts(model, config, sum(file.size_bytes for file in weights))


def count_in(document: object, *names: str) -> int:
    """The first of these keys that holds a positive whole number, or 0."""
    found = (document.get(name) for name in names) if isinstance(document, dict) else ()
    return next((one for one in found if isinstance(one, int) and 0 < one < 2**60), 0)


def _weights_of(name: str, files: Mapping[str, AssetFile], read: Read) -> list[str]:
    if _WEIGHTS in files:
        return [_WEIGHTS]
    if _INDEX not in files:
        if ggufs := [f"{name}/{path}" for path in files if path.endswith(".gguf")]:
            raise AssetError(f"Name one of its GGUF files: {first_few(ggufs, 20)}.")
        raise AssetError(f"{name} has no {_WEIGHTS}. Only safetensors and GGUF are loaded.")
    placed = _document(files[_INDEX], read).get("weight_map")
    shards = sorted(set(map(str, placed.values()))) if isinstance(placed, dict) else []
    if not shards or not all(_SHARD.fullmatch(one) and one in files for one in shards):
        raise AssetError(f"The index of {name} must name safetensors files that lie beside it.")
    return shards


def _document(file: AssetFile, read: Read) -> Document:
    if file.size_bytes > _MOST_DOCUMENT_BYTES:
        raise AssetError(f"Its {file.name} is too large to be read.")
    try:
        document = json.loads(read(file))
    except (ValueError, RecursionError):
        document = None
    if not isinstance(document, dict):
        raise AssetError(f"Its {file.name} is not a JSON object.")
    return document


def _names_code(config: Document) -> bool:
    """transformers also takes an implementation such as "publisher/kernel" from the hub."""
    return any(
        (key in ("auto_map", "custom_pipelines") and value)
        or ("_implementation" in key and "/" in str(value))
        or (key.endswith("_config") and isinstance(value, dict) and _names_code(value))
        for key, value in config.items()
    )


def _with_facts(model: Asset, config: Document, weight_bytes: int) -> Asset:
    text = inner if isinstance(inner := config.get("text_config"), dict) else config
    heads = count_in(text, "num_attention_heads", "n_head")
    head_width = count_in(text, "head_dim") or (
        count_in(text, "hidden_size", "n_embd") // (heads or 1)
    )
    kv_width = (count_in(text, "num_key_value_heads") or heads) * head_width
    stored_as = config.get("dtype") or config.get("torch_dtype")
    number_bytes = 2 if stored_as in ("bfloat16", "float16") else 4
    has_scales = any("quant" in file.name for file in model.files)
    return replace(
        model,
        parameters=model.parameters or weight_bytes // number_bytes,
        quantized=bool(config.get("quantization_config")) or has_scales,
        model_type=str(config.get("model_type", ""))[:100],
        layers=count_in(text, "num_hidden_layers", "n_layer"),
        kv_width=count_in(text, "kv_lora_rank") // 2 or kv_width,  # one latent for key and value
        context_length=count_in(text, "max_position_embeddings", "n_positions"),
    )
