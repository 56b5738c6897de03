"""Multilayer perceptrons, their curvature and their training, as graphs for `autograd_core`."""

import importlib
from typing import Any

# Each public name and its module, which loads on first use so that importing `mlp` stays quick.
_MODULES = {
    "Fit": "mlp.optimizers.fitting",
    "Likelihood": "mlp.model.likelihoods",
    "MLPClassifier": "mlp.estimators",
    "MLPRegressor": "mlp.estimators",
    "Network": "mlp.model.network",
    "Objective": "mlp.objective",
    "Posterior": "mlp.evidence",
    "Quadratic": "mlp.curvature.quadratic",
    "Result": "mlp.optimizers.result",
    "laplace": "mlp.evidence",
    "least_squares": "mlp.optimizers.fitting",
    "load": "mlp.estimators.storage",
    "maximize_evidence": "mlp.evidence",
    "maximum_likelihood": "mlp.optimizers.fitting",
    "minimize": "mlp.optimizers.minimizer",
    "multistart": "mlp.optimizers.starts",
    "plots": "mlp.plots",
    "save": "mlp.estimators.storage",
}

__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'mlp' has no attribute {name!r}")
    module = importlib.import_module(_MODULES[name])
    is_submodule = module.__name__ == f"mlp.{name}"
    globals()[name] = module if is_submodule else getattr(module, name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
