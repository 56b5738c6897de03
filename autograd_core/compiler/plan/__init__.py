"""The plan pass."""
