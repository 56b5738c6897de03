"""Telling whether a call of a compiled function ran natively."""

import sys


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
