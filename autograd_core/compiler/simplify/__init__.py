"""The simplify pass."""
