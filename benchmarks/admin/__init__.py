"""The Django admin."""

from benchmarks.admin import fleet, pools, sections, stacks, users, work, workloads

__all__ = ["fleet", "pools", "sections", "stacks", "users", "work", "workloads"]
