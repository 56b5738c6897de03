"""The run pass."""
