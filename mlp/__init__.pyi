# The public names. Editors read this file, and so does `__init__.py`, to load each on first use.

from . import plots
from .curvature.quadratic import Quadratic
from .estimators import MLPClassifier, MLPRegressor
from .estimators.design import optimize_inputs
from .estimators.storage import load, save
from .evidence import Posterior, laplace, maximize_evidence
from .fitting.api import least_squares, maximum_likelihood
from .fitting.curves import CurveFit, curve_fit
from .fitting.fit import Fit
from .model.likelihoods import Likelihood
from .model.network import Network
from .objective import Objective
from .optimizers.minimizer import minimize
from .optimizers.result import Result
from .optimizers.starts import multistart

__all__ = [
    "CurveFit",
    "Fit",
    "Likelihood",
    "MLPClassifier",
    "MLPRegressor",
    "Network",
    "Objective",
    "Posterior",
    "Quadratic",
    "Result",
    "curve_fit",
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
