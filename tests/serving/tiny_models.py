"""Run in the transformers stack: tiny_models.py TOKENIZER FOLDER

It saves a small random model of each kind that is converted, with the tokens that it writes.
"""

import json
import sys
from pathlib import Path

import torch
import transformers

PROMPT = list(range(500, 540))
SIZES = {"vocab_size": 49152, "hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2}
HEADS = {"num_attention_heads": 4, "num_key_value_heads": 2}
LLAMA_3 = {"rope_type": "llama3", "rope_theta": 1e4, "factor": 8.0, "low_freq_factor": 1.0}
KINDS = {
    "llama": {
        "rope_parameters": LLAMA_3
        | {"high_freq_factor": 4.0, "original_max_position_embeddings": 32}
    },
    "mistral": {"head_dim": 32},
    "qwen2": {"tie_word_embeddings": True},
    "qwen3": {"head_dim": 32},
}

tokenizer = transformers.AutoTokenizer.from_pretrained(sys.argv[1])
for kind, own in KINDS.items():
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **SIZES, **HEADS, **own)
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    for name, weights in model.named_parameters():
        torch.nn.init.normal_(weights, 1 if "norm" in name else 0, 0.2)
    tokens = list(PROMPT)
    for _ in range(6):
        tokens.append(int(model(torch.tensor([tokens])).logits[0, -1].argmax()))
    folder = Path(sys.argv[2], kind)
    model.save_pretrained(folder, max_shard_size="5MB")
    tokenizer.save_pretrained(folder)
    (folder / "written.json").write_text(json.dumps([PROMPT, tokens[len(PROMPT) :]]))
