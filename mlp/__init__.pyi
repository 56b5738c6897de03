# The public names. Editors read this file, and so does `__init__.py`, to load each on first use.

from . import plots
from .curvature.quadratic import Quadratic
from .estimators import MLPClassifier, MLPRegressor
from .estimators.design import optimize_inputs
from .estimators.storage import load, save
from .evidence import Posterior, laplace, maximize_evidence
from .model.likelihoods import Likelihood
from .model.network import Network
from .objective import Objective
from .optimizers.fitting import Fit, least_squares, maximum_likelihood
from .optimizers.minimizer import minimize
from .optimizers.result import Result
from .optimizers.starts import multistart

__all__ = [
    "Fit",
    "Likelihood",
    "MLPClassifier",
    "MLPRegressor",
    "Network",
    "Objective",
    "Posterior",
    "Quadratic",
    "Result",
    "laplace",
    "least_squares",
    "load",
    "maximize_evidence",
    "maximum_likelihood",
    "minimize",
    "multistart",
    "optimize_inputs",
    "plots",
    "save",
]
