"""A network as a Caffe prototxt."""

import math

from benchmarks.workloads.network import INPUT, Layer, Network

_IN_PLACE = ("relu", "dropout")
_TYPES = {
    "conv": "Convolution",
    "dense": "InnerProduct",
    "relu": "ReLU",
    "max_pool": "Pooling",
    "avg_pool": "Pooling",
    "lrn": "LRN",
    "dropout": "Dropout",
    "concat": "Concat",
}
# A CPU multiplies denormals far more slowly. Hidden weights keep activations near 1 at any
# depth, and small output weights keep the softmax, and so the gradients, away from zero.
_HIDDEN_WEIGHTS = 'weight_filler { type: "msra" }'
_OUTPUT_WEIGHTS = 'weight_filler { type: "gaussian" std: 0.001 }'


def prototxt(name: str, network: Network, batch_size: int) -> str:
    lines = [f'name: "{name}"', *_random_input(network, batch_size)]
    blobs = {INPUT: INPUT}
    for layer in network.layers:
        bottoms = [blobs[source] for source in layer.inputs]
        top = blobs[layer.name] = bottoms[0] if layer.op in _IN_PLACE else layer.name
        options = _options(layer, _OUTPUT_WEIGHTS if top == network.last else _HIDDEN_WEIGHTS)
        lines.append(_layer(layer.name, _TYPES[layer.op], bottoms, [top], options))
    lines.append(_layer("loss", "SoftmaxWithLoss", [blobs[network.last], "label"], ["loss"]))
    return "\n".join(lines) + "\n"


def _random_input(network: Network, batch_size: int) -> list[str]:
    """Random images that are drawn once and cost nothing per step.

    An Input layer gives zeros, and a random DummyData layer draws new numbers on the CPU inside
    every timed step. So an Embed layer owns the numbers as frozen weights, reading just one of
    them per step, and a Parameter layer shows the same memory to the network as its input.
    """
    shape = (batch_size, *network.input_shape)
    dimensions = " ".join(f"dim: {size}" for size in shape)
    shared = 'param { name: "images" lr_mult: 0 share_mode: PERMISSIVE }'
    labels = (
        f"dummy_data_param {{ shape {{ dim: {batch_size} }} shape {{ dim: 1 }} "
        'data_filler { type: "constant" } }'
    )
    numbers = (
        f"{shared} embed_param {{ input_dim: {math.prod(shape)} num_output: 1 bias_term: false "
        'weight_filler { type: "gaussian" } }'
    )
    images = f"{shared} parameter_param {{ shape {{ {dimensions} }} }}"
    return [
        _layer("input_labels", "DummyData", [], ["label", "index"], labels),
        _layer("input_numbers", "Embed", ["index"], ["number"], numbers),
        _layer("input_images", "Parameter", [], [INPUT], images),
    ]


def _options(layer: Layer, weights: str) -> str:
    window = f"kernel_size: {layer.kernel} stride: {layer.stride} pad: {layer.pad}"
    outputs = f"num_output: {layer.shape[0]}"
    match layer.op:
        case "conv":
            return f"convolution_param {{ {outputs} {window} group: {layer.groups} {weights} }}"
        case "dense":
            return f"inner_product_param {{ {outputs} {weights} }}"
        case "max_pool":
            return f"pooling_param {{ pool: MAX {window} }}"
        case "avg_pool":
            return f"pooling_param {{ pool: AVE {window} }}"
        case "lrn":
            scale = f"alpha: {layer.alpha} beta: {layer.beta}"
            return f"lrn_param {{ local_size: {layer.kernel} {scale} }}"
        case "dropout":
            return f"dropout_param {{ dropout_ratio: {layer.rate} }}"
        case "relu" | "concat":
            return ""


def _layer(name: str, kind: str, bottoms: list[str], tops: list[str], options: str = "") -> str:
    links = [f'bottom: "{blob}"' for blob in bottoms] + [f'top: "{blob}"' for blob in tops]
    return f'layer {{ name: "{name}" type: "{kind}" {" ".join(links)} {options} }}'
