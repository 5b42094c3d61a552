"""The Django admin."""

from benchmarks.admin import fleet, pools, sections, stacks, work, workloads

__all__ = ["fleet", "pools", "sections", "stacks", "work", "workloads"]
