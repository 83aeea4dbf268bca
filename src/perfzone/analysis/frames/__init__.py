"""The average frame, and what was different about the slowest."""
