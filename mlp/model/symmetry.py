"""Weight-space symmetries: reordering hidden units, and flipping their signs.

A layer is held as one matrix, W with b as its last row. A hidden unit is a column of its own
layer's matrix and a row of the next one's.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import TypeAlias

import numpy as np

from mlp.data.validation import require_finite
from mlp.model.activations import Activation

# For each layer, W with b as its last row; or, in that shape, their indices into the weight vector.
Layers: TypeAlias = Sequence[np.ndarray]


def symmetries(activation: Activation, positions: Layers, w: np.ndarray) -> Iterator[np.ndarray]:
    """Every weight vector equivalent to w, lazily."""
    matrices = _matrices(positions, w)
    widths = [position.shape[1] for position in positions[:-1]]
    reflections = [_reflection(activation, width) for width in widths]

    def vary(matrices: list[np.ndarray], layer: int) -> Iterator[np.ndarray]:
        if layer == len(reflections):
            yield _vector(positions, matrices)
            return
        width, reflection = widths[layer], reflections[layer]
        choices = [False] if reflection is None else [False, True]
        for order in _orders(_interchangeable(positions, layer), np.arange(width)):
            reordered = _reorder(matrices, layer, order)
            for flips in itertools.product(choices, repeat=width):
                yield from vary(_flip(reordered, layer, np.array(flips), reflection), layer + 1)

    return vary(matrices, 0)


def canonical(activation: Activation, positions: Layers, w: np.ndarray) -> np.ndarray:
    """From the first layer on, give each unit a positive signature and sort the units by it."""
    matrices = _matrices(positions, w)
    for layer, width in enumerate(position.shape[1] for position in positions[:-1]):
        reflection = _reflection(activation, width)
        if reflection is not None:
            incoming, outgoing = _signatures(matrices, layer)
            flips = np.where(incoming == 0, outgoing, incoming) < 0
            matrices = _flip(matrices, layer, flips, reflection)
        incoming, outgoing = _signatures(matrices, layer)
        # Unlike the outgoing signature, this does not depend on the form of the next layer.
        strength = np.max(np.abs(matrices[layer + 1][:width]), axis=1)
        order = np.arange(width)
        for units in _interchangeable(positions, layer):
            order[units] = units[np.lexsort([outgoing[units], strength[units], incoming[units]])]
        matrices = _reorder(matrices, layer, order)
    return _vector(positions, matrices)


def _signatures(matrices: Layers, layer: int) -> list[np.ndarray]:
    """Each unit's incoming and outgoing weights, projected on a fixed, irrational direction.

    Any single weight would do in exact arithmetic, but may be zero or tied up to rounding, and
    two fits of the same minimum would then get different forms.
    """
    incoming = matrices[layer]
    outgoing = matrices[layer + 1][: incoming.shape[1]].T
    return [
        np.sum(weights * np.exp(np.sin(np.arange(len(weights))))[:, None], axis=0)
        for weights in (incoming, outgoing)
    ]


def _reorder(matrices: Layers, layer: int, order: np.ndarray) -> list[np.ndarray]:
    incoming, outgoing = matrices[layer][:, order], matrices[layer + 1].copy()
    outgoing[: len(order)] = outgoing[order]
    return [*matrices[:layer], incoming, outgoing, *matrices[layer + 2 :]]


def _flip(
    matrices: Layers, layer: int, flips: np.ndarray, reflection: float | None
) -> list[np.ndarray]:
    """As h(a) = c - h(-a), negate a unit's weights in and out, and move c into the next biases."""
    units = np.flatnonzero(flips)
    incoming, outgoing = matrices[layer].copy(), matrices[layer + 1].copy()
    if reflection:
        outgoing[-1] += reflection * np.sum(outgoing[units], axis=0)
    incoming[:, units] *= -1
    outgoing[units] *= -1
    return [*matrices[:layer], incoming, outgoing, *matrices[layer + 2 :]]


def _interchangeable(positions: Layers, layer: int) -> list[np.ndarray]:
    """The groups of a layer's units that the masks give the same connections."""
    width = positions[layer].shape[1]
    connections = np.hstack([positions[layer].T, positions[layer + 1][:width]]) >= 0
    patterns, group = np.unique(connections, axis=0, return_inverse=True)
    return [np.flatnonzero(group == number) for number in range(len(patterns))]


def _orders(groups: Sequence[np.ndarray], order: np.ndarray) -> Iterator[np.ndarray]:
    """Every way to permute each group. `itertools.product` would first store them all."""
    groups = [units for units in groups if len(units) > 1]
    if not groups:
        yield order
        return
    for units in itertools.permutations(groups[0]):
        permuted = order.copy()
        permuted[groups[0]] = units
        yield from _orders(groups[1:], permuted)


def _reflection(activation: Activation, width: int) -> float | None:
    """The c for which h(-a) = c - h(a), or None. A user's function is tried on many scales."""
    if activation.elementwise:
        return activation.reflection
    a = np.random.default_rng(0).normal(size=(200, width)) * np.logspace(-3, 3, 200)[:, None]

    def h(a: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return activation.function(a.copy())

    def agree(first: np.ndarray, second: np.ndarray) -> bool:
        return np.allclose(first, second, rtol=1e-11, atol=1e-13, equal_nan=True)

    # A rotation and a swap generate every permutation.
    units = np.arange(width)
    for order in (np.roll(units, 1), np.concatenate([units[1::-1], units[2:]])):
        if not agree(h(a[:, order]), h(a)[:, order]):
            raise ValueError("the activation treats its units unequally, so they cannot be swapped")
    constant, first = 2 * float(h(np.zeros((1, width)))[0, 0]), units == 0
    reflects = agree(h(np.where(first, -a, a)), np.where(first, constant - h(a), h(a)))
    return constant if reflects else None


def _matrices(positions: Layers, w: np.ndarray) -> list[np.ndarray]:
    require_finite(w, "w")
    return [np.where(position >= 0, w[position], 0.0) for position in positions]


def _vector(positions: Layers, matrices: Layers) -> np.ndarray:
    return np.concatenate([matrix[at >= 0] for matrix, at in zip(matrices, positions, strict=True)])
