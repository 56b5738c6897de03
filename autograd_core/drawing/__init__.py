"""Pictures of graphs, the chain rule written out, and the search for the first NaN.

subject -> boxes -> collapse -> dot -> svg: take a graph with its gradients, fold it into
boxes of formulas, summarise what does not fit, and lay it out. Nothing here writes to a node.
"""
