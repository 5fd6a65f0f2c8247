"""Contact between a body and static planes."""
