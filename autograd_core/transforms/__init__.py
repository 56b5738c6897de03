"""Functions of functions: derivatives, batching, loops and capture."""
