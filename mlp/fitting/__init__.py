"""Fits of any NumPy model, with errors from its exact derivatives.

`api` and `curves` read a call into a `Task`. `solving` finds its `Solution`: by the short
`regular` route if the minimum allows, and otherwise by the `general` one.
"""
