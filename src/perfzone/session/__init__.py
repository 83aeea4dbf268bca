"""A recording's options, and what is set up in Python while it runs."""
