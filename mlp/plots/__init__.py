"""Pictures of fits, training and curvature, drawn with matplotlib.

Each plot draws on the Axes `ax`, or on a new figure without one, and returns the Axes.
`panels` lays such plots out for a notebook or a web page, and `replay` plays a training run there.

>>> import mlp
>>> ax = mlp.plots.network(mlp.Network([2, 3, 1]))
>>> type(ax).__name__
'Axes'
"""

from mlp.plots.diagram import network
from mlp.plots.fits import decision_regions, fit, predictions
from mlp.plots.learning import replay
from mlp.plots.matrices import hessian, sparsity, spectrum
from mlp.plots.player import Replay
from mlp.plots.progress import gradient_sizes, training
from mlp.plots.surface import contours
from mlp.plots.web import Panels, panels

__all__ = [
    "Panels",
    "Replay",
    "contours",
    "decision_regions",
    "fit",
    "gradient_sizes",
    "hessian",
    "network",
    "panels",
    "predictions",
    "replay",
    "sparsity",
    "spectrum",
    "training",
]
