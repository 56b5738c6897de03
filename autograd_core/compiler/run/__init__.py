"""The last pass, from IR to a Python function: machine code, memory and threads."""
