"""Telling whether a call of a compiled function ran natively."""

import sys

import autograd_core as ag


def runs_natively(compiled, *args):
    """Whether the call runs none of the Python that lies outside the library."""
    files = []

    def note(frame, event, _):
        if event == "call":
            files.append(frame.f_code.co_filename)

    sys.setprofile(note)
    try:
        compiled(*args)
    finally:
        sys.setprofile(None)
    return not any("tests" in file or file == "<program>" for file in files)


def natively(function):
    """`ag.jit(function)`, whose result comes from a later call, which is native."""
    compiled = ag.jit(function)

    def call(*args):
        compiled(*args)  # may run uncompiled, to be observed
        result = compiled(*args)
        assert runs_natively(compiled, *args)
        return result

    return call
