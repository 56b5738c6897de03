"""What the processor can do, which the passes consult: its vectors, and each operation on them."""
