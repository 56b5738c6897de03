"""The lower pass."""
