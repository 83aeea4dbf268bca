"""Counters on this machine, now: naming them, listing them, and reading them with no recording."""
