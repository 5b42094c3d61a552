"""The trainable parameters of the network that Caffe really built, counted from its log."""

import math
import re
from collections import defaultdict

_SETTING = re.compile(r'\s+(\w+): "?([^"]*)"?$')
_LINK = re.compile(r"(\S+) (<-|->) (\S+)")
_TOP_SHAPE = re.compile(r"Top shape: ([\d ]*)\(")


class ShapeReader:
    """Caffe echoes the definition it parsed, then logs each layer's blobs and their shapes."""

    def __init__(self) -> None:
        self._layers: list[dict[str, str]] = []
        self._bottoms: dict[str, list[str]] = defaultdict(list)
        self._unshaped: list[str] = []
        self._shapes: dict[str, list[int]] = {}

    def read_definition(self, line: str) -> None:
        if line == "layer {":
            self._layers.append({})
        elif self._layers and (setting := _SETTING.match(line)):
            # The layer's own name and type come before those of its fillers.
            self._layers[-1].setdefault(setting[1], setting[2])

    def read_message(self, message: str) -> None:
        if link := _LINK.match(message):
            layer, arrow, blob = link.groups()
            (self._bottoms[layer] if arrow == "<-" else self._unshaped).append(blob)
        elif (shape := _TOP_SHAPE.match(message)) and self._unshaped:
            self._shapes[self._unshaped.pop(0)] = [int(size) for size in shape[1].split()]

    def parameters(self) -> int | None:
        """None where the log lacks something that the count needs."""
        try:
            return sum(map(self._count, self._layers)) or None
        except (KeyError, IndexError):
            return None

    def _count(self, layer: dict[str, str]) -> int:
        if layer["type"] not in ("Convolution", "InnerProduct"):
            return 0
        source = self._shapes[self._bottoms[layer["name"]][0]]
        if layer["type"] == "Convolution":
            fan_in = source[1] // int(layer.get("group", 1)) * int(layer["kernel_size"]) ** 2
        else:
            fan_in = math.prod(source[1:])
        return self._shapes[layer["top"]][1] * (fan_in + (layer.get("bias_term") != "false"))
