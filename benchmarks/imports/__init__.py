"""Storing old logs as results, and correcting them afterwards."""
