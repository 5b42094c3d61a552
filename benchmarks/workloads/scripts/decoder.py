"""A decoder of Llama's kind in PyTorch: rotary positions, grouped queries, RMSNorm and SwiGLU."""

from __future__ import annotations

from typing import Any, TypedDict

import torch
from torch import nn
from torch.nn import functional

_ROTARY_BASE = 10_000.0
_INITIAL_SPREAD = 0.02


class Shape(TypedDict):
    """As in `language_model.sizes.Size`."""

    layers: int
    width: int
    heads: int
    key_heads: int
    hidden: int
    vocabulary: int
    tied: bool


class Decoder(nn.Module):
    """Takes rows of tokens, and gives the loss of predicting each next one."""

    def __init__(self, shape: Shape, sequence_length: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(shape["vocabulary"], shape["width"])
        self.blocks = nn.ModuleList(Block(shape) for _ in range(shape["layers"]))
        self.norm = RmsNorm(shape["width"])
        self.head = nn.Linear(shape["width"], shape["vocabulary"], bias=False)
        if shape["tied"]:
            self.head.weight = self.embedding.weight
        for matrix in (one for one in self.parameters() if one.dim() == 2):
            nn.init.normal_(matrix, std=_INITIAL_SPREAD)
        half = shape["width"] // shape["heads"] // 2
        positions = torch.arange(sequence_length, dtype=torch.float32)
        speeds = _ROTARY_BASE ** -(torch.arange(half, dtype=torch.float32) / half)
        self.register_buffer("cos", torch.outer(positions, speeds).cos(), persistent=False)
        self.register_buffer("sin", torch.outer(positions, speeds).sin(), persistent=False)

    def logits(self, tokens: Any) -> Any:
        x = self.embedding(tokens)
        for block in self.blocks:
            x = block(x, self.cos, self.sin)
        return self.head(self.norm(x))

    def forward(self, tokens: Any) -> Any:
        logits = self.logits(tokens[:, :-1])
        return functional.cross_entropy(logits.flatten(0, 1).float(), tokens[:, 1:].flatten())


class Block(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        width, self.heads, self.key_heads = shape["width"], shape["heads"], shape["key_heads"]
        key_width = width // self.heads * self.key_heads
        self.attention_norm, self.feed_norm = RmsNorm(width), RmsNorm(width)
        self.query_key_value = nn.Linear(width, width + 2 * key_width, bias=False)
        self.output = nn.Linear(width, width, bias=False)
        self.gate_and_up = nn.Linear(width, 2 * shape["hidden"], bias=False)
        self.down = nn.Linear(shape["hidden"], width, bias=False)

    def forward(self, x: Any, cos: Any, sin: Any) -> Any:
        x = x + self.output(self._attend(self.attention_norm(x), cos, sin))
        gate, up = self.gate_and_up(self.feed_norm(x)).chunk(2, -1)
        return x + self.down(functional.silu(gate) * up)

    def _attend(self, x: Any, cos: Any, sin: Any) -> Any:
        counts = [self.heads, self.key_heads, self.key_heads]
        by_head = self.query_key_value(x).unflatten(2, (sum(counts), -1)).transpose(1, 2)
        query, key, value = by_head.split(counts, 1)
        query, key = _rotated(query, cos, sin), _rotated(key, cos, sin)
        if (group := self.heads // self.key_heads) > 1:
            key, value = key.repeat_interleave(group, 1), value.repeat_interleave(group, 1)
        mixed = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        return mixed.transpose(1, 2).flatten(2)


class RmsNorm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))

    def forward(self, x: Any) -> Any:
        exact = x.float()
        scaled = exact * torch.rsqrt(exact.square().mean(-1, keepdim=True) + 1e-5)
        return self.weight * scaled.to(x.dtype)


def _rotated(x: Any, cos: Any, sin: Any) -> Any:
    first, second = x.chunk(2, -1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1).to(x.dtype)
