"""check_grad: both modes and every order against differences."""

import warnings
from collections.abc import Callable, Sequence
from numbers import Complex
from typing import Any, NamedTuple

import numpy as np

from autograd_core.graph.tensor import Tensor, as_float
from autograd_core.graph.tree import flatten, unflatten
from autograd_core.numpy_api.labelled import labelled, pandas_labels, unlabelled
from autograd_core.numpy_api.operands import known
from autograd_core.ops.complex import from_parts, imag
from autograd_core.ops.elementwise import is_complex, real
from autograd_core.testing.comparison import Comparison, FlatFunction, MismatchError, Probe
from autograd_core.transforms.recording import Recording, argnums_partial
from autograd_core.typing import Array


class Checked(NamedTuple):
    """How many slopes the differences confirmed, and how many they could not judge."""

    confirmed: int
    inconclusive: int


def _weighted_gradient(function: FlatFunction) -> FlatFunction:
    """The gradient of a fixed sum of the outputs. Its first derivatives are the next order."""

    def gradient(*point: Any) -> list[Any]:
        recording = Recording(function, point)
        single = sum(node.size for node in recording.outputs) == 1
        random = np.random.default_rng(0)
        low, high = (1.0, 1.0) if single else (0.5, 1.5)
        return recording.pull(
            [random.uniform(low, high, n.shape).astype(n.dtype)[()] for n in recording.outputs]
        )

    return gradient


def _holds_numbers(leaf: Any) -> bool:
    if isinstance(leaf, bool | str):
        return False
    return isinstance(leaf, Complex | Tensor) or np.asarray(leaf).dtype.kind in "fiuc"


def _parts(x: Array) -> dict[str, Array]:
    """The real arrays that make up x, by what they add to its name."""
    return {".real": real(x), ".imag": imag(x)} if is_complex(x) else {"": x}


def _on_numbers(
    function: Callable[..., Any], args: Sequence[Any], numbers: Sequence[int]
) -> tuple[FlatFunction, list[np.ndarray], list[str]]:
    """`function` as a flat one of the numeric leaves of `args`; those leaves; their names."""
    leaves, structure = flatten(tuple(args))
    counts = [len(flatten(arg)[0]) for arg in args]
    names = [
        f"argument {number}" if count == 1 else f"argument {number}, leaf {k}"
        for number, count in zip(numbers, counts, strict=True)
        for k in range(count)
    ]
    plain = {k: as_float(known(unlabelled(x))) for k, x in enumerate(leaves) if _holds_numbers(x)}

    def flat(*values: Any) -> list[Any]:
        parts = iter(values)
        given = {
            k: from_parts(next(parts), next(parts)) if is_complex(x) else next(parts)
            for k, x in plain.items()
        }
        given = {k: labelled(x, pandas_labels(leaves[k])) for k, x in given.items()}
        result = function(*unflatten(structure, map(given.get, range(len(leaves)), leaves)))
        results = [as_float(unlabelled(leaf)) for leaf in flatten(result)[0]]
        return [part for each in results for part in _parts(each).values()]

    named = {
        names[k] + suffix: part for k, x in plain.items() for suffix, part in _parts(x).items()
    }
    return flat, [np.array(x, np.float64) for x in named.values()], list(named)


def check_grad(f: Callable[..., Any], *args: Any, order: int = 2, argnums: Any = None) -> Checked:
    """Compare f's derivatives at `args` with differences, in both modes and up to `order`.

    Raises AssertionError if a slope differs by more than the differences' own error. At a
    kink, or where rounding hides the slope, the check is inconclusive and does not fail.
    The arguments at `argnums` (by default all) are varied, in float64. A complex argument or
    result counts as two: its real and imaginary parts.

    >>> check_grad(np.sin, 22616.0)
    Checked(confirmed=4, inconclusive=0)
    >>> check_grad(lambda x: x * ag.stop_gradient(x), 3.0)  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    AssertionError: The derivative of order 1 in reverse mode is wrong...
    """
    if order < 1:
        raise ValueError(f"order must be at least 1, not {order}.")
    numbers = np.atleast_1d(range(len(args)) if argnums is None else argnums).tolist()
    function, point, names = _on_numbers(*argnums_partial(f, numbers, args, {}), numbers)
    if not point:
        raise TypeError("check_grad needs at least one argument that holds numbers.")
    verdicts: list[bool] = []
    size = 0.0
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        for current in range(1, order + 1):
            comparison = Comparison(function, point)
            if not comparison.inputs or not comparison.outputs:
                break
            size = max(size, comparison.size)
            try:
                verdicts.extend(comparison.verdicts(size).tolist())
            except MismatchError as mismatch:
                raise AssertionError(_report(current, names, args, *mismatch.args)) from None
            function = _weighted_gradient(function)
    return Checked(sum(verdicts), len(verdicts) - sum(verdicts))


def _report(
    order: int,
    names: Sequence[str],
    args: Sequence[Any],
    mode: str,
    varied: Probe,
    output: Probe,
    claimed: float,
    slope: float,
    error: float,
) -> str:
    results = ["the result", *[f"result {k}" for k in range(1, output.leaf + 1)]]
    slopes_in = [f"the order {order - 1} derivative in {name}" for name in names]
    with np.printoptions(floatmode="unique"):
        return (
            f"The derivative of order {order} in {mode} mode is wrong.\n"
            f"  of:               {output.label(results if order == 1 else slopes_in)}\n"
            f"  with respect to:  {varied.label(names)}\n"
            f"  the rules give:   {claimed:.12g}\n"
            f"  differences give: {slope:.12g} ± {error:.1e}\n"
            f"  at:               {', '.join(map(repr, args))}"
        )
