"""Sensors: NVML for GPUs, psutil and RAPL for the CPU."""
