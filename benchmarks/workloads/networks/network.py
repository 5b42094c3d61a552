"""A network in a form that belongs to no framework."""

import math
from dataclasses import dataclass, replace
from typing import Literal

Op = Literal[
    "conv", "dense", "relu", "relu6", "max_pool", "avg_pool", "lrn", "dropout", "concat", "add",
    "batch_norm", "tokens", "token_dense", "layer_norm", "attention", "gelu", "first_token",
]  # fmt: skip
Shape = tuple[int, int, int]  # channels, height, width; for a sequence: channels, tokens, 1

INPUT = "data"


@dataclass(frozen=True)
class Layer:
    name: str
    op: Op
    inputs: tuple[str, ...]
    shape: Shape
    kernel: int = 1
    stride: int = 1
    pad: int = 0
    groups: int = 1  # of a convolution, or the heads of an attention
    bias: bool = True
    gain: float = 1.0  # what a normalisation's learned scale starts at
    rate: float = 0.0
    alpha: float = 0.0
    beta: float = 0.0


class Network:
    """Layers in running order. Each method appends to the last layer, or to `after`."""

    def __init__(self, channels: int, size: int) -> None:
        self.input_shape: Shape = (channels, size, size)
        self.layers: list[Layer] = []
        self.shapes = {INPUT: self.input_shape}

    @property
    def last(self) -> str:
        return self.layers[-1].name if self.layers else INPUT

    @property
    def channels(self) -> int:
        return self.shapes[self.last][0]

    def conv(
        self,
        name: str,
        channels: int,
        kernel: int,
        *,
        stride: int = 1,
        pad: int = 0,
        groups: int = 1,
        bias: bool = True,
        relu: bool = True,
        after: str | None = None,
    ) -> str:
        source = after or self.last
        size = (self.shapes[source][1] + 2 * pad - kernel) // stride + 1
        self._add(
            Layer(
                name, "conv", (source,), (channels, size, size), kernel, stride, pad, groups, bias
            )
        )
        return self.activation("relu") if relu else name

    def dense(self, name: str, units: int, *, relu: bool = True) -> str:
        self._add(Layer(name, "dense", (self.last,), (units, 1, 1)))
        return self.activation("relu") if relu else name

    def activation(self, op: Literal["relu", "relu6", "gelu"]) -> str:
        return self._add(self._same_shape(f"{self.last}_{op}", op))

    def max_pool(
        self, name: str, kernel: int, stride: int, *, pad: int = 0, after: str | None = None
    ) -> str:
        """The output size rounds up, as in Caffe, where these networks were published."""
        source = after or self.last
        channels, size, _ = self.shapes[source]
        size = math.ceil((size + 2 * pad - kernel) / stride) + 1
        return self._add(
            Layer(name, "max_pool", (source,), (channels, size, size), kernel, stride, pad)
        )

    def global_avg_pool(self, name: str) -> str:
        channels, size, _ = self.shapes[self.last]
        return self._add(Layer(name, "avg_pool", (self.last,), (channels, 1, 1), kernel=size))

    def lrn(self, name: str) -> str:
        """AlexNet's response normalisation. `alpha` is divided by the window, as in Caffe."""
        return self._add(replace(self._same_shape(name, "lrn"), kernel=5, alpha=1e-4, beta=0.75))

    def batch_norm(self, name: str, gain: float = 1.0) -> str:
        return self._add(replace(self._same_shape(name, "batch_norm"), gain=gain))

    def dropout(self, name: str, rate: float) -> str:
        return self._add(replace(self._same_shape(name, "dropout"), rate=rate))

    def concat(self, name: str, inputs: list[str]) -> str:
        channels = sum(self.shapes[source][0] for source in inputs)
        _, height, width = self.shapes[inputs[0]]
        return self._add(Layer(name, "concat", tuple(inputs), (channels, height, width)))

    def add(self, name: str, first: str, second: str) -> str:
        if self.shapes[first] != self.shapes[second]:
            raise ValueError(f"{name} adds {self.shapes[first]} to {self.shapes[second]}")
        return self._add(Layer(name, "add", (first, second), self.shapes[first]))

    def tokens(self, name: str) -> str:
        """A token for each pixel, after a learned class token, all with learned positions."""
        channels, height, width = self.shapes[self.last]
        return self._add(Layer(name, "tokens", (self.last,), (channels, height * width + 1, 1)))

    def token_dense(self, name: str, units: int) -> str:
        return self._add(
            Layer(name, "token_dense", (self.last,), (units, self.shapes[self.last][1], 1))
        )

    def layer_norm(self, name: str) -> str:
        return self._add(self._same_shape(name, "layer_norm"))

    def attention(self, name: str, heads: int) -> str:
        """Its input holds each token's query, key and value, one after the other."""
        channels, tokens, _ = self.shapes[self.last]
        return self._add(
            Layer(name, "attention", (self.last,), (channels // 3, tokens, 1), groups=heads)
        )

    def first_token(self, name: str) -> str:
        return self._add(Layer(name, "first_token", (self.last,), (self.channels, 1, 1)))

    def _same_shape(self, name: str, op: Op) -> Layer:
        return Layer(name, op, (self.last,), self.shapes[self.last])

    def _add(self, layer: Layer) -> str:
        if layer.name in self.shapes:
            raise ValueError(f"two layers are named {layer.name}")
        self.layers.append(layer)
        self.shapes[layer.name] = layer.shape
        return layer.name
