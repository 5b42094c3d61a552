"""The Django admin."""

from benchmarks.admin import assets, fleet, pools, sections, stacks, users, work, workloads

__all__ = ["assets", "fleet", "pools", "sections", "stacks", "users", "work", "workloads"]
