"""`jit`: when a compiled graph may stand for a call of a function."""
