"""Makes zones of Python functions, for the decorator, --zone and --auto."""
