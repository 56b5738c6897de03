"""scikit-learn's base classes, with types. It has none, which would let any keyword pass."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

from sklearn.utils import Tags

if TYPE_CHECKING:

    class BaseEstimator:
        n_features_in_: int
        feature_names_in_: Any
        set_fit_request: Callable[..., Self]
        set_score_request: Callable[..., Self]

        def get_params(self, deep: bool = True) -> dict[str, Any]: ...
        def set_params(self, **params: object) -> Self: ...
        def __sklearn_tags__(self) -> Tags: ...

    class ClassifierMixin: ...

    class RegressorMixin: ...

else:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

__all__ = ["BaseEstimator", "ClassifierMixin", "RegressorMixin"]
