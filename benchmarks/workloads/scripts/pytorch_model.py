"""A job's network, made of PyTorch's own modules."""

from __future__ import annotations

import math
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

import torch
from torch import nn
from torch.nn import functional

if TYPE_CHECKING:
    from benchmarks.workloads.scripts import timing

LABEL = "layer:"


class Model(nn.Module):
    def __init__(self, job: timing.Job) -> None:
        super().__init__()
        layers = job["layers"]
        self.labelled = False  # whether a profiler is told where each layer begins
        shapes = {"data": job["input_shape"], **{one["name"]: one["shape"] for one in layers}}
        self.parts = nn.ModuleList(_module(one, shapes[one["inputs"][0]]) for one in layers)
        for part in self.parts:
            if isinstance(part, (nn.Conv2d, nn.Linear)):
                nn.init.kaiming_normal_(part.weight)
        last_reader = {source: one["name"] for one in layers for source in one["inputs"]}
        self._route = [
            (
                layer["name"],
                part,
                layer["inputs"],
                [source for source in layer["inputs"] if last_reader[source] == layer["name"]],
            )
            for layer, part in zip(layers, self.parts)
        ]

    def forward(self, images: Any) -> Any:
        values = {"data": images}
        for name, part, inputs, finished in self._route:
            with torch.profiler.record_function(LABEL + name) if self.labelled else nullcontext():
                values[name] = output = part(*[values[source] for source in inputs])
            for source in finished:  # or inference would hold every activation to its end
                del values[source]
        return output


class Dense(nn.Linear):
    def forward(self, x: Any) -> Any:
        return super().forward(x.flatten(1))


class Concat(nn.Module):
    def forward(self, *inputs: Any) -> Any:
        return torch.cat(inputs, 1)


class Add(nn.Module):
    def forward(self, first: Any, second: Any) -> Any:
        return first + second


class Tokens(nn.Module):
    def __init__(self, channels: int, count: int) -> None:
        super().__init__()
        self.class_token = nn.Parameter(0.02 * torch.randn(1, 1, channels))
        self.positions = nn.Parameter(0.02 * torch.randn(1, count, channels))

    def forward(self, x: Any) -> Any:
        first = self.class_token.expand(x.shape[0], -1, -1)
        return torch.cat([first, x.flatten(2).transpose(1, 2)], 1) + self.positions


class Attention(nn.Module):
    def __init__(self, heads: int) -> None:
        super().__init__()
        self.heads = heads

    def forward(self, x: Any) -> Any:
        query, key, value = x.unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        if hasattr(functional, "scaled_dot_product_attention"):
            mixed = functional.scaled_dot_product_attention(query, key, value)
        else:  # PyTorch 1
            scores = query / math.sqrt(query.shape[-1]) @ key.transpose(2, 3)
            mixed = scores.softmax(-1) @ value
        return mixed.transpose(1, 2).flatten(2)


class FirstToken(nn.Module):
    def forward(self, x: Any) -> Any:
        return x[:, 0]


def _module(layer: timing.Layer, source: list[int]) -> Any:
    channels = layer["shape"][0]
    window = layer["kernel"], layer["stride"], layer["pad"]
    makers = {
        "conv": lambda: nn.Conv2d(
            source[0], channels, *window, groups=layer["groups"], bias=layer["bias"]
        ),
        "dense": lambda: Dense(math.prod(source), channels),
        "relu": lambda: nn.ReLU(inplace=True),
        "relu6": lambda: nn.ReLU6(inplace=True),
        "gelu": nn.GELU,
        "max_pool": lambda: nn.MaxPool2d(*window, ceil_mode=True),
        "avg_pool": lambda: nn.AdaptiveAvgPool2d(1),
        "lrn": lambda: nn.LocalResponseNorm(layer["kernel"], layer["alpha"], layer["beta"]),
        "dropout": lambda: nn.Dropout(layer["rate"]),
        "concat": Concat,
        "add": Add,
        "batch_norm": lambda: _batch_norm(channels, layer["gain"]),
        "tokens": lambda: Tokens(channels, layer["shape"][1]),
        "token_dense": lambda: nn.Linear(source[0], channels),
        "layer_norm": lambda: nn.LayerNorm(channels, eps=1e-6),
        "attention": lambda: Attention(layer["groups"]),
        "first_token": FirstToken,
    }
    return makers[layer["op"]]()


def _batch_norm(channels: int, gain: float) -> Any:
    module = nn.BatchNorm2d(channels)
    nn.init.constant_(module.weight, gain)
    return module
