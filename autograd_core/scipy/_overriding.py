"""How a submodule stands in for SciPy's.

It takes all of SciPy's names with `from scipy.special import *`, where editors and `jit`'s guards
can see them, and SciPy's `__all__`. It then defines, under `overrides`, those that need a version
for Tensors.
"""

import functools
import inspect
from collections.abc import Callable

from autograd_core.numpy_api.operands import holds_tensor as holds_tensor
from autograd_core.typing import Function, P, R

# Not in the wrappers' closures: the guards would find SciPy there, and ask for a plain first call.
_ORIGINALS: dict[Function, Function] = {}


def overrides(original: Function) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Calls that hold a Tensor go to the decorated function, and all others to `original`.

    `jit` trusts such calls, so `original` must be pure.
    """

    def decorate(for_tensors: Callable[P, R]) -> Callable[P, R]:
        _ORIGINALS[for_tensors] = original
        keywords = frozenset(inspect.signature(original).parameters)

        @functools.wraps(for_tensors)
        def either(*args: P.args, **kwargs: P.kwargs) -> R:
            if not holds_tensor(*args, *kwargs.values()):
                return _ORIGINALS[for_tensors](*args, **kwargs)
            for name in kwargs:
                if name not in keywords:  # it would pass for one that only tunes SciPy's work
                    raise TypeError(f"{for_tensors.__name__}() got an unexpected keyword {name!r}.")
            return for_tensors(*args, **kwargs)

        either.__doc__ = either.__doc__ or f"SciPy's `{either.__name__}`, for Tensors too."
        return either

    return decorate
