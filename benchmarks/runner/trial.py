"""Running one trial."""

import platform
import signal
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from benchmarks.analysis.energy import energy_between
from benchmarks.analysis.slowdown import slowed_share
from benchmarks.analysis.telemetry import Sample
from benchmarks.engines.base import Engine, EngineError, Exit, Launch, Process, host_tuning
from benchmarks.hardware.host import cpu_model
from benchmarks.hardware.nvml import NvmlUnavailable
from benchmarks.hardware.readings import DeviceLost
from benchmarks.reasons import Reason
from benchmarks.runner.plan import Measurement, Outcome, Plan
from benchmarks.runner.recorder import Recorder
from benchmarks.runner.sampler import Sampler, open_sensor
from benchmarks.runner.spool import SAMPLES, Spool
from benchmarks.workloads.failures import classify
from benchmarks.workloads.frameworks import stages
from benchmarks.workloads.job import Stage

GRACE_SECONDS = 2.0
_TICK_SECONDS = 0.25


@dataclass
class _Failed(Exception):
    reason: Reason
    detail: str = ""
    may_linger: bool = False


def run_trial(plan: Plan, engine: Engine, spool: Spool) -> Outcome:
    """Leaves the outcome in the spool too, after everything else."""
    outcome = _Trial(plan, engine, spool).run()
    spool.write_outcome(outcome)
    return outcome


class _Trial:
    def __init__(self, plan: Plan, engine: Engine, spool: Spool) -> None:
        self._plan, self._engine, self._spool = plan, engine, spool
        self._began = time.monotonic()
        self._recorder = Recorder(spool, self._clock)
        self._host: dict[str, Any] = {"cpu": cpu_model(), "kernel": platform.release()}

    def run(self) -> Outcome:
        failure = self._attempt()
        if failure:
            self._recorder.note(f"{failure.reason.summary}. {failure.detail}".strip())
        self._recorder.close()
        return Outcome(
            reason=failure.reason if failure else "",
            detail=failure.detail if failure else "",
            duration_s=self._clock(),
            may_linger=bool(failure and failure.may_linger),
            measurement=None if failure or self._plan.job.profile else self._measurement(),
            layers=self._recorder.layers,
            environment={**self._recorder.environment, **host_tuning(), **self._host},
        )

    def _attempt(self) -> _Failed | None:
        plan = self._plan
        try:
            with (
                open_sensor(plan) as sensor,
                Sampler(sensor, self._spool, self._clock, plan.sample_interval_s) as sampler,
            ):
                self._host.update(sensor.describe())
                for stage in stages(plan.job):
                    self._run_stage(stage, sampler)
            sampler.check()
            self._check_complete()
        except _Failed as failure:
            return failure
        except DeviceLost as error:
            return _Failed(Reason.DEVICE_LOST, f"{error}.")
        except (EngineError, NvmlUnavailable) as error:
            reason, _ = classify([str(error)], plan.job.device_kind)
            in_engine = isinstance(error, EngineError)
            return _Failed(reason or Reason.PLATFORM_ERROR, str(error), may_linger=in_engine)
        return None

    def _run_stage(self, stage: Stage, sampler: Sampler) -> None:
        plan = self._plan
        gpu_uuid = plan.device_id if plan.job.device_kind == "gpu" else None
        launch = Launch(stage, plan.location, plan.label, plan.memory_bytes, gpu_uuid)
        self._check_may_go_on()
        self._recorder.begin_stage(stage)
        try:
            with self._engine.start(launch, self._recorder.on_output) as process:
                ending = self._supervise(process, sampler)
        finally:
            self._recorder.end_stage()
        self._check_workload()
        if ending.status:
            raise self._explain(ending)

    def _supervise(self, process: Process, sampler: Sampler) -> Exit:
        try:
            while not (ending := process.wait(_TICK_SECONDS)):
                self._recorder.flush()
                sampler.check()
                self._check_workload()
                self._check_may_go_on()
        except (_Failed, DeviceLost):
            _stop(process)
            raise
        return ending

    def _check_may_go_on(self) -> None:
        if reason := self._spool.stop_reason():
            raise _Failed(Reason(reason))
        if self._clock() >= self._plan.wall_time_s:
            raise _Failed(Reason.WALL_TIME, f"The limit was {self._plan.wall_time_s:g} s.")

    def _check_workload(self) -> None:
        if self._recorder.fault:
            raise _Failed(Reason.WORKLOAD_ERROR, self._recorder.fault)
        wanted = self._plan.job.device_kind
        if (used := self._recorder.environment.get("device", wanted)) != wanted:
            reason = Reason.CPU_FALLBACK if used == "cpu" else Reason.WORKLOAD_ERROR
            raise _Failed(reason, f"The framework reported that it computes on the {used}.")

    def _explain(self, ending: Exit) -> _Failed:
        if ending.out_of_memory:
            limit = f"The limit was {self._plan.memory_bytes / 2**20:,.0f} MiB."
            return _Failed(Reason.OUT_OF_HOST_MEMORY, limit)
        reason, line = classify(self._recorder.log.last_lines(), self._plan.job.device_kind)
        return _Failed(
            reason or Reason.WORKLOAD_ERROR, line or f"It ended with status {ending.status}."
        )

    def _check_complete(self) -> None:
        recorder, job = self._recorder, self._plan.job
        counts = [phase.steps for phase in recorder.timeline.timed]
        if not (recorder.layers if job.profile else recorder.result):
            reason, line = classify(recorder.log.last_lines(), job.device_kind)
            raise _Failed(reason or Reason.INCOMPLETE, line)
        if not (job.profile or (counts and all(counts))):
            raise _Failed(Reason.INCOMPLETE, "Its result has no timed phase with steps behind it.")
        if "device" not in recorder.environment:
            raise _Failed(Reason.INCOMPLETE, "The workload never said which device it used.")
        if job.iterations and not job.profile and set(counts) != {job.iterations}:
            detail = f"It timed {counts} steps, and {job.iterations} were asked for."
            raise _Failed(Reason.INCOMPLETE, detail)

    def _measurement(self) -> Measurement:
        result, timed = self._recorder.result, self._recorder.timeline.timed
        assert result is not None
        start_s, end_s = timed[0].start_s, timed[-1].end_s or self._clock()
        energy = energy_between(self._samples(), start_s, end_s)
        return Measurement(
            forward_throughput=self._plan.job.batch_size / result["forward_step_s"],
            training_throughput=self._plan.job.batch_size / result["training_step_s"],
            method=result["method"],
            steps={phase.name: phase.steps for phase in timed},
            timed_s=end_s - start_s,
            warmup_steps=result.get("warmup_steps", {}),
            unsettled=bool(result.get("unsettled")),
            slowed_share=slowed_share(self._samples(), start_s, end_s),
            energy_j=energy.joules if energy else None,
            mean_power_w=energy.mean_power_w if energy else None,
            energy_method=energy.method if energy else "",
        )

    def _samples(self) -> Iterator[Sample]:
        return (sample for sample, _ in self._spool.records(SAMPLES))

    def _clock(self) -> float:
        return time.monotonic() - self._began


def _stop(process: Process) -> None:
    """Asks, then insists. Either way its last words are read."""
    for number in (signal.SIGTERM, signal.SIGKILL):
        process.send_signal(number)
        deadline = time.monotonic() + GRACE_SECONDS
        while time.monotonic() < deadline:
            if process.wait(_TICK_SECONDS):
                return
