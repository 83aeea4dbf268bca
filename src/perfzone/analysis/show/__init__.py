"""One call, close up: its waterfall, how it compares with others, and what ran meanwhile."""
