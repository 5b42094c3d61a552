"""Whether what a workload did counts, and if not, why."""

import signal
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

from benchmarks.analysis.verdicts import named
from benchmarks.engines.base import Exit
from benchmarks.hardware import cuda
from benchmarks.metrics import COMPILE_TIME
from benchmarks.reasons import Reason
from benchmarks.runner.faulty_cards import faulty_cards
from benchmarks.runner.plan import Plan
from benchmarks.runner.recorder import Recorder
from benchmarks.runner.timeline import MEASURE
from benchmarks.workloads.failures import classify, excerpt, readable
from benchmarks.workloads.job import FASTEST
from benchmarks.workloads.rank_logs import FailedRank, failed_rank

_WHY_NO_GPU = (
    *(Reason.DRIVER_MISMATCH, Reason.UNSUPPORTED_GPU, Reason.NO_FABRIC_MANAGER),
    *(Reason.CUDA_INIT, Reason.DEVICE_LOST),
)
# How a workload ends, in any words or in none, on a host where CUDA does not start.
_PERHAPS_NO_CUDA = (
    Reason.CPU_FALLBACK,
    Reason.CUDA_INIT,
    Reason.WORKLOAD_ERROR,
    Reason.SERVER_FAILED,
)


@dataclass
class Failed(Exception):
    reason: Reason
    detail: str = ""
    excerpt: list[str] = field(default_factory=list)
    may_linger: bool = False
    faulty_devices: tuple[str, ...] = ()


class Judge:
    def __init__(self, plan: Plan, recorder: Recorder) -> None:
        self._plan, self._recorder = plan, recorder

    def misbehaves(self) -> bool:
        """Whether there is no point in letting it go on."""
        wanted = self._plan.job.device_kind
        return (
            bool(self._recorder.fault) or self._recorder.environment.get("device", wanted) != wanted
        )

    def check_exit(self, ending: Exit | None) -> None:
        """`ending` is None for a process that was stopped because it misbehaved."""
        if ending == Exit(0) and not self.misbehaves():
            return
        reason, line = classify(self._last_lines(), self._plan.job.device_kind)
        if self._recorder.fault:
            raise Failed(Reason.WORKLOAD_ERROR, readable(self._recorder.fault))
        if ending is None or self.misbehaves():
            used = readable(str(self._recorder.environment["device"]))
            if reason in _WHY_NO_GPU:
                raise self._failed(reason, line)
            said = f"The framework reported that it computes on the {used}."
            raise self._failed(
                Reason.CPU_FALLBACK if used == "cpu" else Reason.WORKLOAD_ERROR, said
            )
        if ending.out_of_memory:
            limit = f"The limit was {self._plan.memory_bytes / 2**20:,.0f} MiB."
            raise Failed(Reason.OUT_OF_HOST_MEMORY, limit)
        if reason is None and self._recorder.environment.get("gpus") is not None:
            self._check_gpus()
        first = self._failed_rank()
        status = first.status if first else ending.status
        failure = self._failed(reason or Reason.WORKLOAD_ERROR, line or _ending(status))
        raise replace(failure, detail=f"Rank {first.rank}: {failure.detail}") if first else failure

    def check_has_result(self) -> None:
        recorder, job = self._recorder, self._plan.job
        if not (recorder.layers if job.profile else recorder.result or recorder.metrics):
            reason, line = classify(recorder.log.last_lines(), job.device_kind)
            if reason or job.profile or job.workload.times_steps:
                raise self._failed(reason or Reason.INCOMPLETE, line)
            names = [metric.name for metric in job.workload.metrics]
            raise self._failed(
                Reason.INCOMPLETE,
                f"It did not report {named(names)}. Call timing.metric, or print on standard "
                f'output: {{"event": "metric", "name": "{names[0]}", "value": 12.5}}',
            )

    def check_complete(self) -> None:
        self.check_has_result()
        recorder, job = self._recorder, self._plan.job
        self._check_gpus()
        if not job.profile:
            self._check_steps()
            self._check_metrics()
        # A trial on the CPU sees no GPU, so a script that only reports metrics need not say it.
        if "device" not in recorder.environment and (job.device_kind == "gpu" or recorder.result):
            raise Failed(
                Reason.INCOMPLETE,
                'The workload never said which device it used: {"event": "environment", "device": '
                f'"{job.device_kind}"}}.',
            )
        if job.options.get("compile") and COMPILE_TIME.name not in recorder.metrics:
            detail = f"It reported no {COMPILE_TIME.name}, so nothing shows that it compiled."
            raise Failed(Reason.INCOMPLETE, detail)
        timed = recorder.timeline.timed
        if timed and timed[0].start_s < job.soak_s:
            detail = f"It began to time before the soak of {job.soak_s:g} s was over."
            raise Failed(Reason.INCOMPLETE, detail)
        if job.soak_s and not (timed or job.profile):
            detail = f'It marked no phase "{MEASURE}", so nothing shows that it soaked first.'
            raise Failed(Reason.INCOMPLETE, detail)
        for name in ("batch_size", "precision"):
            asked = getattr(job, name)
            if (used := recorder.environment.get(name, asked)) != asked and asked != FASTEST:
                detail = f"It reported the {name} {used}, and {asked} was asked for."
                raise Failed(Reason.WORKLOAD_ERROR, readable(detail))

    def _check_gpus(self) -> None:
        """A script that ignores the count would pass one card's result off as that of several."""
        asked = self._plan.job.gpus
        if asked == 1:
            return
        if (used := self._recorder.environment.get("gpus")) is None:
            raise Failed(
                Reason.INCOMPLETE,
                f"It never said that it used {asked} GPUs: "
                f'{{"event": "environment", "gpus": {asked}}}.',
            )
        if used != asked:
            detail = f"It found {used} of the {asked} GPUs that were asked for."
            raise Failed(Reason.WORKLOAD_ERROR, readable(detail))

    def _check_steps(self) -> None:
        recorder, job = self._recorder, self._plan.job
        counts = [phase.steps for phase in recorder.timeline.timed if phase.name != MEASURE]
        if recorder.result and not (counts and all(counts)):
            raise Failed(Reason.INCOMPLETE, "Its result has no timed phase with steps behind it.")
        if recorder.result and job.iterations and set(counts) != {job.iterations}:
            detail = f"It timed {counts} steps, and {job.iterations} were asked for."
            raise Failed(Reason.INCOMPLETE, detail)

    def _check_metrics(self) -> None:
        declared = {metric.name: metric for metric in self._plan.job.workload.metrics}
        reported = self._recorder.reported(self._plan.job.global_batch)
        absent = [name for name in declared if name not in reported]
        missing = [name for name in absent if not declared[name].optional]
        if missing or len(absent) == len(declared):
            detail = f"It did not report {named(missing or absent)}. It reported {named(reported)}."
            raise Failed(Reason.INCOMPLETE, readable(detail))
        for name, metric in declared.items():
            if (unit := self._recorder.units.get(name, metric.unit)) != metric.unit:
                detail = f'It reported {name} in "{unit}", and declares it in "{metric.unit}".'
                raise Failed(Reason.WORKLOAD_ERROR, readable(detail))
            if metric.phase and reported.get(name, 1) <= 0:
                raise Failed(Reason.WORKLOAD_ERROR, f"Its {name} is not above zero.")
        gpus = self._plan.job.gpus
        for part in self._recorder.parts:
            if (place := max(part.gpu or 0, part.peer or 0)) >= gpus:
                detail = f"It reported {part.metric} of GPU {place}. Its own are 0 to {gpus - 1}."
                raise Failed(Reason.WORKLOAD_ERROR, readable(detail))

    def root_cause(self, failure: Failed) -> Failed:
        """Asks CUDA itself, because a framework that cannot start it may only carry on without."""
        if self._plan.job.device_kind != "gpu" or failure.reason not in _PERHAPS_NO_CUDA:
            return failure
        cards = self._plan.device_ids
        with ThreadPoolExecutor(len(cards)) as pool:  # each may take seconds
            errors = dict(zip(cards, pool.map(_cuda_error, cards), strict=True))
        if not (faulty := tuple(card for card in cards if errors[card])):
            return failure
        detail = errors[faulty[0]]
        reason = classify([detail], "gpu")[0] or Reason.CUDA_INIT
        return replace(failure, reason=reason, detail=detail, faulty_devices=faulty)

    def with_blame(self, failure: Failed) -> Failed:
        if failure.faulty_devices:
            return failure
        rank = first.rank if (first := self._failed_rank()) else None
        faulty = faulty_cards(self._plan, failure.reason, failure.detail, rank)
        return replace(failure, faulty_devices=faulty)

    def _failed_rank(self) -> FailedRank | None:
        return failed_rank(self._recorder.log.last_lines()) if self._plan.job.gpus > 1 else None

    def _last_lines(self) -> list[str]:
        first = self._failed_rank()
        return first.lines if first else self._recorder.log.last_lines()

    def _failed(self, reason: Reason, evidence: str) -> Failed:
        return Failed(reason, evidence, excerpt(self._last_lines(), evidence))


def _cuda_error(uuid: str) -> str:
    """Blank if CUDA starts on the card."""
    try:
        cuda.start(uuid)
    except cuda.NoCudaLibrary:
        pass  # a worker in a container may lack the library that its workloads have
    except cuda.CudaUnavailable as error:
        return str(error)
    return ""


def _ending(status: int) -> str:
    if status - 128 in list(signal.Signals):
        return f"It was ended by {signal.Signals(status - 128).name}."
    return f"It ended with status {status}."
