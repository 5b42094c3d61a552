"""Synthetic input for Caffe: random numbers that are drawn once, and zeros for labels.

An Input layer gives zeros, and a random DummyData layer draws new numbers on the CPU inside every
timed step. So the numbers are some layer's weights.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

# The names of the layers that Benchyard adds start with this.
SYNTHETIC = "synthetic/"


@dataclass(frozen=True)
class Blob:
    name: str
    shape: tuple[int, ...]
    labels: bool = False


def layer(
    name: str, kind: str, bottoms: Sequence[str], tops: Sequence[str], options: str = ""
) -> str:
    links = [f'bottom: "{blob}"' for blob in bottoms] + [f'top: "{blob}"' for blob in tops]
    return f'layer {{ name: "{name}" type: "{kind}" {" ".join(links)} {options} }}'


def input_layers(blobs: Sequence[Blob], *, nvidia: bool, with_gradient: bool = False) -> list[str]:
    random = _added_to_zeros if nvidia else _shown_in_place
    rate = f"lr_mult: {int(with_gradient)}"
    return [
        line
        for blob in blobs
        for line in ([_zeros(blob.name, blob.shape)] if blob.labels else random(blob, rate))
    ]


def _shown_in_place(blob: Blob, rate: str) -> list[str]:
    """Costs nothing: an Embed layer owns the numbers and reads one, a Parameter layer shows all."""
    own = f"{SYNTHETIC}{blob.name}"
    shared = f'param {{ name: "{own}" {rate} share_mode: PERMISSIVE }}'
    numbers = (
        f"{shared} embed_param {{ input_dim: {math.prod(blob.shape)} num_output: 1 "
        'bias_term: false weight_filler { type: "gaussian" } }'
    )
    return [
        _zeros(f"{own}/index", (1,)),
        layer(f"{own}/numbers", "Embed", [f"{own}/index"], [f"{own}/number"], numbers),
        layer(
            own,
            "Parameter",
            [],
            [blob.name],
            f"{shared} parameter_param {{ {_shape(blob.shape)} }}",
        ),
    ]


def _added_to_zeros(blob: Blob, rate: str) -> list[str]:
    """NVIDIA's fork has no Parameter layer. This costs a copy, which the log's reader takes off."""
    own = f"{SYNTHETIC}{blob.name}"
    numbers = (
        f'param {{ {rate} }} bias_param {{ axis: 0 num_axes: -1 filler {{ type: "gaussian" }} }}'
    )
    return [
        _zeros(f"{own}/zeros", blob.shape),
        layer(own, "Bias", [f"{own}/zeros"], [blob.name], numbers),
    ]


def _zeros(name: str, shape: tuple[int, ...]) -> str:
    options = f'dummy_data_param {{ {_shape(shape)} data_filler {{ type: "constant" }} }}'
    return layer(f"{SYNTHETIC}{name.removeprefix(SYNTHETIC)}", "DummyData", [], [name], options)


def _shape(sizes: tuple[int, ...]) -> str:
    return f"shape {{ {' '.join(f'dim: {size}' for size in sizes)} }}"
