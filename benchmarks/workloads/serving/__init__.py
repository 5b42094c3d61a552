"""Serving a language model under load."""
