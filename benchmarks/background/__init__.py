"""Threads and child processes that are kept running."""
