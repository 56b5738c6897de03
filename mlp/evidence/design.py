"""The training inputs, which determine a posterior's covariance and often take far less room."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from mlp.evidence.expansion import CURVATURES, affordable_sides, normalised, step_cost, typical
from mlp.evidence.policy import threads_for
from mlp.evidence.posterior import Posterior
from mlp.model.likelihoods import CATEGORICAL
from mlp.objective import Objective

SMALL_FLOATS = 2**15  # covariances of this size in all are saved as they are


@dataclass(frozen=True)
class Design:
    """Standardised inputs and their weights. No built-in likelihood's curvature needs targets."""

    structure: str
    X: np.ndarray
    sample_weight: np.ndarray | None

    @classmethod
    def if_smaller(cls, objective: Objective, posteriors: list[Posterior]) -> Design | None:
        """None if the covariances are the smaller, or the rows are not in memory."""
        structure = posteriors[0].covariance.structure
        side = affordable_sides(objective.net, objective.n_rows).get(structure, 0)
        if not side or type(objective.X) is not np.ndarray:
            return None
        floats = len(posteriors) * (side**2 + (objective.X.size if structure == "kernel" else 0))
        if floats <= max(SMALL_FLOATS, objective.X.size):
            return None
        return cls(structure, objective.X, objective.sample_weight)

    def completed(self, posterior: Posterior) -> Posterior:
        """The posterior with the covariance that these rows give it, computed as training did."""
        net, decay, precision = posterior.net, posterior.weight_decay, posterior.noise_precision
        t = np.zeros((len(self.X), 1 if net.likelihood == CATEGORICAL else net.n_outputs))
        objective = Objective(net, self.X, t, sample_weight=self.sample_weight)
        with threads_for(step_cost(net, len(self.X), self.structure)):
            error = normalised(objective, decay, precision)
            curvature = CURVATURES[self.structure](error, posterior.weights)
            return replace(
                posterior, covariance=curvature.invert(typical(precision), decay).covariance
            )
