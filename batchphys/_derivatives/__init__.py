"""The derivatives of a run, and its step as a function of JAX."""
