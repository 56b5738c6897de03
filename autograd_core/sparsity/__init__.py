"""Sparse Jacobians and Hessians: the pattern of a graph, its colouring, and the products."""
