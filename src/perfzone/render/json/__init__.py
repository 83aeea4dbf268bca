"""The public JSON, with one module for each command that prints some.

Every key is written out here, so renaming a field of a model cannot change what users read. Keys
may be added, and are then listed in tests/surface.toml; none may be renamed or removed.
"""
