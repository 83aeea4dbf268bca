"""The public functions and classes, which `perfzone/__init__.py` gathers."""
