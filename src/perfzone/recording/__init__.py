"""Reads a recording, which is a directory with one file for each process.

The `_replay` extension decodes the files. These modules turn what it returns into Python objects:
totals for each path of zones (`summary`), single calls (`calls`, `rows`) and facts about each
process (`process`).
"""
