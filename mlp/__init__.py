"""Multilayer perceptrons, their curvature and their training, as graphs for `autograd_core`."""

import lazy_loader

# Tells `jit` that this package tests types only to treat Tensors as arrays, and is never patched.
__tensor_aware__ = True

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
