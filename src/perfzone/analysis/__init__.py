"""Pure functions from what was recorded to frozen dataclasses."""
