"""How much of the data sheet's peak a hardware workload has reached."""

from benchmarks.answers.cards import Peak
from benchmarks.hardware.data_sheets import peak_of
from benchmarks.models import Run
from benchmarks.workloads.probes.all_reduce import ALL_REDUCE
from benchmarks.workloads.probes.burn_in import BURN_IN
from benchmarks.workloads.probes.gemm import GEMM
from benchmarks.workloads.probes.memory_bandwidth import MEMORY_BANDWIDTH

_PROBES = {probe.name for probe in (GEMM, MEMORY_BANDWIDTH, ALL_REDUCE, BURN_IN)}


def peaks_of(run: Run) -> dict[str, Peak]:
    """By metric, where it is known. Another workload may mean anything by a metric's name."""
    if run.topology not in _PROBES or run.definition_id or not run.measured:
        return {}
    counted = next((trial for trial in run.all_trials if trial.counts), None)
    # A request may leave the precision to the card.
    precision = counted.environment.get("precision", run.precision) if counted else run.precision
    cards = run.spec.gpus if run.topology == BURN_IN.name else 1  # the others give no sums
    return {
        name: Peak(value=cards * peak, share=result.value / (cards * peak))
        for name, result in run.metrics.items()
        if (peak := peak_of(run.device_model, name, precision))
    }
