"""A convolutional network in a form that belongs to no framework."""

import math
from dataclasses import dataclass
from typing import Any, Literal

Op = Literal["conv", "dense", "relu", "max_pool", "avg_pool", "lrn", "dropout", "concat"]
Shape = tuple[int, int, int]  # channels, height, width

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
    groups: int = 1
    rate: float = 0.0
    alpha: float = 0.0
    beta: float = 0.0


class Network:
    """Layers in running order. Each method appends to the last layer, or to `after`."""

    def __init__(self, channels: int, size: int) -> None:
        self.input_shape: Shape = (channels, size, size)
        self.layers: list[Layer] = []
        self._shapes = {INPUT: self.input_shape}

    @property
    def last(self) -> str:
        return self.layers[-1].name if self.layers else INPUT

    def conv(
        self,
        name: str,
        channels: int,
        kernel: int,
        *,
        stride: int = 1,
        pad: int = 0,
        groups: int = 1,
        relu: bool = True,
        after: str | None = None,
    ) -> str:
        source = after or self.last
        size = (self._shapes[source][1] + 2 * pad - kernel) // stride + 1
        window = {"kernel": kernel, "stride": stride, "pad": pad, "groups": groups}
        self._add(name, "conv", (source,), (channels, size, size), **window)
        return self._relu() if relu else name

    def dense(self, name: str, units: int, *, relu: bool = True) -> str:
        self._add(name, "dense", (self.last,), (units, 1, 1))
        return self._relu() if relu else name

    def max_pool(
        self, name: str, kernel: int, stride: int, *, pad: int = 0, after: str | None = None
    ) -> str:
        """The output size rounds up, as in Caffe, where these networks were published."""
        source = after or self.last
        channels, size, _ = self._shapes[source]
        size = math.ceil((size + 2 * pad - kernel) / stride) + 1
        window = {"kernel": kernel, "stride": stride, "pad": pad}
        return self._add(name, "max_pool", (source,), (channels, size, size), **window)

    def global_avg_pool(self, name: str) -> str:
        channels, size, _ = self._shapes[self.last]
        return self._add(name, "avg_pool", (self.last,), (channels, 1, 1), kernel=size)

    def lrn(self, name: str) -> str:
        """AlexNet's response normalisation. `alpha` is divided by the window, as in Caffe."""
        return self._same_shape(name, "lrn", kernel=5, alpha=1e-4, beta=0.75)

    def dropout(self, name: str, rate: float) -> str:
        return self._same_shape(name, "dropout", rate=rate)

    def concat(self, name: str, inputs: list[str]) -> str:
        channels = sum(self._shapes[source][0] for source in inputs)
        _, height, width = self._shapes[inputs[0]]
        return self._add(name, "concat", tuple(inputs), (channels, height, width))

    def _relu(self) -> str:
        return self._same_shape(f"{self.last}_relu", "relu")

    def _same_shape(self, name: str, op: Op, **options: Any) -> str:
        return self._add(name, op, (self.last,), self._shapes[self.last], **options)

    def _add(self, name: str, op: Op, inputs: tuple[str, ...], shape: Shape, **options: Any) -> str:
        if name in self._shapes:
            raise ValueError(f"two layers are named {name}")
        self.layers.append(Layer(name, op, inputs, shape, **options))
        self._shapes[name] = shape
        return name
