"""The network that a Caffe log describes, in the definition that it echoes and in its shapes."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from benchmarks.log_readers.lines import first
from benchmarks.workloads.caffe import prototxt
from benchmarks.workloads.caffe.log import GLOG
from benchmarks.workloads.caffe.prototxt import BadModel, Message
from benchmarks.workloads.caffe.synthetic_input import SYNTHETIC
from benchmarks.workloads.job import MAX_BATCH
from benchmarks.workloads.networks.network import Layer
from benchmarks.workloads.networks.topologies import TOPOLOGIES

ECHO = re.compile("^Initializing net from parameters")

_SHAPE = re.compile(
    r"Setting up (.+)|(?:TRAIN |TEST )?Top shape(?::| for layer \d+ '.*') ((?:\d{1,10} ){2,})\("
)
_NAME = re.compile(r'name: "(.{0,200})"')
# Layers that give a network its data or judge its output, and the second half of a BatchNorm.
_NOT_COMPARED = re.compile(r".*data|input|softmax.*|accuracy|split|silence|scale")
_OPS = {"batchnorm": "batch_norm", "eltwise": "add"}
_SURELY_NOT_CUT = 15_000  # characters

_Step = tuple[str | int, ...]


class Network(NamedTuple):
    name: str
    batch_size: int | None
    topology: str | None
    precision: str | None
    could_be: tuple[str, ...] | None


def read(lines: Sequence[str], said: Sequence[str]) -> Network:
    """`said` is `lines` without the logger's headers."""
    echo = _echo(lines, said)
    whole_blocks = "\n".join(_whole_blocks(echo))
    built = list(_built_shapes(said))
    if not first(ECHO, said) and len({shape[0] for shape in built}) > 1:
        built = []  # in an excerpt, the first shape need not be the input's
    shape, topology, precision, could_be = built[0] if built else [], None, None, None
    try:
        model = prototxt.parse(whole_blocks)
        shape = _outer_input(model) or shape or _input_layer(model)
        topology, precision = _topology(model, shape[1:]), _precision(model)
        could_be = _could_be(model, shape[1:], whole=_is_whole(echo, said))
    except BadModel:
        pass  # other output got into the definition
    named = _NAME.fullmatch(echo[0]) if echo else None
    batch_size = shape[0] if shape and 1 <= shape[0] <= MAX_BATCH else None
    return Network(named[1] if named else "", batch_size, topology, precision, could_be)


def _echo(lines: Sequence[str], said: Sequence[str]) -> Sequence[str]:
    """Without the last line of a log that ends in it, which may hold half a number."""
    start = next((n for n, line in enumerate(said, 1) if ECHO.match(line)), len(said))
    return lines[start : next((n for n in range(start, len(lines)) if GLOG.match(lines[n])), -1)]


def _whole_blocks(echo: Sequence[str]) -> Sequence[str]:
    """The logger cuts a long definition short, anywhere."""
    depth = end = 0
    for number, line in enumerate(echo, 1):
        depth += line.endswith("{") - (line == "}")
        if not depth and re.fullmatch(r'\}|\w+: (?:".*"|\S*\w)', line):
            end = number
    return echo[:end]


def _built_shapes(said: Sequence[str]) -> Iterator[list[int]]:
    layer = ""
    for found in filter(None, map(_SHAPE.match, said)):
        layer = found[1] or layer
        if found[2] and (sizes := [int(size) for size in found[2].split()]):
            # The helpers that make Benchyard's own input have shapes of their own.
            is_helper = layer.startswith(SYNTHETIC) and layer.count("/") > 1
            if not is_helper:
                yield sizes


def _outer_input(model: Message) -> list[int]:
    """An input of the old kind belongs to no layer, so Caffe logs no shape for it."""
    return model.numbers("input_dim")[:4] or model.child("input_shape").numbers("dim")


def _input_layer(model: Message) -> list[int]:
    """For a run that ended before its first layer was built."""
    for layer in _layers(model)[:1]:
        for one in layer.walk():
            if one.name in ("batch_size", "dim", "num"):
                return Message([one]).numbers(one.name)
    return []


def _layers(model: Message) -> list[Message]:
    return model.children("layer") or model.children("layers")


def _precision(model: Message) -> str | None:
    """Only the forks can leave fp32, and their definitions say so."""
    fields = list(model.walk())
    if not _layers(model) or any(one.name == "quantization_param" for one in fields):
        return None
    types = {model.value(f"default_{way}_type", "FLOAT") for way in ("forward", "backward")}
    types |= {str(one.value) for one in fields if one.name in ("forward_type", "backward_type")}
    return {"FLOAT": "fp32", "FLOAT16": "fp16"}.get(types.pop()) if len(types) == 1 else None


def _topology(model: Message, input_shape: list[int]) -> str | None:
    """By its layers, because many different networks are called AlexNet or GoogLeNet."""
    found = (input_shape, _logged_steps(model))
    return next((name for name in TOPOLOGIES if _outline(name) == found), None)


def _could_be(model: Message, input_shape: list[int], *, whole: bool) -> tuple[str, ...] | None:
    """By the layers with weights: the same network may be written with or without a dropout."""
    logged = _weighted(_logged_steps(model))
    if not (logged or input_shape):
        return None

    def fits(topology: str) -> bool:
        shape, steps = _outline(topology)
        same_layers = logged == _weighted(steps) if whole and logged else logged <= steps
        return same_layers and input_shape in ([], shape)

    return tuple(filter(fits, TOPOLOGIES))


def _is_whole(echo: Sequence[str], said: Sequence[str]) -> bool:
    """The logger cuts a message at 30,000 bytes, of which these lines lack the indentation."""
    return sum(map(len, echo)) < _SURELY_NOT_CUT and bool(first(_SHAPE, said))


def _weighted(steps: Counter[_Step]) -> Counter[_Step]:
    return Counter({step: count for step, count in steps.items() if step[0] in ("conv", "dense")})


def _logged_steps(model: Message) -> Counter[_Step]:
    own = [layer for layer in _layers(model) if not layer.value("name").startswith(SYNTHETIC)]
    return Counter(filter(None, map(_logged_step, own)))


@cache
def _outline(topology: str) -> tuple[list[int], Counter[_Step]]:
    network = TOPOLOGIES[topology].network
    return list(network.input_shape), Counter(map(_known_step, network.layers))


def _known_step(layer: Layer) -> _Step:
    match layer.op:
        case "conv":
            return ("conv", layer.shape[0], layer.kernel, layer.stride, layer.pad, layer.groups)
        case "dense":
            return ("dense", layer.shape[0])
        case "max_pool":
            return ("max_pool", layer.kernel, layer.stride)
        case op:
            return (op,)


def _logged_step(layer: Message) -> _Step | None:
    match layer.value("type").lower().replace("_", ""):
        case "convolution":
            options = layer.child("convolution_param")
            defaults = {"num_output": 0, "kernel_size": 0, "stride": 1, "pad": 0, "group": 1}
            return ("conv", *(options.number(*one) for one in defaults.items()))
        case "innerproduct":
            return ("dense", layer.child("inner_product_param").number("num_output"))
        case "pooling":
            options = layer.child("pooling_param")
            if options.value("pool") == "AVE":
                return ("avg_pool",)
            return ("max_pool", options.number("kernel_size"), options.number("stride", 1))
        case kind:
            return None if _NOT_COMPARED.fullmatch(kind) else (_OPS.get(kind, kind),)
