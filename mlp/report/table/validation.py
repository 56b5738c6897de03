"""Each row's prediction by models that never saw it, and the scores of those predictions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn import metrics
from sklearn.base import ClassifierMixin, clone
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.model_selection import KFold, StratifiedKFold

from mlp.estimators import MLPClassifier, MLPRegressor
from mlp.evidence.suspects import FALSE_ALARMS

Model = MLPRegressor | MLPClassifier

NETWORK, LINEAR, BASELINE = "network", "linear", "baseline"
# The probabilities of the intervals that are checked. The last is the one that is shown.
LEVELS = 0.2, 0.4, 0.6, 0.8, 0.9, 0.95
# So that one sure mistake, or a class that a fold lacks, leaves the log-loss finite.
SMALLEST_PROBABILITY = 1e-4


@dataclass(frozen=True)
class Validation:
    """Out-of-fold results for every row of `y`."""

    y: pd.Series
    classes: np.ndarray | None
    models: list[Model]  # the network of each fold
    predictions: dict[str, np.ndarray]  # by kind of model: means (N,) or probabilities (N, K)
    intervals: np.ndarray  # a regressor's bounds, (levels, 2, N)
    is_implausible: np.ndarray  # for a regressor: whether a target is beyond what chance allows

    @property
    def is_covered(self) -> np.ndarray:
        """Whether each level's interval holds each row's target."""
        y = self.y.to_numpy()
        return (self.intervals[:, 0] <= y) & (y <= self.intervals[:, 1])

    @property
    def is_true(self) -> np.ndarray:
        """Whether each class is each row's."""
        return self.y.to_numpy()[:, None] == self.classes

    def scores(self, kind: str) -> dict[str, float]:
        predicted = self.predictions[kind]
        if self.classes is None:
            return {
                "RMSE": metrics.root_mean_squared_error(self.y, predicted),
                "MAE": metrics.mean_absolute_error(self.y, predicted),
                "R²": metrics.r2_score(self.y, predicted),
            }
        true, chosen = self.is_true.argmax(axis=1), predicted.argmax(axis=1)
        return {
            "accuracy": metrics.accuracy_score(true, chosen),
            "mean recall": metrics.balanced_accuracy_score(true, chosen),
            "log-loss": -np.log(np.maximum(predicted[self.is_true], SMALLEST_PROBABILITY)).mean(),
        }


def cross_validate(
    model: Model, X: pd.DataFrame, y: pd.Series, folds: int, seed: int, step: Callable[[str], None]
) -> Validation:
    """Refit the model, a linear one and a constant without each fold, and predict that fold."""
    classes = model.classes_ if isinstance(model, MLPClassifier) else None
    is_stratified = classes is not None and y.value_counts().max() >= folds
    splitter = (StratifiedKFold if is_stratified else KFold)(folds, shuffle=True, random_state=seed)
    kinds = {
        NETWORK: model,
        LINEAR: clone(model).set_params(hidden_layer_sizes=(), n_starts=1),
        BASELINE: DummyRegressor() if classes is None else DummyClassifier(),
    }
    shape = (len(y),) if classes is None else (len(y), len(classes))
    predictions = {kind: np.zeros(shape) for kind in kinds}
    intervals, models = np.zeros((len(LEVELS), 2, len(y))), []
    is_implausible = np.zeros(len(y), dtype=bool)
    for number, (train, test) in enumerate(splitter.split(X, y), start=1):
        step(f"cross-validating, fold {number} of {folds}")
        fitted = {k: clone(each).fit(X.iloc[train], y.iloc[train]) for k, each in kinds.items()}
        models.append(fitted[NETWORK])
        rows = X.iloc[test]
        for kind, each in fitted.items():
            if classes is None:
                predictions[kind][test] = each.predict(rows)
            else:
                predictions[kind][test] = probabilities(each, rows, classes)
        if classes is None:
            intervals[..., test] = [fitted[NETWORK].predict_interval(rows, p) for p in LEVELS]
            low, high = fitted[NETWORK].predict_interval(rows, 1 - FALSE_ALARMS / len(y))
            is_implausible[test] = ~y.iloc[test].between(low, high)
    return Validation(y, classes, models, predictions, intervals, is_implausible)


def probabilities(model: ClassifierMixin, X: pd.DataFrame, classes: np.ndarray) -> np.ndarray:
    """A probability for each of the classes, some of which the model may not have met."""
    return model.predict_proba(X) @ (model.classes_[:, None] == classes)
