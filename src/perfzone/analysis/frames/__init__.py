"""Analyses frames: the average frame, and what was different about the slowest ones."""
