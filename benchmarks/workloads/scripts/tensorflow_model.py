"""A job's network, made of plain TensorFlow 2 operations, with channels last."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import tensorflow as tf

if TYPE_CHECKING:
    from benchmarks.workloads.scripts import timing


_TYPES = {"fp16": tf.float16, "bf16": tf.bfloat16}
_STATISTICS_RATE = 0.1


class Model:
    """Weights are always fp32, and are cast where they are used, as in Keras's mixed precision."""

    def __init__(self, job: timing.Job) -> None:
        self.layers: list[timing.Layer] = job["layers"]
        self.type = _TYPES.get(job["precision"], tf.float32)
        self.shapes = {"data": job["input_shape"]}
        self.shapes.update((layer["name"], layer["shape"]) for layer in self.layers)
        self.weights = {layer["name"]: self._initial_weights(layer) for layer in self.layers}
        self.variables = [one for group in self.weights.values() for one in group if one.trainable]

    def __call__(self, images: Any, training: bool) -> Any:
        values = {"data": tf.cast(images, self.type)}
        for layer in self.layers:
            with tf.name_scope(layer["name"]):
                output = self._apply(layer, [values[name] for name in layer["inputs"]], training)
            channels, height, width = layer["shape"]
            if output.shape[1:] not in ([height, width, channels], [height, channels], [channels]):
                raise ValueError(f"{layer['name']} is {output.shape}, not {layer['shape']}")
            values[layer["name"]] = output
        return tf.cast(output, tf.float32)

    def _initial_weights(self, layer: timing.Layer) -> list[Any]:
        op, source, (outputs, tokens, _) = layer["op"], self._source(layer), layer["shape"]
        size, groups = layer["kernel"], layer["groups"]
        bias = [tf.zeros([outputs])] if layer["bias"] else []
        if op == "conv" and self._depthwise(layer):
            values = [_kernel([size, size, outputs, 1], size * size), *bias]
        elif op == "conv":
            shape = [size, size, source[0] // groups, outputs // groups]
            values = [*(_kernel(shape, math.prod(shape[:3])) for _ in range(groups)), *bias]
        elif op in ("dense", "token_dense"):
            inputs = math.prod(source) if op == "dense" else source[0]
            values = [_kernel([inputs, outputs], inputs), *bias]
        elif op in ("batch_norm", "layer_norm"):
            values = [tf.fill([outputs], layer["gain"]), *bias]
        elif op == "tokens":
            values = [tf.random.normal([1, count, outputs], stddev=0.02) for count in (1, tokens)]
        else:
            values = []
        running = [tf.zeros([outputs]), tf.ones([outputs])] if op == "batch_norm" else []
        return [*map(tf.Variable, values), *map(_running_statistic, running)]

    def _apply(self, layer: timing.Layer, inputs: list[Any], training: bool) -> Any:
        x, size = inputs[0], layer["kernel"]
        ways = {
            "conv": lambda: self._convolve(layer, x),
            "dense": lambda: self._multiply(layer, tf.reshape(x, [x.shape[0], -1])),
            "token_dense": lambda: tf.reshape(
                self._multiply(layer, tf.reshape(x, [-1, x.shape[2]])), [*x.shape[:2], -1]
            ),
            "relu": lambda: tf.nn.relu(x),
            "relu6": lambda: tf.nn.relu6(x),
            "gelu": lambda: tf.nn.gelu(x),
            "max_pool": lambda: tf.nn.max_pool2d(x, size, layer["stride"], self._padding(layer)),
            "avg_pool": lambda: tf.reduce_mean(x, [1, 2], keepdims=True),
            "lrn": lambda: _in_fp32(
                tf.nn.lrn, x, size // 2, alpha=layer["alpha"] / size, beta=layer["beta"]
            ),
            "dropout": lambda: tf.nn.dropout(x, layer["rate"]) if training else x,
            "concat": lambda: tf.concat(inputs, axis=3),
            "add": lambda: x + inputs[1],
            "batch_norm": lambda: self._batch_norm(layer, x, training),
            "layer_norm": lambda: _in_fp32(_layer_norm, x, *self.weights[layer["name"]]),
            "tokens": lambda: _tokens(x, *self._cast_weights(layer)),
            "attention": lambda: _attention(x, layer["groups"]),
            "first_token": lambda: x[:, 0],
        }
        return ways[layer["op"]]()

    def _multiply(self, layer: timing.Layer, x: Any) -> Any:
        kernel, bias = self._cast_weights(layer)
        return tf.nn.bias_add(tf.matmul(x, kernel), bias)

    def _convolve(self, layer: timing.Layer, x: Any) -> Any:
        """Groups are convolved one by one, as in Caffe; a CPU has no gradient for them at once."""
        kernels, stride, padding = self._cast_weights(layer), layer["stride"], self._padding(layer)
        bias = kernels.pop() if layer["bias"] else None
        if self._depthwise(layer):
            y = tf.nn.depthwise_conv2d(x, kernels[0], [1, stride, stride, 1], padding)
        elif len(kernels) == 1:
            y = tf.nn.conv2d(x, kernels[0], stride, padding)
        else:
            pairs = zip(tf.split(x, len(kernels), axis=3), kernels)
            y = tf.concat([tf.nn.conv2d(*pair, stride, padding) for pair in pairs], axis=3)
        return y if bias is None else tf.nn.bias_add(y, bias)

    def _batch_norm(self, layer: timing.Layer, x: Any, training: bool) -> Any:
        scale, offset, *running = self.weights[layer["name"]]
        y, *updated = tf.compat.v1.nn.fused_batch_norm(
            x,
            scale,
            offset,
            *running,
            is_training=training,
            exponential_avg_factor=_STATISTICS_RATE if training else 1.0,
        )
        for variable, value in zip(running, updated if training else ()):
            variable.assign(value)
        return y

    def _padding(self, layer: timing.Layer) -> Any:
        """The definition's own padding, by its TensorFlow name where it has one."""
        size, before = self._source(layer)[1], layer["pad"]
        reach = (layer["shape"][1] - 1) * layer["stride"] + layer["kernel"]
        after = max(reach - size - before, 0)
        if before == after == 0:
            return "VALID"
        # TensorFlow's own networks stride with SAME, which shifts the window by a pixel but is
        # the same work. Explicit padding can cost a copy.
        if before + after and layer["shape"][1] == -(-size // layer["stride"]):
            return "SAME"
        return [[0, 0], [before, after], [before, after], [0, 0]]

    def _cast_weights(self, layer: timing.Layer) -> list[Any]:
        return [tf.cast(variable, self.type) for variable in self.weights[layer["name"]]]

    def _depthwise(self, layer: timing.Layer) -> bool:
        return bool(1 < layer["groups"] == self._source(layer)[0] == layer["shape"][0])

    def _source(self, layer: timing.Layer) -> Any:
        return self.shapes[layer["inputs"][0]]


def _kernel(shape: list[int], fan_in: int) -> Any:
    """The scale is that of Caffe's `msra` filler."""
    return tf.random.normal(shape, stddev=math.sqrt(2 / fan_in))


def _running_statistic(initial: Any) -> Any:
    """Each replica keeps its own, so a step exchanges nothing but gradients."""
    return tf.Variable(
        initial,
        trainable=False,
        synchronization=tf.VariableSynchronization.ON_READ,
        aggregation=tf.VariableAggregation.MEAN,
    )


def _in_fp32(function: Any, x: Any, *arguments: Any, **options: Any) -> Any:
    return tf.cast(function(tf.cast(x, tf.float32), *arguments, **options), x.dtype)


def _layer_norm(x: Any, scale: Any, offset: Any) -> Any:
    mean, variance = tf.nn.moments(x, [2], keepdims=True)
    return (x - mean) * tf.math.rsqrt(variance + 1e-6) * scale + offset


def _tokens(x: Any, class_token: Any, positions: Any) -> Any:
    batch, channels = x.shape[0], x.shape[3]
    first = tf.tile(class_token, [batch, 1, 1])
    return tf.concat([first, tf.reshape(x, [batch, -1, channels])], axis=1) + positions


def _attention(x: Any, heads: int) -> Any:
    batch, tokens, _ = x.shape
    by_head = tf.transpose(tf.reshape(x, [batch, tokens, 3, heads, -1]), [2, 0, 3, 1, 4])
    query, key, value = tf.unstack(by_head)
    scores = tf.matmul(query * query.shape[3] ** -0.5, key, transpose_b=True)
    mixed = tf.matmul(tf.nn.softmax(scores), value)
    return tf.reshape(tf.transpose(mixed, [0, 2, 1, 3]), [batch, tokens, -1])
