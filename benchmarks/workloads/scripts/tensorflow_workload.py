"""Times or profiles a job's network in TensorFlow 2, as graphs and without XLA."""

from __future__ import annotations

import os
import platform
import tempfile
from collections import Counter
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

import tensorflow as tf

if TYPE_CHECKING:
    from benchmarks.workloads.scripts import tensorflow_model, timing
else:
    import tensorflow_model
    import timing


def make_steps(job: timing.Job, model: Any) -> tuple[timing.Step, timing.Step]:
    channels, height, width = job["input_shape"]
    images = tf.random.normal([job["batch_size"], height, width, channels])
    classes = model.layers[-1]["shape"][0]
    labels = tf.random.uniform([job["batch_size"]], maxval=classes, dtype=tf.int64)
    scale = timing.loss_scale(job)

    def forward(images: Any) -> Any:
        return [model(images, training=False)]

    def train(images: Any, labels: Any) -> Any:
        with tf.GradientTape() as tape, tf.name_scope("network"):
            logits = model(images, training=True)
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
            scaled = loss * scale
        gradients = tape.gradient(scaled, model.variables)
        if not job["weight_update"]:
            return [loss, *gradients]  # returned, or the graph optimiser would prune them
        with tf.name_scope("network/weight_update"):
            for variable, gradient in zip(model.variables, gradients):
                tf.raw_ops.ResourceApplyGradientDescent(
                    var=variable.handle, alpha=timing.LEARNING_RATE / scale, delta=gradient
                )
        return [loss]

    return synchronised(forward, images), synchronised(train, images, labels)


def synchronised(function: Any, *arguments: Any) -> timing.Step:
    # The data goes in as arguments: the optimiser would fold captured constants away.
    graph = tf.function(function, jit_compile=False, autograph=False)
    traced = graph.get_concrete_function(*arguments)
    # Before 2.12 there is no such call. A copy to the host waits for all that was queued.
    wait = getattr(getattr(tf.test, "experimental", None), "sync_devices", None)
    wait = wait or (lambda: tf.identity(tf.zeros([]) + 1).numpy())

    def step() -> object:
        outputs = traced(*arguments)
        wait()
        return outputs[0]

    wait()
    return step


def configure(job: timing.Job) -> dict[str, object]:
    """Sets what TensorFlow would otherwise choose, and returns what is then in force."""
    tf.config.experimental.enable_tensor_float_32_execution(job["precision"] == "tf32")
    tf.config.optimizer.set_jit(False)
    tf.random.set_seed(0)
    build = tf.sysconfig.get_build_info()
    on_gpu = job["device_kind"] == "gpu"
    return {
        "framework_version": tf.__version__,
        "python": platform.python_version(),
        # What it was built against. What it loads may be newer, and the latest ones name neither.
        "cuda": build.get("cuda_version") or None,
        "cudnn": build.get("cudnn_version") or None,
        "cuda_wheel": wheel_version("nvidia-cuda-runtime"),
        "cudnn_wheel": wheel_version("nvidia-cudnn"),
        "tf32": tf.config.experimental.tensor_float_32_execution_enabled(),
        "xla": bool(tf.config.optimizer.get_jit()),
        "cudnn_autotune": os.environ.get("TF_CUDNN_USE_AUTOTUNE") != "0" if on_gpu else None,
        "layout": "NHWC",
    }


def wheel_version(prefix: str) -> str | None:
    wheels = (
        found
        for found in metadata.distributions()
        if (found.metadata["Name"] or "").replace("_", "-").startswith(prefix)
    )
    return next((wheel.version for wheel in wheels), None)


def profile(job: timing.Job, step: timing.Step) -> None:
    with tempfile.TemporaryDirectory() as folder:
        timing.run_profiled(job, step, tf.profiler.experimental.Profile(folder))
        trace = next(Path(folder).rglob("*.xplane.pb")).read_bytes()
    timing.emit_layers(job, operation_times(trace, job["device_kind"]))
    timing.emit_file("plugins/profile/benchyard/trial.xplane.pb", trace)


def operation_times(trace: bytes, device_kind: str) -> dict[tuple[str, str], float]:
    """Seconds by (operation, type): kernel times on a GPU, the executor's on a CPU."""
    try:
        from tensorflow.tsl.profiler.protobuf import xplane_pb2
    except ImportError:  # before 2.12
        from tensorflow.core.profiler.protobuf import xplane_pb2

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
    job = timing.read_job()
    facts = configure(job)
    # TensorFlow puts everything on the one visible GPU by itself, or silently on the CPU.
    device = tf.DeviceSpec.from_string(tf.random.normal([1]).device).device_type.lower()
    timing.announce(job, "TensorFlow", device, facts)
    model = tensorflow_model.Model(job)
    parameters = sum(variable.shape.num_elements() for variable in model.variables)
    timing.announce_network(job, parameters, model.type.name)
    forward, training = make_steps(job, model)
    if job["profile"]:
        profile(job, training)
    else:
        timing.announce_loss(timing.measure(job, forward, training))


if __name__ == "__main__":
    main()
