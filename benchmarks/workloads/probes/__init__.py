"""Built-in workloads that measure the hardware itself, one to a file."""
