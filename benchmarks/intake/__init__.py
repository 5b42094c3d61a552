"""Admitting and storing a request."""
