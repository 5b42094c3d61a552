"""One run of tf_cnn_benchmarks."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from benchmarks.log_readers import tf_start_up
from benchmarks.log_readers.lines import first, matches
from benchmarks.log_readers.logged_run import LoggedRun, Reading, is_measure
from benchmarks.workloads.registered import tf_cnn_log

MODEL = re.compile(r"^Model: ([A-Za-z][\w.-]{0,99})$")
# It always prints decimals, so a number without them was cut off.
TOTAL = re.compile(r"^total images/sec: (-?(?:\d{1,12}\.\d+|nan|inf))")
TRACEBACK = re.compile(r'^File "[^"]*\btf_cnn_benchmarks\.py", line')
HOROVOD = re.compile(r"^Variables: horovod")

_DATASET = re.compile(r"^Dataset: (\w+)( \(synthetic\))?")
_PER_DEVICE = re.compile(r"^([1-9]\d{0,8})(?:\.0)? per device")
_SUMMED_WITHIN = 0.15  # of the total, which is timed apart from the steps
# Its alexnet and googlenet have other layers than Benchyard's, and its plain resnets are version 1.
_TOPOLOGIES = {"vgg16": "vgg_16", "vgg19": "vgg_19", "resnet50_v1.5": "resnet_50"}


def read(lines: Sequence[str]) -> Reading | None:
    batch, total = first(tf_cnn_log.BATCH, lines), first(TOTAL, lines)
    progress = [int(found[1]) for found in matches(tf_cnn_log.PROGRESS, lines)]
    mode, model = first(tf_cnn_log.MODE, lines), first(MODEL, lines)
    if not (batch or total or progress or (mode and model) or first(TRACEBACK, lines)):
        return None
    losses = [float(found[1]) for found in matches(tf_cnn_log.LOSS, lines)]
    # Where the header is missing, the loss tells: a forward pass alone prints zero for it.
    trains = bool(mode[1]) if mode else any(losses) if losses else None
    phase = "training" if trains else "forward"
    dataset, version = first(_DATASET, lines), first(tf_cnn_log.VERSION, lines)
    on_imagenet = not dataset or dataset[1] == "imagenet"
    topology = _TOPOLOGIES.get(model[1]) if model and on_imagenet else None
    run = LoggedRun(
        framework="tensorflow",
        method=tf_cnn_log.METHOD,
        batch_size=(int(batch[1]) or None) if batch else None,
        network=model[1] if model else "",
        topology=topology,
        could_be=(topology,) if topology else () if model else None,
        weight_update=bool(trains),
        finite=all(map(math.isfinite, losses)) if losses else None,
        steps={phase: max(progress)} if progress and trains is not None else {},
        environment=({"framework_version": version[1]} if version else {})
        | tf_start_up.versions(lines),
    )
    workers = summed_workers(lines)
    run = _with_all_workers(_on_its_devices(run, lines), lines, workers)
    if not total:
        return Reading(run)
    if not is_measure(rate := float(total[1])):
        return Reading(run, bad_result=total.string)
    if doubt := _doubt(lines, progress, trains, workers):
        note = f"The log prints {total[1]} images/s, which is not used because {doubt}."
        return Reading(replace(run, notes=[*run.notes, note]), finished=True)
    if plan := first(tf_cnn_log.PLAN, lines):
        timed_s = run.batch_size and int(plan[1]) * run.batch_size / rate
        run = replace(run, steps={phase: int(plan[1])}, timed_s=timed_s or None)
    notes = [*run.notes, *_notes(run, lines)]
    return Reading(replace(run, notes=notes), finished=True, rates={phase: rate})


def _on_its_devices(run: LoggedRun, lines: Sequence[str]) -> LoggedRun:
    """The "Devices" line is only a wish: without a GPU, TensorFlow goes on with the CPU."""
    kind = tf_start_up.device_kind(lines)
    if not (devices := first(tf_cnn_log.DEVICES, lines)):
        return run
    if not (gpus := devices[1].lower().count("gpu:")):
        return replace(run, device_kind="cpu" if "cpu:" in devices[1].lower() else None)
    if kind == "cpu":
        note = "The run asked for a GPU, but TensorFlow could not use one and took the CPU."
        return replace(run, device_kind="cpu", notes=[note])
    unconfirmed = "The run asked for a GPU. The log lacks TensorFlow's word that it got one."
    return replace(
        run,
        device_kind="gpu",
        device_model=tf_start_up.card_model(lines, gpus),
        gpus=gpus if devices[1].endswith("]") else None,
        notes=[] if kind else [unconfirmed],
    )


def summed_workers(lines: Sequence[str]) -> int:
    """A step's line has the rate of one worker, and the total that of them all."""
    total = first(TOTAL, lines)
    step = next(matches(tf_cnn_log.PROGRESS, reversed(lines)), None)
    if not (total and step and is_measure(float(total[1])) and is_measure(float(step[2]))):
        return 1
    ratio = float(total[1]) / float(step[2])
    return round(ratio) if ratio > 1 and abs(round(ratio) / ratio - 1) < _SUMMED_WITHIN else 1


def _with_all_workers(run: LoggedRun, lines: Sequence[str], workers: int) -> LoggedRun:
    """In a distributed run, the "Devices" line has only those of the worker that prints it."""
    if run.device_kind == "cpu":
        return run
    if not (devices := first(tf_cnn_log.DEVICES, lines)):
        if workers == 1:
            return run
        note = f"The total is that of {workers} workers, which are taken to have one GPU each."
        return replace(run, gpus=workers, notes=[*run.notes, note])
    own, share = run.gpus or 0, first(_PER_DEVICE, lines)
    by_batch = run.batch_size // int(share[1]) if run.batch_size and share else 0
    if by_batch > own:
        return replace(run, gpus=by_batch)
    if workers > 1 and "/job:worker" in devices[1] and run.batch_size and own:
        # Early versions call the worker's own batch global.
        return replace(run, gpus=own * workers, batch_size=run.batch_size * workers)
    return run


def _doubt(lines: Sequence[str], progress: Sequence[int], trains: bool | None, workers: int) -> str:
    if trains is None:
        return "the log does not say whether that is training or inference"
    together = workers > 1 or first(HOROVOD, lines)
    if any(b <= a for a, b in pairwise(progress)) and not together:
        return "several processes wrote to the log at once, and it may be another one's"
    return ""


def _notes(run: LoggedRun, lines: Sequence[str]) -> list[str]:
    dataset, totals = first(_DATASET, lines), len(list(matches(TOTAL, lines)))
    notes = {
        "The training throughput includes the weight update.": run.weight_update,
        f"The batch size and the throughput count all {run.gpus} GPUs.": (run.gpus or 0) > 1,
        f"Each of {totals} processes prints a total; this is the first.": totals > 1,
        "The input was real data, so the throughput includes reading it.": dataset
        and not dataset[2],
    }
    return [note for note, applies in notes.items() if applies]
