"""cond and while_loop: Python's `if` and `while`, in forms that one graph can hold."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from autograd_core.graph.node import Params
from autograd_core.graph.primitive import Primitive
from autograd_core.graph.tensor import Tensor
from autograd_core.graph.trace import bare
from autograd_core.graph.tree import Structure, flatten, leaves_like, tree_map, unflatten
from autograd_core.numpy_api.labelled import common_labels, labelled, pandas_labels, unlabelled
from autograd_core.numpy_api.operands import operand
from autograd_core.ops.elementwise import cast, where
from autograd_core.ops.layout import reshape_to
from autograd_core.transforms.bodies import capture_step, copied, kind, own, purely, require_alike
from autograd_core.transforms.branch import run_branch
from autograd_core.transforms.capture import (
    CAPTURING,
    COMPILING,
    Graph,
    Kind,
    capture,
    classes_in,
    kinds_of,
    may_fail,
)
from autograd_core.transforms.faults import capture_checked, if_reached, keep_errors, require
from autograd_core.transforms.python_numbers import as_python, python_type
from autograd_core.transforms.recording import copy_out
from autograd_core.transforms.recurrence import run_recurrence
from autograd_core.typing import Array, ArrayLike, Function, R, Tree

Carry = TypeVar("Carry")


def _truth(value: ArrayLike, what: str) -> Array:
    """`value` as one boolean, as Python's `if` takes it."""
    array = operand(value)
    if array.size != 1:
        raise ValueError(
            f"{what} must be one truth value, but has shape {array.shape}. Use np.any or np.all, "
            "or np.where or ag.vmap to choose for each element."
        )
    return cast(reshape_to(array, ()), bool)


def cond(
    pred: ArrayLike, true_fun: Callable[..., R], false_fun: Callable[..., R], *operands: object
) -> R:
    """`true_fun(*operands) if pred else false_fun(*operands)`, also where `pred` is not yet known.

    Under `jit` and `vmap` both branches are captured, and must give arrays or numbers of the same
    form and shapes. The branch not taken raises nothing, and contributes exactly zero to every
    derivative. The operands are copies.

    >>> ag.vmap(ag.grad(lambda x: cond(x > 0, np.sqrt, np.square, x)))(np.array([4.0, -1.0]))
    array([ 0.25, -2.  ])
    """
    if not (callable(true_fun) and callable(false_fun)):
        raise TypeError("cond takes a predicate, two functions, and then their operands.")
    predicate = _truth(pred, "cond's predicate")
    if isinstance(bare(predicate), Tensor):
        return _captured_branch(predicate, [true_fun, false_fun], operands)
    taken = true_fun if predicate else false_fun
    result = taken(*tree_map(copied, operands))
    return tree_map(lambda leaf: labelled(own(leaf), pandas_labels(leaf)), result)


def _does_work(primitive: Primitive, params: Params) -> bool:
    """Views and writes do not. They may be recorded late, for a Tensor that outlives a branch."""
    return not primitive.moves and primitive is not where


def _outline(form: Structure | None) -> object:
    """What is equal for containers with the same keys, in any order, and like contents."""
    if form is None:
        return None
    keys = form.keys or range(len(form.children))
    return dict(zip(keys, map(_outline, form.children), strict=True))


def _common_dtype(first: Kind, second: Kind) -> np.dtype:
    if first[0] != second[0]:
        raise ValueError(f"cond's branches give different shapes: {first[0]} and {second[0]}.")
    return np.result_type(*[x() if isinstance(x, type) else x for _, x in (first, second)])


def _captured_branch(predicate: Array, functions: Sequence[Function], operands: object) -> Any:
    leaves, structure = flatten(operands)
    forms: list[Structure | None] = []
    sides: list[list[Array]] = []

    def captured(function: Function) -> tuple[Graph, bool]:
        def flat() -> list[Array]:
            result = function(*unflatten(structure, map(copied, leaves)))
            forms.append(flatten(result)[1])
            if _outline(forms[0]) != _outline(forms[-1]):
                raise ValueError("cond's branches give results of different forms.")
            return leaves_like(forms[0], result, "The result of cond's second branch")

        def pure() -> list[Array]:
            others = [leaf for leaf in leaves if not isinstance(leaf, Tensor | np.ndarray)]
            roots = [function, *others, *classes_in(structure)]
            sides.append(purely(flat, (), roots, "A branch of cond"))
            return list(map(unlabelled, sides[-1]))

        return capture_checked(pure, [], claims=_does_work)

    graphs, checks = zip(*map(captured, functions), strict=True)
    dtypes = [
        *map(_common_dtype, *[map(kind, side) for side in sides]),
        *[np.dtype(bool)] * any(checks),
    ]
    pairs = zip(graphs, checks, strict=True)
    alike = [graph.converted(dtypes, [] if has else [np.True_]) for graph, has in pairs]
    results = list(run_branch(predicate, alike, []))
    for graph in alike:
        keep_errors(graph, results)
    if any(checks):
        require(results.pop(), "cond")
    labels = map(common_labels, zip(*sides, strict=True))
    finals = [
        as_python(x) if all(map(python_type, pair)) else copy_out(x)
        for x, *pair in zip(results, *sides, strict=True)
    ]
    return unflatten(forms[0], map(labelled, finals, labels))


def while_loop(
    cond_fun: Callable[[Any], ArrayLike], body_fun: Callable[[Any], Carry], init_val: Tree
) -> Carry:
    """The last carry of `while cond_fun(carry): carry = body_fun(carry)`.

    It is that Python loop, except under `jit` and `vmap`: there one graph stands for every step,
    and compiles to one native loop. The carry must keep its form and shapes. Derivatives, of any
    order and in both modes, are those of the steps that were taken.

    >>> def root(a):
    ...     return while_loop(lambda x: abs(x * x - a) > 1e-12, lambda x: (x + a / x) / 2, a)
    >>> ag.jit(ag.grad(root))(4.0).round(12)
    np.float64(0.25)
    """
    carry, structure = flatten(init_val)
    labels = list(map(pandas_labels, carry))

    def given(leaves: Sequence[Array]) -> list[Array]:
        return list(map(labelled, map(own, leaves), labels))

    def test(*leaves: Array) -> Array:
        return _truth(cond_fun(unflatten(structure, given(leaves))), "while_loop's condition")

    def advance(*leaves: Array) -> list[Array]:
        before = given(leaves)
        after = leaves_like(structure, body_fun(unflatten(structure, before)), "The new carry")
        require_alike(before, after, "while_loop")
        return list(map(unlabelled, after))

    if CAPTURING.get():
        roots = [cond_fun, body_fun, *classes_in(structure)]
        carry = _captured_loop(test, advance, carry, roots)
    else:
        while test(*carry):
            carry = advance(*carry)
    return unflatten(structure, given(carry))


def _captured_loop(
    test: Function, advance: Function, carry: list[Array], roots: Sequence[object]
) -> list[Array]:
    weak: list[type | None] = []

    def step(*leaves: Array) -> list[Array]:
        weak[:] = map(python_type, leaves)
        return [*(after := advance(*leaves)), test(*after)]

    title = "while_loop's body or condition"
    # What all steps share is computed once before them, where that can neither raise nor warn.
    claims = may_fail if COMPILING.get() else _does_work
    graph, is_checked, start = capture_step(step, carry, [], roots, title, claims)
    graph, fixed = graph.closed()
    count = len(carry)

    def body(_: Array, is_sound: Array, *leaves: Array) -> list[Array]:
        results = graph.typed(graph.run(leaves))
        if not is_checked:
            return [results[count], is_sound, *results[:count]]
        # Python would have raised, so the loop must not go on.
        return [results[count] & results[-1], results[-1], *results[:count]]

    args = [if_reached(test(*carry)), operand(True), *start, *fixed]
    _, is_sound, *final = run_recurrence(capture(body, kinds_of(args)), args, (0,) * (count + 2))
    keep_errors(graph, final)
    if is_checked:
        require(is_sound, "while_loop")
    return [as_python(x) if is_weak else x for x, is_weak in zip(final, weak, strict=True)]
