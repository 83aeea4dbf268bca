"""A directory of files, as columns and totals."""
