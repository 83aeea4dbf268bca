"""Which lines hold the time, going by stack samples."""
