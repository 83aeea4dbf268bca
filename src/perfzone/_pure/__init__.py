"""Stands in for the extensions where they cannot be built, as on macOS, Windows and PyPy.

Marks check their arguments as the real ones do, and record nothing. tests/pure/cases.py runs
against both builds to keep them alike. This package, and all that it imports, must work on Python
3.9 and on any operating system.
"""
