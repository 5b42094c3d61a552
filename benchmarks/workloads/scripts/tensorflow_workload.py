"""Builds a job's network from plain TensorFlow 2 operations, then times or profiles it."""

from __future__ import annotations

import json
import math
import platform
import sys
import tempfile
from collections import Counter
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

import tensorflow as tf

if TYPE_CHECKING:
    from benchmarks.workloads.scripts import timing
else:
    import timing

Layer = dict[str, Any]


class Model:
    def __init__(self, job: dict[str, Any]) -> None:
        self.layers: list[Layer] = job["layers"]
        self.shapes = {"data": job["input_shape"]}
        self.shapes.update((layer["name"], layer["shape"]) for layer in self.layers)
        self.weights = {
            layer["name"]: self._initial_weights(layer)
            for layer in self.layers
            if layer["op"] in ("conv", "dense")
        }
        self.variables = [variable for group in self.weights.values() for variable in group]

    def _initial_weights(self, layer: Layer) -> list[Any]:
        """A kernel for each group, then the bias. The scale is that of Caffe's `msra` filler."""
        source, outputs = self.shapes[layer["inputs"][0]], layer["shape"][0]
        size, groups = layer["kernel"], layer["groups"]
        if layer["op"] == "conv":
            shape = [size, size, source[0] // groups, outputs // groups]
        else:
            shape = [math.prod(source), outputs]
        deviation = math.sqrt(2 / math.prod(shape[:-1]))
        kernels = [tf.Variable(tf.random.normal(shape, stddev=deviation)) for _ in range(groups)]
        return [*kernels, tf.Variable(tf.zeros([outputs]))]

    def __call__(self, images: Any, training: bool) -> Any:
        values = {"data": images}
        for layer in self.layers:
            with tf.name_scope(layer["name"]):
                output = self._apply(layer, [values[name] for name in layer["inputs"]], training)
            channels, height, width = layer["shape"]
            if output.shape[1:] not in ([height, width, channels], [channels]):
                raise ValueError(f"{layer['name']} is {output.shape}, not {layer['shape']}")
            values[layer["name"]] = output
        return output

    def _apply(self, layer: Layer, inputs: list[Any], training: bool) -> Any:
        x, op, size = inputs[0], layer["op"], layer["kernel"]
        if op == "conv":
            return self._convolve(layer, x)
        if op == "dense":
            kernel, bias = self.weights[layer["name"]]
            return tf.nn.bias_add(tf.matmul(tf.reshape(x, [x.shape[0], -1]), kernel), bias)
        if op == "relu":
            return tf.nn.relu(x)
        if op == "max_pool":
            return tf.nn.max_pool2d(x, size, layer["stride"], self._padding(layer))
        if op == "avg_pool":
            return tf.nn.avg_pool2d(x, size, layer["stride"], self._padding(layer))
        if op == "lrn":
            return tf.nn.lrn(x, size // 2, alpha=layer["alpha"] / size, beta=layer["beta"])
        if op == "dropout":
            return tf.nn.dropout(x, layer["rate"]) if training else x
        if op == "concat":
            return tf.concat(inputs, axis=3)
        raise ValueError(f"no TensorFlow translation for {op}")

    def _convolve(self, layer: Layer, x: Any) -> Any:
        """Groups are convolved one by one, as in Caffe; a CPU has no gradient for them at once."""
        *kernels, bias = self.weights[layer["name"]]
        parts = tf.split(x, len(kernels), axis=3) if len(kernels) > 1 else [x]
        outputs = [
            tf.nn.conv2d(part, kernel, layer["stride"], self._padding(layer))
            for part, kernel in zip(parts, kernels, strict=True)
        ]
        return tf.nn.bias_add(tf.concat(outputs, axis=3) if len(outputs) > 1 else outputs[0], bias)

    def _padding(self, layer: Layer) -> Any:
        """The definition's own padding, by its TensorFlow name where it has one."""
        size, before = self.shapes[layer["inputs"][0]][1], layer["pad"]
        reach = (layer["shape"][1] - 1) * layer["stride"] + layer["kernel"]
        after = max(reach - size - before, 0)
        if before == after == 0:
            return "VALID"
        if before == (before + after) // 2 and layer["shape"][1] == -(-size // layer["stride"]):
            return "SAME"
        return [[0, 0], [before, after], [before, after], [0, 0]]


def make_steps(job: dict[str, Any], model: Model) -> tuple[timing.Step, timing.Step]:
    channels, height, width = job["input_shape"]
    images = tf.random.normal([job["batch_size"], height, width, channels])
    classes = model.layers[-1]["shape"][0]
    labels = tf.random.uniform([job["batch_size"]], maxval=classes, dtype=tf.int64)

    def forward(images: Any) -> Any:
        return model(images, training=False)

    def train(images: Any, labels: Any) -> Any:
        with tf.GradientTape() as tape, tf.name_scope("network"):
            logits = model(images, training=True)
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
        # Returned, or the graph optimiser would prune the backward pass.
        return tape.gradient(loss, model.variables)

    return synchronised(forward, images), synchronised(train, images, labels)


def synchronised(function: Any, *arguments: Any) -> timing.Step:
    # The data goes in as arguments: the optimiser would fold captured constants away.
    graph = tf.function(function, jit_compile=False, autograph=False)
    traced = graph.get_concrete_function(*arguments)

    def step() -> object:
        outputs = traced(*arguments)
        tf.test.experimental.sync_devices()
        return outputs

    tf.test.experimental.sync_devices()
    return step


def describe_software() -> dict[str, Any]:
    build = tf.sysconfig.get_build_info()
    return {
        "framework_version": tf.__version__,
        "python": platform.python_version(),
        "cuda": wheel_version("nvidia-cuda-runtime") or build.get("cuda_version"),
        "cudnn": wheel_version("nvidia-cudnn") or build.get("cudnn_version"),
        "tf32": tf.config.experimental.tensor_float_32_execution_enabled(),
        "xla": bool(tf.config.optimizer.get_jit()),
        "layout": "NHWC",
    }


def wheel_version(prefix: str) -> str | None:
    """NVIDIA's wheels are what gets loaded, and newer TensorFlows name no version themselves."""
    wheels = (
        found
        for found in metadata.distributions()
        if found.name.replace("_", "-").startswith(prefix)
    )
    return next((wheel.version for wheel in wheels), None)


def profile(job: dict[str, Any], step: timing.Step) -> None:
    timing.emit("phase", name="warmup")
    step()
    timing.emit("phase", name="profile")
    with tempfile.TemporaryDirectory() as folder:
        with tf.profiler.experimental.Profile(folder):
            for _ in range(job["profile_steps"]):
                step()
        trace = next(Path(folder).rglob("*.xplane.pb")).read_bytes()
    timing.emit("phase", name="finishing")
    rows = [
        {"name": name, "kind": kind, "step_s": seconds / job["profile_steps"]}
        for (name, kind), seconds in operation_times(trace, job["device_kind"]).items()
    ]
    for start in range(0, len(rows), 100):
        timing.emit("layers", rows=rows[start : start + 100])
    timing.emit_file("plugins/profile/benchyard/trial.xplane.pb", trace)


def operation_times(trace: bytes, device_kind: str) -> dict[tuple[str, str], float]:
    """Seconds by (operation, type): kernel times on a GPU, the executor's on a CPU."""
    from tensorflow.tsl.profiler.protobuf import xplane_pb2

    picoseconds: Counter[tuple[str, str]] = Counter()
    wanted = "/device:GPU" if device_kind == "gpu" else "/host:CPU"
    for plane in xplane_pb2.XSpace.FromString(trace).planes:
        if not plane.name.startswith(wanted):
            continue
        for event in (event for line in plane.lines for event in line.events):
            name, _, kind = operation_of(plane, event).rpartition(":")
            if "network/" in name and kind.isidentifier():
                picoseconds[name.replace("network/", ""), kind] += event.duration_ps
    return {key: total / 1e12 for key, total in picoseconds.items()}


def operation_of(plane: Any, event: Any) -> str:
    """An event's `name:type`. A GPU kernel has its own name, and the operation's as a statistic."""
    for stat in event.stats:
        if plane.stat_metadata[stat.metadata_id].name == "tf_op":
            return str(stat.str_value or plane.stat_metadata[stat.ref_value].name)
    return str(plane.event_metadata[event.metadata_id].name)


def main() -> None:
    job = json.loads(Path(sys.argv[1]).read_text())
    tf.config.experimental.enable_tensor_float_32_execution(False)
    tf.config.optimizer.set_jit(False)
    tf.random.set_seed(0)

    # TensorFlow puts everything on the one visible GPU by itself, or silently on the CPU.
    device = tf.DeviceSpec.from_string(tf.random.normal([1]).device).device_type.lower()
    print(f"TensorFlow {tf.__version__} computes on the {device.upper()}")
    timing.emit("environment", device=device, **describe_software())
    if device != job["device_kind"]:
        sys.exit(f"Asked for the {job['device_kind'].upper()}; not measuring.")

    model = Model(job)
    parameters = sum(variable.shape.num_elements() for variable in model.variables)
    print(f"{job['topology']}: {parameters:,} parameters, batch of {job['batch_size']}")
    timing.emit("environment", parameters=parameters)
    forward, training = make_steps(job, model)
    if job["profile"]:
        profile(job, training)
    else:
        timing.measure(job, forward, training)


if __name__ == "__main__":
    main()
