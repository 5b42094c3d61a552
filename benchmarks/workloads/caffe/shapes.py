"""The parameters and arithmetic of the network that Caffe really built, from the shapes it logs."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from benchmarks.workloads.caffe.prototxt import Message
from benchmarks.workloads.caffe.synthetic_input import SYNTHETIC
from benchmarks.workloads.events import Environment
from benchmarks.workloads.networks.caffe_model import learns
from benchmarks.workloads.networks.flops import Flops

_SETTING_UP = re.compile(r"Setting up (\S+)")
# BVLC's, then NVIDIA's.
_TOP_SHAPE = re.compile(r"(?:TRAIN )?Top shape(?::| for layer \d+ '(\S+)') ([\d ]*)\(")

Shape = list[int]


class _Built(NamedTuple):
    layer: Message
    weights: list[int]  # the size of each blob that can be learned
    multiply_adds: int


class ShapeReader:
    """Caffe also echoes the definition, but its logger cuts a long one short."""

    def __init__(self, model: Message) -> None:
        self._layers = model.children("layer")
        self._current = ""
        self._tops: dict[str, list[Shape]] = {}

    def read(self, message: str) -> None:
        if found := _SETTING_UP.match(message):
            self._current = found[1]
        elif found := _TOP_SHAPE.match(message):
            shape = [int(size) for size in found[2].split()]
            self._tops.setdefault(found[1] or self._current, []).append(shape)

    def facts(self) -> Environment:
        """It says nothing where the log lacks something that the counts need."""
        try:
            return self._count()
        except (LookupError, ValueError, ArithmeticError):
            return {"event": "environment"}

    def _count(self) -> Environment:
        learned: dict[str, int] = {}  # by the name under which layers may share a blob
        with_gradient: set[str] = set()
        products, batch_size = [], 0
        for layer, weights, multiply_adds in self._built():
            name, tops = layer.value("name"), layer.values("top")
            specs = [*layer.children("param"), *[Message()] * len(weights)]
            own = {
                spec.value("name") or f"{name} {number}": size
                for number, (size, spec) in enumerate(zip(weights, specs, strict=False))
                if learns(spec)
            }
            passes_back = not with_gradient.isdisjoint(layer.values("bottom"))
            if own or passes_back:
                with_gradient.update(tops)
            if not name.startswith(SYNTHETIC):
                learned.update(own)
                products.append((multiply_adds, bool(own) + passes_back))
            elif not batch_size and not tops[0].startswith(SYNTHETIC):
                batch_size = self._tops[name][0][0]
        flops = Flops.of(products)
        return {
            "event": "environment",
            "parameters": sum(learned.values()),
            "forward_flops": flops.forward // batch_size,
            "training_flops": flops.training // batch_size,
        }

    def _built(self) -> Iterator[_Built]:
        blobs: dict[str, Shape] = {}
        for layer in self._layers:
            bottoms = [blobs[name] for name in layer.values("bottom")]
            tops = self._tops.get(layer.value("name"), [])
            blobs.update(zip(layer.values("top"), tops, strict=False))
            yield _Built(layer, *_sizes(layer, bottoms, tops))


def _sizes(layer: Message, bottoms: list[Shape], tops: list[Shape]) -> tuple[list[int], int]:
    match layer.value("type"):
        case "Convolution" | "Deconvolution" as kind:
            options = layer.child("convolution_param")
            axis, outputs = int(options.value("axis", "1")), options.number("num_output")
            window = _window(options, len(bottoms[0][axis:]) - 1)
            kernels = outputs * bottoms[0][axis] // options.number("group", 1) * window
            slid_over = tops if kind == "Convolution" else bottoms
            places = sum(math.prod(shape) // shape[axis] for shape in slid_over)
            return _with_bias(options, kernels, outputs), kernels * places
        case "InnerProduct":
            options = layer.child("inner_product_param")
            axis, outputs = int(options.value("axis", "1")), options.number("num_output")
            matrix = outputs * math.prod(bottoms[0][axis:])
            return _with_bias(options, matrix, outputs), outputs * math.prod(bottoms[0])
        case "Embed":
            options = layer.child("embed_param")
            outputs = options.number("num_output")
            return _with_bias(options, options.number("input_dim") * outputs, outputs), 0
        case _:
            return _elementwise_weights(layer, bottoms, tops), 0


def _elementwise_weights(layer: Message, bottoms: list[Shape], tops: list[Shape]) -> list[int]:
    match layer.value("type"):
        case "Scale" | "Bias" as kind:
            options = layer.child(f"{kind.lower()}_param")
            axis, count = int(options.value("axis", "1")), int(options.value("num_axes", "1"))
            spanned = bottoms[0][axis:][: None if count < 0 else count]
            size = math.prod(bottoms[1] if len(bottoms) > 1 else spanned)
            own = [size] if len(bottoms) == 1 else []  # a second bottom takes this blob's place
            return [*own, size] if options.flag("bias_term", False) else own
        case "PReLU":
            return [1 if layer.child("prelu_param").flag("channel_shared", False) else tops[0][1]]
        case "Parameter":
            return [math.prod(tops[0])]
        case "BatchNorm":  # in NVIDIA's fork, three blobs of statistics and then these two
            options = layer.child("batch_norm_param")
            fillers = "scale_filler" in options or "bias_filler" in options
            return [0, 0, 0, tops[0][1], tops[0][1]] if options.flag("scale_bias", fillers) else []
        case _:
            return []


def _window(options: Message, axes: int) -> int:
    sizes = options.numbers("kernel_size") or [options.number(f"kernel_{way}") for way in "hw"]
    return math.prod(sizes * axes if len(sizes) == 1 else sizes)


def _with_bias(options: Message, weights: int, outputs: int) -> list[int]:
    return [weights, outputs] if options.flag("bias_term", True) else [weights]
