"""How much of the data sheet's peak a hardware workload, or training, has reached."""

from benchmarks.answers.cards import Peak
from benchmarks.hardware.data_sheets import peak_of
from benchmarks.metrics import THROUGHPUT_OF
from benchmarks.models import Run
from benchmarks.workloads.probes.all_reduce import ALL_REDUCE
from benchmarks.workloads.probes.burn_in import BURN_IN
from benchmarks.workloads.probes.gemm import GEMM
from benchmarks.workloads.probes.memory_bandwidth import MEMORY_BANDWIDTH

_PROBES = {probe.name for probe in (GEMM, MEMORY_BANDWIDTH, ALL_REDUCE, BURN_IN)}


def peaks_of(run: Run) -> dict[str, Peak]:
    """By metric, where it is known. Another workload may mean anything by a metric's name."""
    if run.definition_id or not run.measured:
        return {}
    if run.topology not in _PROBES and not run.training_flops:
        return {}
    counted = next((trial for trial in run.all_trials if trial.counts), None)
    # A request may leave the precision to the card.
    precision = counted.environment.get("precision", run.precision) if counted else run.precision
    if run.topology not in _PROBES:
        return _of_training(run, str(precision))
    cards = run.spec.gpus if run.topology == BURN_IN.name else 1  # the others give no sums
    return {
        name: Peak(value=cards * peak, share=result.value / (cards * peak))
        for name, result in run.metrics.items()
        if (peak := peak_of(run.device_model, name, precision))
    }


def _of_training(run: Run, precision: str) -> dict[str, Peak]:
    """The throughput at which its cards would do their peak FLOPS."""
    name, peak_tflops = THROUGHPUT_OF["training"], peak_of(run.device_model, "compute", precision)
    if not (peak_tflops and run.training_flops and name in run.metrics):
        return {}
    most = run.spec.gpus * peak_tflops * 1e12 / run.training_flops
    return {name: Peak(value=most, share=run.metrics[name].value / most)}
