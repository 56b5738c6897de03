"""The Laplace approximation of a network's posterior, and MacKay's (1992) evidence procedure."""

from mlp.evidence.posterior import Posterior, laplace
from mlp.evidence.procedure import maximize_evidence

__all__ = ["Posterior", "laplace", "maximize_evidence"]
