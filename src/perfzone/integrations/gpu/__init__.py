"""GPU zones: what collects their times, and a timer for each library."""
