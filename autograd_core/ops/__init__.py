"""The primitives, by family. Rules are plain NumPy calls, so they record on Tensors."""
