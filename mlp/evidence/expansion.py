"""The data's error to second order about one point, held in whichever way costs least."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mlp.evidence.dense import DenseCurvature
from mlp.evidence.kernel import KernelCurvature
from mlp.evidence.kronecker import CG_STEPS, KroneckerCurvature
from mlp.evidence.structure import Curvature, by_layer
from mlp.model.network import Network
from mlp.objective import Objective

CURVATURES: dict[str, Callable[[Objective, np.ndarray], Curvature]] = {
    "dense": DenseCurvature,
    "kernel": KernelCurvature,
    "kronecker": KroneckerCurvature,
}
# The side of the largest matrix that is factorised at every step.
LARGEST_EXACT = 2000


def step_cost(net: Network, n_rows: int, structure: str) -> float:
    """Roughly how many floating-point operations one second-order step takes."""
    overhead = 3e7
    if structure == "dense":
        return overhead + (n_rows + net.n_weights) * float(net.n_weights) ** 2
    if structure == "kernel":
        side = float(n_rows * net.n_outputs)
        return overhead + side**2 * (1.5 * side + 200 + 4 * sum(net.sizes))
    per_row = 12 * CG_STEPS * net.n_weights + net.n_outputs * sum(n**2 for n in net.sizes[1:])
    return overhead + n_rows * per_row + sum(n_rows * n**2 + 15.0 * n**3 for n in net.sizes)


def affordable_sides(net: Network, n_rows: int) -> dict[str, int]:
    """The exact structures whose matrices are small enough, with the sides of those."""
    sides = {"dense": net.n_weights, "kernel": n_rows * net.n_outputs}
    # A wide layer's Kronecker factor may itself be larger than the kernel.
    return {name: side for name, side in sides.items() if side <= max(LARGEST_EXACT, *net.sizes)}


def cheapest_structure(net: Network, n_rows: int) -> str:
    """The cheaper exact structure, or the Kronecker approximation where neither is affordable."""
    exact = affordable_sides(net, n_rows)
    return min(exact, key=lambda name: step_cost(net, n_rows, name), default="kronecker")


def resolve_structure(objective: Objective, structure: str, labels: np.ndarray) -> str:
    """The structure to use when weights with equal `labels` have the same decay."""
    if structure not in ("auto", *CURVATURES):
        raise ValueError(
            f"structure must be 'auto' or one of {list(CURVATURES)}; got {structure!r}"
        )
    net = objective.net
    has_factors = net.masks is None and all(
        np.all(layer == layer[:, :1]) for layer in by_layer(net, labels)
    )
    if structure not in ("auto", "dense") and not has_factors:
        raise ValueError(
            f"the {structure} structure needs a network without masks, and the same weight decay "
            "on all the weights that leave a unit; use structure='dense'"
        )
    if structure == "kernel" and objective.is_lazy:
        raise ValueError("the kernel structure needs the rows in memory; compute() them first")
    if structure != "auto":
        return structure
    # Rows on a cluster stay there, which rules out the kernel as very many rows would.
    n_rows = 10**9 if objective.is_lazy else objective.n_rows
    return cheapest_structure(net, n_rows) if has_factors else "dense"


def typical(precision: np.ndarray) -> float:
    """The geometric mean of the outputs' noise precisions."""
    return float(np.exp(np.mean(np.log(precision))))


@dataclass(frozen=True)
class Expansion:
    """All that the evidence needs to know of the data.

    The curvature is for noise precisions whose geometric mean is 1, so that it outlives a change
    in the overall noise level.
    """

    net: Network
    weights: np.ndarray
    curvature: Curvature
    errors: np.ndarray  # for each output, without noise precision
    total_weight: float

    @classmethod
    def of(cls, objective: Objective, w: np.ndarray, structure: str) -> Expansion:
        curvature = CURVATURES[structure](objective, w)
        return cls(objective.net, w, curvature, objective.output_errors(w), objective.total_weight)


def normalised(objective: Objective, decay: np.ndarray, precision: np.ndarray) -> Objective:
    """The negative log posterior, divided by the typical noise precision."""
    scale = typical(precision)
    relative = precision / scale if np.ptp(precision) else 1.0
    return objective.replace(weight_decay=decay / scale, noise_precision=relative)
