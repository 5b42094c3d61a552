"""Figures derived from a trial's samples."""
