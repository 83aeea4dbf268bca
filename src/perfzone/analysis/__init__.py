"""Pure functions that turn what `recording` has read into the frozen dataclasses that are shown.

Nothing here reads a file or prints. `queries` does the reading, and `render` the output.
"""
