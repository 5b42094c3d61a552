"""A built-in network as the layers of a Caffe prototxt."""

from benchmarks.workloads.caffe.prototxt import Field, Message
from benchmarks.workloads.caffe.synthetic_input import Blob, input_layers
from benchmarks.workloads.caffe.synthetic_input import layer as written
from benchmarks.workloads.networks.network import INPUT, Layer, Network

_IN_PLACE = ("relu", "relu6", "dropout", "batch_norm")
_TYPES = {
    "conv": "Convolution",
    "dense": "InnerProduct",
    "relu": "ReLU",
    "relu6": "ReLU",  # no released Caffe can cap it; the work is the same
    "max_pool": "Pooling",
    "avg_pool": "Pooling",
    "lrn": "LRN",
    "dropout": "Dropout",
    "concat": "Concat",
    "add": "Eltwise",
    "batch_norm": "BatchNorm",
}
# The layers that have a kernel and perhaps a bias, with the block that holds their options.
WEIGHTED = {
    "Convolution": "convolution_param",
    "Deconvolution": "convolution_param",
    "InnerProduct": "inner_product_param",
    "Embed": "embed_param",
}
# A CPU multiplies denormals far more slowly. Hidden weights keep activations near 1 at any
# depth, and small output weights keep the softmax, and so the gradients, away from zero.
HIDDEN_WEIGHTS = 'weight_filler { type: "msra" }'
_OUTPUT_WEIGHTS = 'weight_filler { type: "gaussian" std: 0.001 }'


def lacking(network: Network) -> list[str]:
    """The network's operations that Caffe has no layer for."""
    return sorted({layer.op for layer in network.layers} - _TYPES.keys())


def caffe_layers(network: Network, batch_size: int, nvidia: bool) -> list[str]:
    inputs = [Blob(INPUT, (batch_size, *network.input_shape)), Blob("label", (batch_size,), True)]
    lines = input_layers(inputs, nvidia=nvidia)
    blobs = {INPUT: INPUT}
    for layer in network.layers:
        bottoms = [blobs[source] for source in layer.inputs]
        top = blobs[layer.name] = bottoms[0] if layer.op in _IN_PLACE else layer.name
        if layer.op == "batch_norm":
            lines += _batch_norm(layer, top, nvidia)
        else:
            weights = _OUTPUT_WEIGHTS if top == network.last else HIDDEN_WEIGHTS
            options = _options(layer, weights, nvidia)
            lines.append(written(layer.name, _TYPES[layer.op], bottoms, [top], options))
    return [*lines, written("loss", "SoftmaxWithLoss", [blobs[network.last], "label"], ["loss"])]


def learns(spec: Message) -> bool:
    """Whether a layer's `param` block leaves its blob unfrozen."""
    rate = spec.value("lr_mult", "1")
    try:
        return float(rate.rstrip("fF")) != 0
    except ValueError:
        return True


def slow_down_learning(model: Message) -> None:
    """NVIDIA's fork warms up with five real updates. They would learn the one batch by heart,
    and the timed gradients would all be zeros."""
    for layer in model.children("layer"):
        if options := WEIGHTED.get(layer.value("type")):
            count = 2 if layer.child(options).flag("bias_term", True) else 1
            layer.fields += [
                Field("param", Message()) for _ in range(count - len(layer.children("param")))
            ]
            for spec in layer.children("param"):
                if learns(spec):
                    spec.remove("lr_mult")
                    spec.fields.append(Field("lr_mult", "1e-6"))


def _batch_norm(layer: Layer, blob: str, nvidia: bool) -> list[str]:
    """NVIDIA's layer learns its scale and bias itself. BVLC's leaves them to a second one."""
    gain = f'filler {{ type: "constant" value: {layer.gain} }}'
    if nvidia:
        options = f'batch_norm_param {{ scale_{gain} bias_filler {{ type: "constant" }} }}'
        return [written(layer.name, "BatchNorm", [blob], [blob], options)]
    scale = f"scale_param {{ bias_term: true {gain} }}"
    return [
        written(layer.name, "BatchNorm", [blob], [blob]),
        written(f"{layer.name}_scale", "Scale", [blob], [blob], scale),
    ]


def _options(layer: Layer, weights: str, nvidia: bool) -> str:
    window = f"kernel_size: {layer.kernel} stride: {layer.stride} pad: {layer.pad}"
    outputs = f"num_output: {layer.shape[0]}{'' if layer.bias else ' bias_term: false'}"
    match layer.op:
        case "conv":
            # BVLC's cuDNN layer makes three streams and handles for each group, and a depthwise
            # convolution has hundreds.
            engine = " engine: CAFFE" if layer.groups == layer.shape[0] > 1 and not nvidia else ""
            groups = f"group: {layer.groups}{engine}"
            return f"convolution_param {{ {outputs} {window} {groups} {weights} }}"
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
        case _:
            return ""
