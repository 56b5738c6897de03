"""Pictures of fits, training and curvature, drawn with matplotlib.

Each function draws on the Axes `ax`, or on a new figure without one, and returns the Axes.

>>> import mlp
>>> ax = mlp.plots.network(mlp.Network([2, 3, 1]))
>>> type(ax).__name__
'Axes'
"""

from mlp.plots.diagram import network
from mlp.plots.fits import decision_regions, fit, predictions
from mlp.plots.matrices import hessian, spectrum
from mlp.plots.progress import gradient_sizes, training
from mlp.plots.surface import contours

__all__ = [
    "contours",
    "decision_regions",
    "fit",
    "gradient_sizes",
    "hessian",
    "network",
    "predictions",
    "spectrum",
    "training",
]
