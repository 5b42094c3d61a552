"""What can be measured: `protocol` is the interface, and `registry` finds a workload by name."""
