"""Writes stack samples for other tools, with a module for each format."""
