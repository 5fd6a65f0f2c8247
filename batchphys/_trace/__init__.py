"""Turn a formula into a program, by running it once on symbols in place of numbers."""
