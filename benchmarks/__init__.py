"""Requests, runs and the fleet that executes them."""
