"""Those dataclasses and tables, as text, JSON and files for other tools."""
