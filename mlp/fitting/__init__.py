"""Fits of any NumPy model, with errors from its exact derivatives.

`api` and `curves` read a user's call into a `Task`. `solving` finds its `Solution`: by the
`regular` route if the minimum is an ordinary one, and otherwise by the `general` one.
"""
