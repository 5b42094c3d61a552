"""Pools: runs that go through Slurm."""
