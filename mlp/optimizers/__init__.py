"""Minimisers for an `Objective` or any scalar function, composed from shared parts.

A `Problem` gives derivatives, a method proposes points, a `Run` records them and decides when
to stop, `verdict.Candidate` decides whether the last one is a minimum, and `Confirmation` checks
that against the values of the plain function.
"""
