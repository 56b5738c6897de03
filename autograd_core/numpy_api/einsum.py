"""np.einsum, as diagonals, sums and contractions of two operands at a time."""

import itertools
import math
from collections import Counter
from collections.abc import Sequence
from types import EllipsisType
from typing import Any, NamedTuple

import numpy as np

from autograd_core.graph.dispatch import implements
from autograd_core.graph.handles.view import view
from autograd_core.numpy_api.operands import fresh, promoted
from autograd_core.ops.contraction import Term, contract
from autograd_core.ops.elementwise import cast
from autograd_core.ops.layout import permute, reduce_sum, reshape_to
from autograd_core.typing import Array, ArrayLike, DType

Subscripts = Sequence[int | EllipsisType]


class Factor(NamedTuple):
    array: Array
    labels: Term


def _letters(subscripts: str) -> Subscripts:
    head, dots, tail = subscripts.partition("...")
    if head + tail and not (head + tail).isalpha():
        raise ValueError(f"einsum: {subscripts!r} may hold only letters and one '...'")
    return [*map(ord, head), *([...] if dots else []), *map(ord, tail)]


def _parse(
    arguments: tuple[Any, ...],
) -> tuple[list[ArrayLike], list[Subscripts], Subscripts | None]:
    """The operands, their subscripts and the result's (or None), from either way of calling."""
    if not isinstance(arguments[0], str):
        pairs = len(arguments) // 2 * 2
        output = arguments[-1] if len(arguments) % 2 else None
        return list(arguments[:pairs:2]), list(arguments[1::2]), output
    inputs, arrow, output = arguments[0].replace(" ", "").partition("->")
    terms = [_letters(term) for term in inputs.split(",")]
    if len(terms) != len(arguments) - 1:
        raise ValueError(f"einsum: {len(terms)} subscripts for {len(arguments) - 1} operands")
    return list(arguments[1:]), terms, _letters(output) if arrow else None


def _spelled_out(term: Subscripts, ndim: int) -> Term:
    """One label for each axis. Those under an ellipsis count back from -1, as they broadcast."""
    spare = ndim - sum(label is not ... for label in term)
    labels = [each for label in term for each in (range(-spare, 0) if label is ... else [label])]
    if len(labels) != ndim:
        raise ValueError(f"einsum: {len(labels)} subscripts for an array with {ndim} axes")
    return tuple(labels)


def _result_labels(terms: list[Term], output: Subscripts | None) -> Term:
    counts = Counter(label for term in terms for label in term)
    broadcast = sum(label < 0 for label in counts)
    if output is None:
        return tuple(sorted(label for label, count in counts.items() if label < 0 or count == 1))
    labels = _spelled_out(output, broadcast + sum(label is not ... for label in output))
    if len(set(labels)) < len(labels) or not counts.keys() >= set(labels):
        raise ValueError("einsum: each subscript of the result must occur once, and in an input")
    return labels


def _label_sizes(factors: list[Factor]) -> dict[int, int]:
    sizes: dict[int, int] = {}
    for array, labels in factors:
        for label, size in zip(labels, array.shape, strict=True):
            if sizes.get(label, 1) == 1:
                sizes[label] = size
            elif size not in (1, sizes[label]):
                raise ValueError(f"einsum: one subscript has lengths {sizes[label]} and {size}")
    return sizes


def _plain(factor: Factor, sizes: dict[int, int]) -> Factor:
    """The factor without repeated labels, and without the axes along which it broadcasts."""
    array, labels = factor
    for label in dict.fromkeys(labels):
        while labels.count(label) > 1:
            first = labels.index(label)
            second = labels.index(label, first + 1)
            if array.shape[first] != array.shape[second]:
                raise ValueError(f"einsum: a diagonal of shape {array.shape} needs equal lengths")
            array = np.diagonal(array, 0, first, second)
            labels = (*labels[:first], *labels[first + 1 : second], *labels[second + 1 :], label)
    labels = tuple(k for k, size in zip(labels, array.shape, strict=True) if size == sizes[k])
    return Factor(reshape_to(array, tuple(sizes[label] for label in labels)), labels)


def _needed(factors: list[Factor], chosen: tuple[int, ...], output: Term) -> Term:
    """The labels of the chosen factors that the result or another factor still uses."""
    own = [label for k in chosen for label in factors[k].labels]
    rest = {label for k, other in enumerate(factors) if k not in chosen for label in other.labels}
    kept = [label for label in output if label in own]
    return tuple(dict.fromkeys([*kept, *[label for label in own if label in rest]]))


def _summed(factor: Factor, needed: Term) -> Factor:
    axes = tuple(axis for axis, label in enumerate(factor.labels) if label not in needed)
    labels = tuple(label for label in factor.labels if label in needed)
    return Factor(reduce_sum(factor.array, axes=axes), labels) if axes else factor


def _contracted(a: Factor, b: Factor, labels: Term) -> Factor:
    if len(labels) < len({*a.labels, *b.labels}):
        return Factor(contract(a.array, b.array, labels=(a.labels, b.labels, labels)), labels)

    def aligned(factor: Factor) -> Array:
        order = [factor.labels.index(label) for label in labels if label in factor.labels]
        sizes = dict(zip(factor.labels, factor.array.shape, strict=True))
        return reshape_to(permute(factor.array, order), tuple(sizes.get(k, 1) for k in labels))

    # Nothing is summed, and a plain product keeps track of single discarded elements.
    return Factor(aligned(a) * aligned(b), labels)


def _product(arrays: list[Array], terms: list[Term], output: Term) -> Array:
    factors = list(map(Factor, arrays, terms))
    sizes = _label_sizes(factors)
    factors = [_plain(factor, sizes) for factor in factors]
    factors = [_summed(each, _needed(factors, (k,), output)) for k, each in enumerate(factors)]

    def growth(pair: tuple[int, ...]) -> int:
        size = math.prod(sizes[label] for label in _needed(factors, pair, output))
        return size - sum(factors[k].array.size for k in pair)

    while len(factors) > 1:
        first, second = pair = min(itertools.combinations(range(len(factors)), 2), key=growth)
        labels = _needed(factors, pair, output)
        factors[first] = _contracted(factors[first], factors.pop(second), labels)
    ((array, labels),) = factors
    return fresh(permute(array, [labels.index(label) for label in output]))


@implements(np.einsum)
def einsum(*arguments: Any, optimize: object = False, dtype: DType | None = None) -> Array:
    """The order of contraction is always chosen greedily, whatever `optimize` says."""
    operands, subscripts, wanted = _parse(arguments)
    arrays = [x if dtype is None else cast(x, dtype) for x in promoted(*operands)]
    terms = [_spelled_out(term, x.ndim) for term, x in zip(subscripts, arrays, strict=True)]
    output = _result_labels(terms, wanted)
    if len(terms) > 1 or len(output) < len(set(terms[0])):
        return _product(arrays, terms, output)

    # Transposes and diagonals are writable views: np.einsum("ii->i", a)[:] = 1.
    def write(base: Array, contents: Array) -> Array:
        flat = base.flatten()
        flat[_product([np.arange(base.size).reshape(base.shape)], terms, output)] = contents
        return reshape_to(flat, base.shape)

    return view(arrays[0], lambda base, changed: _product([base], terms, output), write)
