"""Gradient checks at inputs that Hypothesis chooses and shrinks."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from autograd_core.testing.check import check_grad

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy


def arrays(
    shape: Any = None, low: float = -10.0, high: float = 10.0, dtype: Any = np.float64
) -> SearchStrategy[np.ndarray]:
    """A Hypothesis strategy for arrays of finite floats from `low` to `high`.

    `shape` is an integer, a tuple or a strategy. By default arrays have up to two axes of up
    to three elements.

    >>> from hypothesis import find
    >>> find(arrays(2, low=1, high=5), lambda x: True)
    array([1., 1.])
    """
    from hypothesis import strategies
    from hypothesis.extra import numpy as numpy_strategies

    if not (np.isfinite(low) and np.isfinite(high) and low <= high):
        raise ValueError(f"arrays needs finite bounds with low <= high, not {low=} and {high=}.")
    if shape is None:
        shape = numpy_strategies.array_shapes(min_dims=0, max_dims=2, max_side=3)
    dtype = np.dtype(dtype)
    elements = numpy_strategies.from_dtype(
        dtype,
        min_value=float(dtype.type(low)),
        max_value=float(dtype.type(high)),
        allow_subnormal=False,
    )
    # Hypothesis favours numbers such as 1e-300, whose squares underflow in any formula.
    if low <= 0 <= high:
        negligible = 1e-12 * min(max(-low, high), 1)
        elements = elements.map(lambda x: x if abs(x) > negligible else dtype.type(0))
    # Without a fill value each element is drawn separately, so most arrays have few ties.
    return numpy_strategies.arrays(dtype, shape, elements=elements, fill=strategies.nothing())


def grad_test(
    f: Callable[..., Any], *strategies: SearchStrategy[Any], order: int = 2, argnums: Any = None
) -> Callable[[], None]:
    """A test for pytest that runs `check_grad` on f, with one strategy for each argument.

    A failure shows the simplest input that Hypothesis can find. A test in which no slope could
    be judged fails too.

    >>> test_log = grad_test(np.log, arrays(low=0.1, high=10))
    >>> test_log()
    """
    import hypothesis

    @hypothesis.settings(deadline=None, report_multiple_bugs=False)
    @hypothesis.given(hypothesis.strategies.tuples(*(strategies or [arrays()])))
    def test(args: tuple[Any, ...]) -> None:
        checked = check_grad(f, *args, order=order, argnums=argnums)
        hypothesis.assume(checked.confirmed or not checked.inconclusive)

    return test
