"""elementwise_grad: the diagonal of a Jacobian that has nothing else."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from autograd_core.graph.node import Node, walk
from autograd_core.ops.elementwise import Elementwise, general, stop_gradient
from autograd_core.ops.layout import expand, reshape_to
from autograd_core.transforms.recheck import recheck
from autograd_core.transforms.recording import (
    Recording,
    argnums_partial,
    array_if_numbers,
    by_argnums,
    require_real,
)
from autograd_core.transforms.wrapping import transformation
from autograd_core.typing import Argnums, Array, P

# Scaling by these is exact, so an elementwise function's pullback follows it to the last bit.
_WEIGHTS = np.outer(2.0 ** np.arange(8), [1, -1]).ravel()


def _require_diagonal(slopes: Array, diagonal: Array) -> Array:
    if not np.all(diagonal):
        raise ValueError(
            "elementwise_grad needs an elementwise function, but here an element of the result "
            "depends on other elements of the argument. Use ag.jacobian, or ag.grad of a sum."
        )
    return np.broadcast_arrays(slopes, diagonal)[0][()]


# A primitive, so that the check also runs under jit and vmap. Its rule checks again, since a
# compiled derivative may never need the value.
require_diagonal: Elementwise = general(
    _require_diagonal,
    lambda g, out, slopes, diagonal: require_diagonal(g, diagonal),
    None,
    name="require_diagonal",
)


def _require_same_layout(recording: Recording) -> Node:
    if recording.output_structure is not None:
        raise TypeError("elementwise_grad needs a function that returns one array.")
    require_real(
        recording.outputs, "elementwise_grad needs a real result. Use ag.jvp for a complex one."
    )
    (output,) = recording.outputs
    for node in recording.inputs:
        if [n for n in node.shape if n != 1] != [n for n in output.shape if n != 1]:
            raise ValueError(
                f"elementwise_grad needs an elementwise function, but this one maps shape "
                f"{node.shape} to {output.shape}. Use ag.grad or ag.jacobian."
            )
    return output


def _plainly_elementwise(output: Node) -> bool:
    return output.size <= 1 or all(
        node.shape == output.shape and (node.primitive.elementwise or not node.inputs)
        for node in walk([output], constants=False)
        if recheck not in (node.primitive, node.inputs and node.inputs[0].primitive)
    )


def _weightings(output: Node) -> Iterator[np.ndarray]:
    """Weights for the elements, such that any two elements differ in one of the weightings."""
    numbers = np.arange(output.size).reshape(output.shape)
    while numbers.any():
        numbers, digits = np.divmod(numbers, len(_WEIGHTS))
        yield _WEIGHTS[digits].astype(output.dtype)


def _agrees(weighted: Array, slopes: Array) -> Array | np.generic:
    """Whether the two are equal up to rounding, wherever both are finite."""
    weighted, slopes = stop_gradient(weighted), stop_gradient(slopes)
    precision = np.finfo(slopes.dtype)
    largest = np.max(np.where(np.isfinite(slopes), np.abs(slopes), 0))
    gap = np.abs(weighted - slopes)
    return ~np.any(np.isfinite(gap) & (gap > 256 * precision.eps * largest + precision.tiny**0.5))


@transformation
def elementwise_grad(fun: Callable[P, object], argnums: Argnums = 0) -> Callable[P, Any]:
    """The function d[i] = df[i]/dx[i], for an f whose element i depends on x[i] alone.

    It raises ValueError for any other f, where the usual shortcut would give column sums.

    >>> elementwise_grad(lambda x: x**3)(np.array([1.0, 2.0]))
    array([ 3., 12.])
    """

    def wrapper(*args: P.args, **kwargs: P.kwargs) -> Any:
        function, chosen = argnums_partial(fun, argnums, args, kwargs)
        recording = Recording(function, [array_if_numbers(x) for x in chosen])
        output = _require_same_layout(recording)
        slopes = recording.pull([expand(output.dtype.type(1), output.shape)])
        # For a diagonal J, and only then, (u . J) / u is the same for all weights u.
        for weights in () if _plainly_elementwise(output) else _weightings(output):
            with np.errstate(all="ignore"):
                slopes = [
                    require_diagonal(slope, _agrees(g / reshape_to(weights, g.shape), slope))
                    for slope, g in zip(slopes, recording.pull([weights]), strict=True)
                ]
        return by_argnums(recording, argnums, recording.gradients(slopes))

    return wrapper
