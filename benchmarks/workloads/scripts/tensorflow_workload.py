"""Times or profiles a job's network in TensorFlow 2, as graphs, and with XLA if asked.

On several devices it trains data-parallel, in one process.
"""

from __future__ import annotations

import copy
import os
import platform
import re
import tempfile
from collections import Counter
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any, Sequence

import tensorflow as tf

if TYPE_CHECKING:
    from benchmarks.workloads.scripts import compiling, tensorflow_model, timing
else:
    import compiling
    import tensorflow_model
    import timing


class Steps:
    """With several devices, each has a replica of the model and a batch of its own."""

    def __init__(self, job: timing.Job, devices: list[str]) -> None:
        self._job, self._devices = job, devices
        several = len(devices) > 1
        self.strategy = (
            tf.distribute.MirroredStrategy(devices) if several else tf.distribute.get_strategy()
        )
        with self.strategy.scope():
            self.model = tensorflow_model.Model(job)
        batches = [self._batch(device) for device in devices]
        self.images, self.labels = (
            self.strategy.experimental_distribute_values_from_function(
                lambda context: batches[context.replica_id_in_sync_group]
            )
            if several
            else batches[0]
        )

    def forward(self) -> timing.Step:
        def forward(images: Any) -> Any:
            return self._compiled(lambda own: self.model(own, training=False))(images)

        return self._on_every_replica(forward, self.images)

    def training(self) -> timing.Step:
        """A step gives each replica's loss and, unless it updates the weights, its gradients."""
        return self._on_every_replica(self._train, self.images, self.labels)

    def forward_alone(self, rank: int) -> timing.Step:
        """With one replica's device and weights. In a graph of all, none has a time of its own."""
        own_part = self.strategy.experimental_local_results
        model = copy.copy(self.model)
        model.weights = {
            layer: [own_part(variable)[rank] for variable in variables]
            for layer, variables in self.model.weights.items()
        }

        def forward(images: Any) -> Any:
            with tf.device(self._devices[rank]):
                return model(images, training=False)

        return synchronised(
            self._compiled(forward), [own_part(self.images)[rank]], [self._devices[rank]]
        )

    def _batch(self, device: str) -> tuple[Any, Any]:
        size, (channels, height, width) = self._job["batch_size"], self._job["input_shape"]
        classes = self.model.layers[-1]["shape"][0]
        with tf.device(device):
            images = tf.random.normal([size, height, width, channels])
            return images, tf.random.uniform([size], maxval=classes, dtype=tf.int64)

    def _on_every_replica(self, function: Any, *arguments: Any) -> timing.Step:
        def on_each(*values: Any) -> Any:
            return self.strategy.experimental_local_results(self.strategy.run(function, values))

        return synchronised(on_each, arguments, self._devices)

    def _compiled(self, function: Any) -> Any:
        """XLA takes one replica's work. The exchange between replicas stays outside it."""
        if not self._job.get("compile"):
            return function
        return tf.function(function, jit_compile=True, autograph=False)

    def _gradients(self, images: Any, labels: Any) -> Any:
        model, scale = self.model, timing.loss_scale(self._job)
        with tf.GradientTape() as tape, tf.name_scope("network"):
            logits = model(images, training=True)
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
            scaled = loss * (scale / len(self._devices))  # the gradients' sum is then their mean
        return loss, tape.gradient(scaled, model.variables)

    def _train(self, images: Any, labels: Any) -> Any:
        model, scale = self.model, timing.loss_scale(self._job)
        loss, gradients = self._compiled(self._gradients)(images, labels)
        if len(self._devices) > 1:
            gradients = tf.distribute.get_replica_context().all_reduce("SUM", gradients)
        if not self._job["weight_update"]:
            return [loss, *gradients]  # returned, or the graph optimiser would prune them
        with tf.name_scope("network/weight_update"):
            for variable, gradient in zip(model.variables, gradients):
                tf.raw_ops.ResourceApplyGradientDescent(
                    var=variable.handle, alpha=timing.LEARNING_RATE / scale, delta=gradient
                )
        return [loss]


def synchronised(function: Any, arguments: Sequence[Any], devices: list[str]) -> timing.Step:
    # The data goes in as arguments: the optimiser would fold captured constants away.
    graph = tf.function(function, jit_compile=False, autograph=False)
    traced = graph.get_concrete_function(*arguments)
    wait = getattr(getattr(tf.test, "experimental", None), "sync_devices", None)
    wait = wait or partial(copy_from_each, devices)

    def step() -> object:
        outputs = traced(*arguments)
        wait()
        return outputs

    wait()
    return step


def copy_from_each(devices: list[str]) -> None:
    """Before 2.12 no call waits for a device. A copy to the host waits for all that was queued."""
    for device in devices:
        with tf.device(device):
            tf.identity(tf.zeros([]) + 1).numpy()


def configure(job: timing.Job) -> dict[str, object]:
    """Sets what TensorFlow would otherwise choose, and returns what is then in force."""
    if job["device_kind"] == "cpu" and job["gpus"] > 1:
        [cpu] = tf.config.list_physical_devices("CPU")
        logical = [tf.config.LogicalDeviceConfiguration()] * job["gpus"]
        tf.config.set_logical_device_configuration(cpu, logical)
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
        "xla": bool(job.get("compile") or tf.config.optimizer.get_jit()),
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
            of_the_first_replica = not re.search(r"\breplica_\d", name)
            if "network/" in name and of_the_first_replica and kind.isidentifier():
                picoseconds[name.replace("network/", ""), kind] += event.duration_ps
    return {key: total / 1e12 for key, total in picoseconds.items()}


def operation_of(plane: Any, event: Any) -> str:
    """An event's `name:type`. A GPU kernel has its own name, and the operation's as a statistic."""
    for stat in event.stats:
        if plane.stat_metadata[stat.metadata_id].name == "tf_op":
            return str(stat.str_value or plane.stat_metadata[stat.ref_value].name)
    return str(plane.event_metadata[event.metadata_id].name)


def measure(job: timing.Job, steps: Steps) -> None:
    forward = steps.forward()
    training: Any = steps.training()
    if job.get("compile"):
        compiling.compile_steps(forward, training)
    # Only the losses are kept, or one step's gradients would take memory during the next.
    losses: Any = timing.measure(job, forward, lambda: [outputs[0] for outputs in training()])
    timing.announce_loss(sum(map(float, losses)) / job["gpus"])
    if job["gpus"] > 1:
        for rank in range(job["gpus"]):
            timing.part("rank_step_s", timing.own_step_s(job, steps.forward_alone(rank)), rank)


def main() -> None:
    job = timing.read_job()
    facts = configure(job)
    # TensorFlow puts everything on the first GPU by itself, or silently on the CPU.
    device = tf.DeviceSpec.from_string(tf.random.normal([1]).device).device_type.lower()
    timing.announce(job, "TensorFlow", device, facts)
    devices = [one.name for one in tf.config.list_logical_devices(device.upper())]
    timing.announce_gpus(job, len(devices))
    steps = Steps(job, devices[: job["gpus"]])
    parameters = sum(variable.shape.num_elements() for variable in steps.model.variables)
    timing.announce_network(job, parameters, steps.model.type.name)
    if job["profile"]:
        profile(job, steps.training())
    else:
        measure(job, steps)


if __name__ == "__main__":
    main()
