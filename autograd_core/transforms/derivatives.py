"""Gradients, and products with the Jacobian and the Hessian."""

from collections.abc import Callable, Sequence
from typing import Any, Concatenate, TypeVar

from autograd_core.graph.errors import UnsupportedError
from autograd_core.graph.node import Node, walk
from autograd_core.graph.trace import FEWEST_IN_A_SEARCH
from autograd_core.graph.tree import flatten, leaves_like, tree_map, unflatten
from autograd_core.numpy_api.labelled import matching, pandas_labels
from autograd_core.numpy_api.operands import operand
from autograd_core.ops import elementwise
from autograd_core.ops.elementwise import cast
from autograd_core.transforms.capture import with_subgraphs
from autograd_core.transforms.recording import (
    Recording,
    argnums_partial,
    by_argnums,
    copy_out,
    require_holomorphic,
)
from autograd_core.transforms.searches import warn_of_search
from autograd_core.transforms.wrapping import transformation
from autograd_core.typing import Argnums, Array, Function, P, Tree

T = TypeVar("T", bound=Tree)


def _require_scalar(recording: Recording, holomorphic: bool) -> Node:
    if recording.output_structure is not None:
        kind = recording.output_structure.kind
        returned = "None" if kind is type(None) else f"a {kind.__name__}"
        raise TypeError(
            f"A gradient needs a scalar output, but the function returned {returned}. "
            "To return more than the scalar, use has_aux=True."
        )
    (output,) = recording.outputs
    if output.shape:
        raise TypeError(
            f"A gradient needs a scalar output, but the function returned shape {output.shape}. "
            "Sum it, or use ag.jacobian or ag.elementwise_grad."
        )
    if holomorphic:
        require_holomorphic(recording)
    elif output.dtype.kind == "c":
        raise TypeError(
            "A gradient needs a real output, but the function returned a complex one. Take its "
            "real part or its absolute value, or pass holomorphic=True for df/dz."
        )
    return output


@transformation
def value_and_grad(
    fun: Callable[P, object], argnums: Argnums = 0, has_aux: bool = False, holomorphic: bool = False
) -> Callable[P, tuple[Any, Any]]:
    """The function (f(x), df/dx), or ((f(x), aux), df/dx) with `has_aux`. See `grad`.

    >>> value_and_grad(lambda x: x**3)(2.0)
    (np.float64(8.0), np.float64(12.0))
    """

    def wrapper(*args: P.args, **kwargs: P.kwargs) -> tuple[Any, Any]:
        recording = Recording(*argnums_partial(fun, argnums, args, kwargs), has_aux)
        output = _require_scalar(recording, holomorphic)
        pulled = recording.pull([output.dtype.type(1)])
        if len(recording.compared) >= FEWEST_IN_A_SEARCH:
            warn_of_search(recording)
        gradient = by_argnums(recording, argnums, recording.gradients(pulled))
        value = copy_out(output.value)
        return ((value, recording.aux) if has_aux else value), gradient

    return wrapper


@transformation
def grad(
    fun: Callable[P, object], argnums: Argnums = 0, has_aux: bool = False, holomorphic: bool = False
) -> Callable[P, Any]:
    """The function df/dx of a scalar function f, where x is the argument at `argnums`.

    x may be a number, an array, or lists, tuples, dicts and dataclasses of them; the gradient
    has the same form. With `has_aux`, f returns (scalar, aux) and this gives (df/dx, aux).

    For a complex z = x + iy the gradient is df/dx - i df/dy, as in JAX, so descend along its
    conjugate. f must be real, unless you vouch that it is `holomorphic`: this is then df/dz.

    >>> grad(grad(lambda x: x**3))(2.0)
    np.float64(12.0)
    """
    both = value_and_grad(fun, argnums, has_aux, holomorphic)

    def wrapper(*args: P.args, **kwargs: P.kwargs) -> Any:
        value, gradient = both(*args, **kwargs)
        return (gradient, value[1]) if has_aux else gradient

    return wrapper


def _matching(nodes: Sequence[Node], like: Tree, tree: Tree, what: str) -> list[Array]:
    """The leaves of `tree`, checked against `like` and its `nodes`, and given their dtypes."""
    models, structure = flatten(like)
    leaves = []
    for node, model, given in zip(nodes, models, leaves_like(structure, tree, what), strict=True):
        leaf = operand(given)
        if leaf.shape != node.shape:
            raise ValueError(f"{what} has shape {leaf.shape}, but should have {node.shape}.")
        for labels in zip(pandas_labels(model), pandas_labels(given), strict=False):
            matching(*labels)
        leaves.append(cast(leaf, node.dtype))
    return leaves


def vjp(fun: Function, *primals: Tree, has_aux: bool = False) -> tuple[Any, ...]:
    """(f(x), pullback), where pullback(v) gives v . df/dx for each of the primals.

    >>> y, pullback = vjp(np.square, np.array([1.0, 2.0]))
    >>> pullback(np.array([1.0, 10.0]))
    (array([ 2., 40.]),)
    """
    recording = Recording(fun, primals, has_aux)
    like = recording.value()  # the caller may change its own

    def pullback(cotangent: Tree) -> tuple[Any, ...]:
        seeds = _matching(recording.outputs, like, cotangent, "The cotangent")
        return unflatten(recording.input_structure, recording.gradients(recording.pull(seeds)))

    return recording.value(), pullback, *([recording.aux] if has_aux else [])


def jvp(
    fun: Function, primals: Sequence[Tree], tangents: Sequence[Tree], has_aux: bool = False
) -> tuple[Any, ...]:
    """(f(x), df/dx . v), for a tuple of arguments x and a like tuple of directions v.

    >>> jvp(np.sin, (0.0,), (2.0,))
    (np.float64(0.0), np.float64(2.0))
    """
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        raise TypeError("jvp takes its primals and tangents as tuples: jvp(f, (x,), (v,)).")
    recording = Recording(fun, primals, has_aux)
    seeds = _matching(recording.inputs, tuple(primals), tangents, "The tangent")
    tangent = recording.like_result(recording.transposed().pull(seeds))
    return recording.value(), tangent, *([recording.aux] if has_aux else [])


@transformation
def hvp(fun: Callable[Concatenate[T, P], object]) -> Callable[Concatenate[T, T, P], T]:
    """The function (x, v, *rest) -> H v, where H is the Hessian of f(x, *rest) in x.

    >>> hvp(lambda x: np.sum(x**3))(np.array([1.0, 2.0]), np.array([1.0, 0.0]))
    array([6., 0.])
    """
    gradient = grad(fun)

    def wrapper(x: T, v: T, *rest: P.args, **kwargs: P.kwargs) -> T:
        recording = Recording(lambda x: gradient(x, *rest, **kwargs), [x])
        seeds = _matching(recording.outputs, x, v, "The vector")
        # v . H is cheaper than H v, and equal to it unless a gradient was stopped or replaced.
        names = {x.primitive.name for x in with_subgraphs(walk(recording.outputs, constants=False))}
        try:
            is_asymmetric = "stop_gradient" in names or "custom_vjp" in names
            linear = recording.transposed() if is_asymmetric else recording
        except UnsupportedError:  # a rule that iterates to a tolerance has reverse mode only
            if "stop_gradient" in names:
                raise
            linear = recording
        return by_argnums(recording, 0, recording.gradients(linear.pull(seeds)))

    return wrapper


def stop_gradient(x: T) -> T:
    """`x`, as a constant to every derivative.

    >>> grad(lambda x: x * stop_gradient(x))(3.0)
    np.float64(3.0)
    """
    return tree_map(lambda leaf: elementwise.stop_gradient(operand(leaf)), x)
