"""Minimisers for an `Objective` or any scalar function, composed from shared parts.

A `Problem` gives derivatives, a method proposes points, a `Run` records them and decides when
to stop, and `verdict.Candidate` decides whether the last one is a minimum.
"""
