"""Topologies, their translation for each framework, and what a workload prints."""
