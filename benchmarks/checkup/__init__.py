"""Checking a host's devices for real. It needs only the standard library and nvidia-ml-py."""
