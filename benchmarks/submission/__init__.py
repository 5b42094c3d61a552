"""Quoting, admitting and storing a request, whether new, retried or from a preset."""
