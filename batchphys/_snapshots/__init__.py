"""A world as plain data. Saving, pickling, copying, splitting and merging all go through it."""
