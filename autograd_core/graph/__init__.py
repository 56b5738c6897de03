"""The recorded graph: nodes, the Tensors that point at them, and the traces that own them."""
