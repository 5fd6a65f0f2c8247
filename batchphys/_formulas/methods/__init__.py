"""The integration methods."""
