"""The arithmetic in one image's pass through a network.

Only convolutions and matrix products count, at two operations for each multiply-add, however a
library computes them. The rest is about one percent, and is limited by memory.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from benchmarks.workloads.networks.network import INPUT, Layer, Network


@dataclass(frozen=True)
class Flops:
    forward: int
    training: int  # forward and backward

    @classmethod
    def of(cls, products: Iterable[tuple[int, int]]) -> "Flops":
        """From each product's multiply-adds, and how many of its two factors get a gradient."""
        counted = list(products)
        forward = sum(2 * macs for macs, _ in counted)
        return cls(forward, forward + sum(2 * macs * gradients for macs, gradients in counted))


def flops_of(network: Network) -> Flops:
    return Flops.of(
        (_multiply_adds(layer, network), 1 if layer.inputs == (INPUT,) else 2)
        for layer in network.layers
    )


def _multiply_adds(layer: Layer, network: Network) -> int:
    source, outputs = network.shapes[layer.inputs[0]], math.prod(layer.shape)
    match layer.op:
        case "conv":
            return outputs * source[0] // layer.groups * layer.kernel**2
        case "dense":
            return outputs * math.prod(source)
        case "token_dense":
            return outputs * source[0]
        case "attention":  # queries by keys, then the weights by the values
            return 2 * outputs * layer.shape[1]
        case _:
            return 0
