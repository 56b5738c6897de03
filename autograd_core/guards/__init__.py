"""Vouching that one run of a function can stand for others, as `jit`, `vmap` and `scan` need.

origins    which code is followed line by line, which is trusted, and which is neither
bytecode   what each line mentions, and which of its operands it may write to or inspect
readings   the checks that a piece of state is as it was
attributes which attributes of the objects that were reached are read
watch      the walk from the lines that run to the state that they can read
writers    which of a library's functions may write to what they are given
hazards    whether a line is about to change that state, or to tell a stand-in from its value
tracing    Python's debugging hooks
observer   runs a function under all of these
"""
