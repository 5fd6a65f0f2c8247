"""Force models: what they see, how they are called, and those that are built in."""
