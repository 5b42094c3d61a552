"""Simulated GPUs for the tests and the demo: a stand-in NVML library, and a workload for it."""
