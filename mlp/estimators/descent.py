"""Training with a fixed penalty, as scikit-learn's MLP does it: the same loss, options and stops.

The loss is (Σ_n s_n error_n + α |W|² / 2) / Σ_n s_n, over a batch or over all the rows.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split

from mlp.data.rows import Rows
from mlp.estimators.options import Options
from mlp.evidence.expansion import LARGEST_EXACT
from mlp.minibatches import Epoch
from mlp.model.network import Network
from mlp.objective import Objective
from mlp.optimizers.minimizer import minimize
from mlp.optimizers.progress import progress_bar
from mlp.optimizers.rules import Adam, Rule, Sgd, State

DEFAULT_ALPHA, DEFAULT_MAX_ITER, DEFAULT_BATCH = 1e-4, 200, 200
SMALLEST_RATE = 1e-6


@dataclass
class Progress:
    """How far training has come. `state` holds the weights as "x", and the rule's memory."""

    state: State
    loss_curve: list[float] = field(default_factory=list)
    validation_scores: list[float] = field(default_factory=list)
    n_iter: int = 0
    rows_seen: int = 0


def penalty_of(options: Options, net: Network) -> np.ndarray:
    """α for each weight and 0 for each bias."""
    alpha = DEFAULT_ALPHA if options.alpha == "auto" else float(options.alpha)
    return net.pack([(np.full(shape, alpha), np.zeros(shape[1])) for shape in net.shapes])


def first_weights(net: Network, rng: np.random.Generator) -> np.ndarray:
    """Glorot and Bengio's (2010) uniform weights, for which scikit-learn's rates are chosen."""
    factor = 2.0 if net.activation == "logistic" else 6.0
    bounds = [np.full((m + 1) * n, np.sqrt(factor / (m + n))) for m, n in net.shapes]
    return np.concatenate(bounds) * rng.uniform(-1, 1, net.n_weights)


def warn_unconverged(max_iter: int) -> None:
    message = f"Maximum iterations ({max_iter}) reached and the optimization hasn't converged yet."
    warnings.warn(message, ConvergenceWarning, stacklevel=2)


def train_on_all_rows(options: Options, objective: Objective, w: np.ndarray) -> Progress:
    """Levenberg-Marquardt or L-BFGS, until no slope of the loss exceeds `tol`."""
    method, total = options.solver, objective.total_weight
    if method == "auto":
        method = "lm" if objective.net.n_weights <= LARGEST_EXACT else "lbfgs"
    max_iter = min(options.max_iter or DEFAULT_MAX_ITER, options.max_fun)
    penalised = objective.replace(weight_decay=penalty_of(options, objective.net))
    result = minimize(penalised, w, method, max_iter=max_iter, tol=options.tol * total)
    if result.status == "max_iter":
        warn_unconverged(max_iter)
    curve = (result.history.value / total).tolist()
    return Progress({"x": result.x}, curve[1:] or curve, n_iter=result.nit)


class Minibatches:
    """Epochs of Adam or of descent with momentum."""

    def __init__(
        self, options: Options, objective: Objective, progress: Progress, rng: np.random.Generator
    ) -> None:
        self.options, self.objective, self.progress, self.rng = options, objective, progress, rng
        rule: Rule = Adam(options.beta_1, options.beta_2, options.epsilon)
        if options.solver == "sgd":
            rule = Sgd(options.momentum, bool(options.nesterovs_momentum))
        fresh = rule.start(progress.state["x"])
        if fresh.keys() != progress.state.keys():
            progress.state = fresh
        self.schedule = options.learning_rate if options.solver == "sgd" else "constant"
        self.rate = float(options.learning_rate_init)
        size = DEFAULT_BATCH if options.batch_size == "auto" else int(options.batch_size)
        self.decay = penalty_of(options, objective.net)
        self.sweep = Epoch(objective.net, rule, size, averages=True)
        self._use(objective.data)

    def _use(self, data: Rows) -> None:
        X, _, sample_weight = self.data = data
        self.n_rows = len(X) if sample_weight is None else int((sample_weight > 0).sum())

    def epoch(self) -> float:
        """One pass over the rows, and its mean loss."""
        progress, rate = self.progress, self.rate
        if self.schedule == "invscaling":
            rate /= (progress.rows_seen + 1) ** self.options.power_t
        seed = self.rng.integers(2**63)
        random = np.random.default_rng(seed) if self.options.shuffle else None
        state, total = self.sweep(
            progress.state, self.data, (self.decay, None), lambda n: np.full(n, rate), random
        )
        if not (np.isfinite(total) and np.isfinite(state["x"]).all()):
            raise ValueError("training diverged to non-finite weights; lower learning_rate_init")
        progress.state = state
        progress.loss_curve.append(total / self.n_rows)
        progress.n_iter += 1
        progress.rows_seen += self.n_rows
        if self.options.verbose:
            print(f"Iteration {progress.n_iter}, loss = {progress.loss_curve[-1]:.8f}")
        return progress.loss_curve[-1]

    def train(self, score: Callable[[np.ndarray, Rows], float], stratify: bool) -> None:
        """Epochs until the loss, or `score(w, rows)` on held-out rows, stops improving."""
        options, progress = self.options, self.progress
        held_out = self._hold_out(stratify) if options.early_stopping else None
        max_iter = options.max_iter or DEFAULT_MAX_ITER
        best, best_state, stalled = -np.inf, progress.state, 0
        with progress_bar(max_iter, options.solver) as bar:
            try:
                for _ in range(max_iter):
                    merit = -self.epoch()
                    bar.update()
                    if held_out:
                        merit = score(progress.state["x"], held_out)
                        progress.validation_scores.append(merit)
                    stalled = stalled + 1 if merit < best + options.tol else 0
                    if merit > best:
                        best, best_state = merit, progress.state
                    if stalled > options.n_iter_no_change:
                        if self.schedule != "adaptive" or self.rate <= SMALLEST_RATE:
                            break
                        self.rate, stalled = self.rate / 5, 0
                else:
                    warn_unconverged(max_iter)
            except KeyboardInterrupt:
                warnings.warn("Training interrupted by user.", stacklevel=2)
        if held_out:
            progress.state = best_state

    def _hold_out(self, stratify: bool) -> Rows:
        if self.objective.is_lazy:
            raise ValueError("early_stopping=True needs the rows in memory, not in Dask")
        t = self.objective.t
        kept, held = train_test_split(
            np.arange(self.objective.n_rows),
            test_size=self.options.validation_fraction,
            stratify=t if stratify and t.shape[1] == 1 else None,
            random_state=self.rng.integers(2**32),
        )
        if len(held) < 2:
            raise ValueError("The validation set is too small. Increase 'validation_fraction'.")
        self._use(self.objective.data.take(kept))
        return self.objective.data.take(held)
