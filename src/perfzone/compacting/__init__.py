"""Keeps a service's directory within its limits. All that reads one is in `recording`."""
