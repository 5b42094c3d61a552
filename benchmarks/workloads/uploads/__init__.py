"""Caffe models that users upload."""
