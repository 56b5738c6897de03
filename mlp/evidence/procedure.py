"""Levenberg-Marquardt steps, alternating with MacKay's re-estimation of weight decay and noise."""

import itertools
from collections.abc import Iterator
from functools import partial

import numpy as np

import autograd_core as ag
from mlp.data.types import ArrayLike
from mlp.evidence.expansion import Expansion, normalised, resolve_structure
from mlp.evidence.posterior import Posterior, coefficients_of, starting_weights
from mlp.model.likelihoods import GAUSSIAN
from mlp.model.network import Network
from mlp.objective import Objective
from mlp.optimizers.marquardt import Marquardt
from mlp.optimizers.progress import progress_bar

STEPS_PER_ESTIMATE = 2
# One re-estimate changes a precision by at most this factor, since it holds only near a minimum.
LARGEST_CHANGE = 10.0
# Where an input is useless, or the data have no noise, a precision would grow for ever.
LARGEST_DECAY_GROWTH, LARGEST_PRECISION_GROWTH = 1e8, 1e9


def weight_groups(net: Network, groups: str | ArrayLike) -> np.ndarray:
    """A number from 0 for each weight; weights with the same number share a prior precision.

    >>> weight_groups(Network([2, 2, 1]), "layers"), weight_groups(Network([2, 2, 1]), "inputs")
    (array([0, 0, 0, 0, 1, 1, 2, 2, 3]), array([0, 0, 1, 1, 2, 2, 3, 3, 4]))
    """
    if not isinstance(groups, str):
        if np.shape(groups) != (net.n_weights,):
            raise ValueError(
                f"groups must hold a label for each of the {net.n_weights} weights; "
                f"got shape {np.shape(groups)}"
            )
        return np.unique(groups, return_inverse=True)[1]
    if groups not in ("all", "layers", "inputs"):
        raise ValueError(f"groups must be 'all', 'layers', 'inputs' or an array; got {groups!r}")
    if groups == "all":
        return np.zeros(net.n_weights, dtype=int)
    labels, first = [], 0
    for layer, position in enumerate(net.positions):
        source = np.arange(len(position))
        if layer > 0 or groups == "layers":
            # The layer before, any skip connections, and the biases.
            source = (source >= net.sizes[layer]).astype(int) + (source == source[-1])
        labels.append(np.broadcast_to(first + source[:, None], position.shape)[position >= 0])
        first += len(position) + 2
    return weight_groups(net, np.concatenate(labels))


def reestimate_decay(
    posterior: Posterior, groups: np.ndarray, threshold: np.ndarray | float = 1.0
) -> np.ndarray:
    """α_g = threshold γ_g / |w_g|² for each group g.

    A group settles at a finite α only if its squared signal-to-noise ratio exceeds the threshold.
    """
    size = np.bincount(groups, posterior.weights**2)[groups]
    determined = np.bincount(groups, posterior.determined)[groups]
    return _towards(posterior.weight_decay, threshold * determined, size)


def reestimate_precision(posterior: Posterior, expansion: Expansion) -> np.ndarray:
    """β_k = (N - γ_k) / Σ_n (y_nk - t_nk)² for each output k."""
    if posterior.net.likelihood != GAUSSIAN:
        return posterior.noise_precision
    freedom = expansion.total_weight - posterior.determined_by_output
    return _towards(posterior.noise_precision, np.maximum(freedom, 0), 2 * expansion.errors)


def _towards(precision: np.ndarray, count: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """count / squares, within a factor of the old precision, which stays where both vanish."""
    change = (count + 1e-12) / (precision * squares + 1e-12)
    return precision * np.clip(change, 1 / LARGEST_CHANGE, LARGEST_CHANGE)


def ascend(
    objective: Objective,
    w: np.ndarray,
    groups: np.ndarray,
    structure: str,
    warm_up: int,
    threshold: np.ndarray | float = 1.0,
    held: np.ndarray | bool = False,
) -> Iterator[Posterior]:
    """The posterior after `warm_up` steps from w, and after every two more, without end.

    Weight decay and noise start from the objective's, and are re-estimated from each posterior.
    The decay of weights that are `held` stays as it is.
    """
    decay, precision = coefficients_of(objective)
    most_decay, most_precision = LARGEST_DECAY_GROWTH * decay, LARGEST_PRECISION_GROWTH * precision
    marquardt = Marquardt(damping=1.0)
    error = normalised(objective, decay, precision)
    for step in itertools.count(-warm_up):
        expansion = Expansion.of(error, w, structure)
        if step >= 0 and step % STEPS_PER_ESTIMATE == 0:
            posterior = Posterior.of(expansion, decay, precision)
            yield posterior
            wanted = np.minimum(reestimate_decay(posterior, groups, threshold), most_decay)
            decay = np.where(held, decay, wanted)
            precision = np.minimum(reestimate_precision(posterior, expansion), most_precision)
            error = normalised(objective, decay, precision)
        value, gradient = error.value_and_grad(w)
        solve = expansion.curvature.solver(error, w, gradient)
        w, _ = marquardt.step(partial(_value, error), w, value, gradient, solve) or (w, value)


def _value(error: Objective, w: np.ndarray) -> float:
    # Beside a step's other work the gradient is free, and compiling the value alone is not.
    return error.value_and_grad(w)[0]


def maximize_evidence(
    objective: Objective,
    w0: ArrayLike,
    groups: str | ArrayLike = "layers",
    max_iter: int = 200,
    tol: float = 1e-6,
    structure: str = "auto",
) -> Posterior:
    """Train from w0 while choosing weight decay and noise; the posterior of greatest evidence.

    `groups` says which weights share a decay: "all"; "layers" (each layer's weights, and its
    biases); "inputs" (as "layers", but each input has its own); or a label for each weight.
    The search starts from the objective's weight decay and noise precision if it has a decay.
    It ends after `max_iter` steps, or once the log evidence moves by less than `tol` in ten.

    >>> rng = np.random.default_rng(0)
    >>> x = rng.uniform(-2, 2, 200)
    >>> net = Network([1, 8, 1])
    >>> E = Objective(net, x, np.sin(2 * x) + rng.normal(0, 0.1, 200))
    >>> posterior = maximize_evidence(E, net.init(seed=0))
    >>> np.round(posterior.noise_precision**-0.5, 1)
    array([0.1])
    """
    if max_iter < 1:
        raise ValueError(f"max_iter must be at least 1; got {max_iter}")
    w = starting_weights(objective, w0)
    groups = weight_groups(objective.net, groups)
    if not np.all(objective.weight_decay):
        objective = _with_weak_prior(objective, w)
    log_decay = np.bincount(groups, np.log(coefficients_of(objective)[0])) / np.bincount(groups)
    objective = objective.replace(weight_decay=np.exp(log_decay)[groups])
    structure = resolve_structure(objective, structure, groups)
    warm_up = min(10, max_iter)
    posteriors = ascend(objective, w, groups, structure, warm_up)
    with ag.one_blas_thread(only_scipy=True), progress_bar(max_iter, "evidence") as bar:
        best = next(posteriors)
        history = [best.log_evidence]
        for posterior in itertools.islice(posteriors, (max_iter - warm_up) // STEPS_PER_ESTIMATE):
            best = max(best, posterior, key=lambda each: each.log_evidence)
            history.append(posterior.log_evidence)
            bar.update(STEPS_PER_ESTIMATE)
            if len(history) > 5 and np.ptp(history[-6:]) < tol:
                break
    return best


def _with_weak_prior(objective: Objective, w: np.ndarray) -> Objective:
    """A start that lets the network fit before the evidence can dismiss everything as noise."""
    if objective.net.likelihood != GAUSSIAN:
        return objective.replace(weight_decay=0.1)
    variance = 2 * objective.output_errors(np.zeros_like(w)) / objective.total_weight
    variance[variance == 0] = 1.0
    decay, last = np.full(len(w), 0.1), objective.net.positions[-1]
    decay[last[last >= 0]] /= variance.max()
    return objective.replace(weight_decay=decay, noise_precision=10 / variance)
