"""Dispatch, the host agent, and everything between the database and a runner."""
