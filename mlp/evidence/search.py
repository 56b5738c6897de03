"""The default search: a few starts, from nearly linear to wiggly, judged by their evidence."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mlp.data.rows import Rows
from mlp.evidence.expansion import cheapest_structure, step_cost
from mlp.evidence.policy import (
    CURVED,
    FLEXIBLE,
    LINEAR,
    POLICY,
    SMOOTH,
    STARTS,
    WARM,
    Start,
    threads_for,
)
from mlp.evidence.posterior import Posterior
from mlp.evidence.procedure import STEPS_PER_ESTIMATE, ascend, weight_groups
from mlp.model.likelihoods import BERNOULLI, CATEGORICAL, GAUSSIAN
from mlp.model.network import Network
from mlp.objective import Objective

Callback = Callable[["Trial"], None]  # called after every re-estimate


@dataclass(frozen=True)
class Settings:
    """What the estimator asks of a search."""

    rng: np.random.Generator
    n_starts: int | None
    max_iter: int
    callback: Callback
    input_groups: np.ndarray  # a label for each input; those of one label share a decay


@dataclass
class Trial:
    """One start's progress. `curve` is the log evidence for each row, at every re-estimate."""

    start: Start
    posterior: Posterior
    curve: list[float]
    steps: int
    evidence: float  # of `posterior`, for each row
    handicap: float = 0.0  # taken from the evidence when shares are given
    is_cut_short: bool = False  # by `max_iter`, while the evidence was still rising

    def __str__(self) -> str:
        return (
            f"{self.start.name} start: {self.steps} steps, log evidence {self.evidence:.3f} a row, "
            f"{self.posterior.effective_parameters:.1f} effective parameters"
        )


@dataclass(frozen=True)
class Members:
    """The trials that predict together, best first."""

    trials: list[Trial]
    shares: np.ndarray
    gain: float  # see `nonlinear_gain`

    @property
    def posteriors(self) -> list[Posterior]:
        return [trial.posterior for trial in self.trials]

    @property
    def weights(self) -> np.ndarray:
        return np.stack([posterior.weights for posterior in self.posteriors])


class Ascent:
    """A trial that can be taken further."""

    def __init__(
        self, objective: Objective, w: np.ndarray, start: Start, warm_up: int, settings: Settings
    ) -> None:
        net, self.rows, self.settings = objective.net, objective.total_weight, settings
        structure = cheapest_structure(net, objective.n_rows)
        self.cost = step_cost(net, objective.n_rows, structure)
        groups, thresholds = weight_groups(net, start.groups), np.ones(net.n_weights)
        self.threshold = 1.0
        if start.groups == "inputs":
            incoming, labels = net.positions[0][:-1], settings.input_groups
            self.threshold = thresholds[incoming] = input_threshold(len(set(labels)), self.rows)
            groups[incoming] = -1 - labels[:, None]
            groups = weight_groups(net, groups)
        # Where units are linear only the product of the layers matters. Re-estimating every decay
        # would shift its scale from layer to layer without end, and regularise too little.
        self.held = np.zeros(net.n_weights, dtype=bool)
        if start == LINEAR:
            for position in net.positions[1:]:
                self.held[position[:-1]] = True
        self.posteriors = ascend(objective, w, groups, structure, warm_up, thresholds, self.held)
        first = next(self.posteriors)
        evidence = self._evidence(first)
        self.trial = Trial(start, first, [evidence], warm_up, evidence)
        if start.groups == "inputs" and net.likelihood in (BERNOULLI, CATEGORICAL):
            # Few labels cannot choose many decays, and the evidence does not charge for them.
            decays = len(set(settings.input_groups))
            self.trial.handicap = min(decays / self.rows, POLICY.largest_handicap)
        settings.callback(self.trial)

    def advance(self, at_least: int, at_most: float) -> None:
        """Take `at_least` steps in all or settle, then go on while the evidence rises."""
        trial, max_iter = self.trial, self.settings.max_iter
        at_least, at_most = min(at_least, max_iter), min(at_most, max_iter)
        while (trial.steps + STEPS_PER_ESTIMATE <= at_least and not self._is_settled()) or (
            trial.steps + STEPS_PER_ESTIMATE <= at_most and self._is_rising()
        ):
            posterior = next(self.posteriors)
            trial.curve.append(self._evidence(posterior))
            trial.steps += STEPS_PER_ESTIMATE
            if trial.steps <= at_least or trial.curve[-1] > trial.evidence:
                trial.posterior, trial.evidence = posterior, trial.curve[-1]
            self.settings.callback(trial)
        is_exact = trial.posterior.noise_precision.min() > POLICY.exact_precision
        is_last = trial.steps + STEPS_PER_ESTIMATE > max_iter
        trial.is_cut_short = is_last and self._is_rising() and not is_exact

    def _evidence(self, posterior: Posterior) -> float:
        """The log evidence for each row, less a penalty for each input above the threshold."""
        by_input = np.sum(posterior.determined[posterior.net.positions[0][:-1]], axis=1)
        by_input = np.bincount(self.settings.input_groups, by_input)
        penalty = (self.threshold - 1) / 2 * np.sum(np.minimum(by_input / POLICY.active_input, 1))
        # A re-estimated decay would cost γ / 2, and a held one should cost no more.
        excess = posterior.weight_decay * posterior.weights**2 - posterior.determined
        correction = max(np.sum(excess[self.held]), 0.0) / 2
        return (posterior.log_evidence - penalty + correction) / self.rows

    def _is_settled(self) -> bool:
        recent = self.trial.curve[-POLICY.rising_window - 1 :]
        return len(recent) > POLICY.rising_window and np.ptp(recent) < POLICY.settled

    def _is_rising(self) -> bool:
        window = POLICY.rising_window
        recent, earlier = self.trial.curve[-window:], self.trial.curve[:-window]
        least_gain = POLICY.rising * window * STEPS_PER_ESTIMATE
        return not earlier or max(recent) - max(earlier) > least_gain


def input_threshold(inputs: int, rows: float) -> float:
    """How clearly an input must matter to keep a weak prior of its own.

    Among many inputs and few rows, some fit the noise by chance, and a prior for each would let
    the evidence pick them out. The best of D useless inputs reaches about 2 log D.
    """
    scarcity = POLICY.rows_per_input * (inputs - 1) / rows
    return 1 + min(scarcity, 2 * np.log(inputs))


def initialise(
    objective: Objective, start: Start, rng: np.random.Generator
) -> tuple[Objective, np.ndarray]:
    """The objective with this start's prior and noise, and weights drawn from within the prior."""
    net = objective.net
    logit_scale = POLICY.logit_scale if net.likelihood in (BERNOULLI, CATEGORICAL) else 1.0
    decays, sizes = [], []
    for layer, (fan_in, fan_out) in enumerate(net.shapes, start=1):
        if layer == len(net.shapes):
            weight, bias, size = start.output_decay / logit_scale, 1.0, start.size
        elif layer == 1:
            weight, bias, size = start.input_decay, start.bias_decay, start.size
        else:
            weight, bias, size = 1.0, start.bias_decay, 1.0
        decays.append((np.full((fan_in, fan_out), weight * fan_in), np.full(fan_out, bias)))
        sizes.append((np.full((fan_in, fan_out), size), np.full(fan_out, start.size)))
    decay = net.pack(decays)
    w = rng.normal(size=net.n_weights) * net.pack(sizes) / np.sqrt(decay)
    precision = start.noise_precision if net.likelihood == GAUSSIAN else None
    return objective.replace(weight_decay=decay, noise_precision=precision), w


def choose_starts(net: Network, cost: float, n_starts: int | None) -> list[Start]:
    if n_starts is None:
        most = len(STARTS) if net.n_inputs <= POLICY.most_wiggly_inputs else len(STARTS) - 1
        n_starts = int(np.clip(POLICY.starts_flops / (cost * SMOOTH.steps), 2, most))
    again = SMOOTH, FLEXIBLE, CURVED
    return [*STARTS, *again * n_starts][:n_starts]


def run_starts(rows: Rows, net: Network, settings: Settings) -> Members:
    """Every start, on rows in memory."""
    objective = Objective(net, rows.X, rows.t, sample_weight=rows.sample_weight)
    cost = cost_of_step(objective)
    trials, best, is_classifier = [], None, net.likelihood in (BERNOULLI, CATEGORICAL)
    with threads_for(cost):
        for start in choose_starts(net, cost, settings.n_starts):
            warm_up = min(start.warm_up, settings.max_iter)
            ascent = Ascent(*initialise(objective, start, settings.rng), start, warm_up, settings)
            steps = min(start.steps, POLICY.class_steps) if is_classifier else start.steps
            ascent.advance(steps, 0 if start is LINEAR else POLICY.each_start_flops / cost)
            trials.append(ascent.trial)
            if best is None or ascent.trial.evidence > best.trial.evidence:
                best = ascent
        assert best is not None
        best.advance(0, best.trial.steps + POLICY.best_start_flops / cost)
    return combine(trials, nonlinear_gain(trials))


def cost_of_step(objective: Objective) -> float:
    net, n_rows = objective.net, objective.n_rows
    return step_cost(net, n_rows, cheapest_structure(net, n_rows))


def resume(
    objective: Objective,
    posterior: Posterior,
    start: Start,
    steps: int,
    most: float,
    settings: Settings,
) -> Trial:
    """Go on from a posterior, on other rows."""
    decay = np.minimum(posterior.weight_decay, POLICY.resumed_decay)
    is_gaussian = objective.net.likelihood == GAUSSIAN
    precision = posterior.noise_precision if is_gaussian else None
    objective = objective.replace(weight_decay=decay, noise_precision=precision)
    with threads_for(cost_of_step(objective)):
        ascent = Ascent(objective, posterior.weights, start, 1, settings)
        ascent.advance(steps, most)
    return ascent.trial


def warm_start(objective: Objective, posterior: Posterior, settings: Settings) -> Members:
    """Further steps from a fitted posterior, as a committee of one."""
    return combine([resume(objective, posterior, WARM, WARM.steps, np.inf, settings)], 0.0)


def nonlinear_gain(trials: list[Trial]) -> float:
    """How far the best log evidence for each row exceeds the nearly linear start's."""
    # Only its first steps count: taken further, it may cease to be linear.
    estimates = 1 + (LINEAR.steps - LINEAR.warm_up) // STEPS_PER_ESTIMATE
    best = max(trial.evidence for trial in trials)
    linear = [trial.curve[:estimates][-1] for trial in trials if trial.start == LINEAR]
    return max(best - linear[0], 0.0) if linear else 0.0


def combine(trials: list[Trial], gain: float) -> Members:
    """The trials worth keeping, best first, with shares ∝ exp(log evidence for each row / spread).

    The Laplace evidence undercounts flexible networks, whose many equivalent minima it ignores.
    So those get a wider spread, in so far as the data have shown themselves to be nonlinear.
    """
    trials = sorted(trials, key=lambda trial: -trial.evidence)
    shortfall = trials[0].evidence - np.array([trial.evidence for trial in trials])
    shortfall += [trial.handicap for trial in trials]
    shortfall -= shortfall.min()
    freedom = trials[0].posterior.effective_parameters
    is_freer = [
        trial.start != LINEAR and trial.posterior.effective_parameters > freedom for trial in trials
    ]
    spread = POLICY.spread + np.where(is_freer, min(gain, POLICY.extra_spread), 0.0)
    shares = np.exp(-shortfall / spread)
    kept = np.flatnonzero(shares >= POLICY.smallest_share)
    return Members([trials[i] for i in kept], shares[kept] / shares[kept].sum(), gain)


def choose_sample(objective: Objective, rng: np.random.Generator) -> np.ndarray:
    """The positions of the rows on which the starts are compared."""
    n_rows = objective.n_rows
    affordable = n_rows * POLICY.step_flops / cost_of_step(objective)
    count = int(np.clip(affordable, POLICY.fewest_rows, POLICY.most_rows))
    if n_rows <= POLICY.least_saving * count:
        return np.arange(n_rows)
    return np.sort(rng.choice(n_rows, count, replace=False))


def finish(
    objective: Objective, members: Members, settings: Settings, same_rows: bool = False
) -> Members:
    """Take the good starts further: on all the rows, or on the same rows with other weights."""
    cost = cost_of_step(objective)
    affordable = POLICY.finish_flops / cost
    steps = int(np.clip(affordable, POLICY.fewest_finish_steps, POLICY.finish_steps))
    steps = POLICY.reweighted_steps if same_rows else steps
    finished: list[Trial] = []
    for trial in members.trials[: max(1, int(affordable / steps))]:
        most = 0 if finished or same_rows else steps + POLICY.best_start_flops / cost
        later = resume(objective, trial.posterior, trial.start, steps, most, settings)
        later.steps += trial.steps
        later.curve[:0] = trial.curve
        later.is_cut_short = trial.is_cut_short if same_rows else later.is_cut_short
        finished.append(later)
    return combine(finished, members.gain)
