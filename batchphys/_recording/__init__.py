"""Recording runs, in memory and in files."""
