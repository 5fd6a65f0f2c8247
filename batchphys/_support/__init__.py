"""What every layer needs at its edge: checks of input, extras, archives, Ctrl-C and progress bars."""
