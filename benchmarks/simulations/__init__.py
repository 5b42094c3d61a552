"""Accepting the planner's simulations, and running them in the background."""
