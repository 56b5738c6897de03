"""scikit-learn estimators that choose their own regularisation and say how sure they are."""

from mlp.estimators.classifier import MLPClassifier
from mlp.estimators.regressor import MLPRegressor

__all__ = ["MLPClassifier", "MLPRegressor"]
