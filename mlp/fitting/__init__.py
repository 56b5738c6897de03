"""Fits of any NumPy model, with errors from its exact derivatives.

`api` and `curves` read a call into a `Task`. `solving` finds its `Solution`: by the short
route of `optimizers.fitting` if the minimum is a regular one, and otherwise by the `general` one.
"""
