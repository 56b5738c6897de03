"""The default training: a few starts, from nearly linear to wiggly, judged by their evidence."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import autograd_core as ag
from mlp.data.rows import Rows
from mlp.evidence.expansion import cheapest_structure, step_cost
from mlp.evidence.policy import CURVED, FLEXIBLE, LINEAR, POLICY, SMOOTH, STARTS, WARM, Start
from mlp.evidence.posterior import Posterior
from mlp.evidence.procedure import STEPS_PER_ESTIMATE, ascend, weight_groups
from mlp.model.likelihoods import BERNOULLI, CATEGORICAL, GAUSSIAN
from mlp.model.network import Network
from mlp.objective import Objective

Callback = Callable[["Trial"], None]  # called after every re-estimate


@dataclass
class Trial:
    """One start's progress. `curve` is the log evidence for each row, at every re-estimate."""

    start: Start
    posterior: Posterior
    curve: list[float]
    steps: int
    evidence: float  # of `posterior`, for each row

    def __str__(self) -> str:
        return (
            f"{self.start.name} start: {self.steps} steps, log evidence {self.evidence:.3f} a row, "
            f"{self.posterior.effective_parameters:.1f} effective parameters"
        )


class Ascent:
    """A trial that can be taken further."""

    def __init__(
        self, objective: Objective, w: np.ndarray, start: Start, warm_up: int, callback: Callback
    ) -> None:
        net, self.rows, self.callback = objective.net, objective.total_weight, callback
        structure = cheapest_structure(net, objective.n_rows)
        self.cost = step_cost(net, objective.n_rows, structure)
        groups = weight_groups(net, start.groups)
        self.threshold = threshold = input_threshold(objective) if start.groups == "inputs" else 1.0
        thresholds = np.where(groups < net.n_inputs, threshold, 1.0)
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
        callback(self.trial)

    def advance(self, at_least: int, at_most: float) -> None:
        """Take `at_least` steps in all, then go on while the evidence rises, keeping its best."""
        trial = self.trial
        while trial.steps + STEPS_PER_ESTIMATE <= at_least or (
            trial.steps + STEPS_PER_ESTIMATE <= at_most and self._is_rising()
        ):
            posterior = next(self.posteriors)
            trial.curve.append(self._evidence(posterior))
            trial.steps += STEPS_PER_ESTIMATE
            if trial.steps <= at_least or trial.curve[-1] > trial.evidence:
                trial.posterior, trial.evidence = posterior, trial.curve[-1]
            self.callback(trial)

    def _evidence(self, posterior: Posterior) -> float:
        """The log evidence for each row, less a penalty for each input above the threshold."""
        by_input = np.sum(posterior.determined[posterior.net.positions[0][:-1]], axis=1)
        penalty = (self.threshold - 1) / 2 * np.sum(np.minimum(by_input / POLICY.active_input, 1))
        # A re-estimated decay would cost γ / 2, and a held one should cost no more.
        excess = posterior.weight_decay * posterior.weights**2 - posterior.determined
        correction = max(np.sum(excess[self.held]), 0.0) / 2
        return (posterior.log_evidence - penalty + correction) / self.rows

    def _is_rising(self) -> bool:
        window = POLICY.rising_window
        recent, earlier = self.trial.curve[-window:], self.trial.curve[:-window]
        least_gain = POLICY.rising * window * STEPS_PER_ESTIMATE
        return not earlier or max(recent) - max(earlier) > least_gain


def input_threshold(objective: Objective) -> float:
    """How clearly an input must matter to keep a weak prior of its own.

    Among many inputs and few rows, some fit the noise by chance, and a prior for each would let
    the evidence pick them out. The best of D useless inputs reaches about 2 log D.
    """
    inputs = objective.net.n_inputs
    scarcity = POLICY.rows_per_input * (inputs - 1) / objective.total_weight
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


def run_starts(
    net: Network,
    rows: Rows,
    rng: np.random.Generator,
    n_starts: int | None,
    max_iter: int,
    callback: Callback,
) -> list[Trial]:
    """Every start, on rows in memory."""
    objective = Objective(net, rows.X, rows.t, sample_weight=rows.sample_weight)
    cost = step_cost(net, objective.n_rows, cheapest_structure(net, objective.n_rows))
    trials, best = [], None
    # Short steps gain little from threads, and wait long for them on a busy machine.
    with ag.one_blas_thread(only_scipy=cost >= POLICY.threaded_step_flops):
        for start in choose_starts(net, cost, n_starts):
            warm_up = min(start.warm_up, max_iter)
            ascent = Ascent(*initialise(objective, start, rng), start, warm_up, callback)
            further = 0 if start is LINEAR else POLICY.each_start_flops / cost
            ascent.advance(min(start.steps, max_iter), min(further, max_iter))
            trials.append(ascent.trial)
            if best is None or ascent.trial.evidence > best.trial.evidence:
                best = ascent
        assert best is not None
        best.advance(0, min(best.trial.steps + POLICY.best_start_flops / cost, max_iter))
    return trials


def resume(
    objective: Objective,
    posterior: Posterior,
    start: Start,
    steps: int,
    most: float,
    callback: Callback,
) -> Trial:
    """Go on from a posterior, on other rows."""
    decay = np.minimum(posterior.weight_decay, POLICY.resumed_decay)
    is_gaussian = objective.net.likelihood == GAUSSIAN
    precision = posterior.noise_precision if is_gaussian else None
    objective = objective.replace(weight_decay=decay, noise_precision=precision)
    with ag.one_blas_thread(only_scipy=True):
        ascent = Ascent(objective, posterior.weights, start, 1, callback)
        ascent.advance(steps, most)
    return ascent.trial


def warm_start(
    objective: Objective, posterior: Posterior, max_iter: int | None, callback: Callback
) -> list[tuple[float, Trial]]:
    """Further steps from a fitted posterior, as a committee of one."""
    max_iter = max_iter or POLICY.max_iter
    steps = min(WARM.steps, max_iter)
    return [(1.0, resume(objective, posterior, WARM, steps, max_iter, callback))]


def nonlinear_gain(trials: list[Trial]) -> float:
    """How far the best log evidence for each row exceeds the nearly linear start's."""
    # Only its first steps count: taken further, it may cease to be linear.
    estimates = 1 + (LINEAR.steps - LINEAR.warm_up) // STEPS_PER_ESTIMATE
    best = max(trial.evidence for trial in trials)
    linear = [trial.curve[:estimates][-1] for trial in trials if trial.start == LINEAR]
    return max(best - linear[0], 0.0) if linear else 0.0


def combine(trials: list[Trial], gain: float) -> list[tuple[float, Trial]]:
    """The trials worth keeping, best first, with shares ∝ exp(log evidence for each row / spread).

    The Laplace evidence undercounts flexible networks, whose many equivalent minima it ignores.
    So those get a wider spread, in so far as the data have shown themselves to be nonlinear.
    """
    trials = sorted(trials, key=lambda trial: -trial.evidence)
    shortfall = trials[0].evidence - np.array([trial.evidence for trial in trials])
    freedom = trials[0].posterior.effective_parameters
    is_freer = [
        trial.start != LINEAR and trial.posterior.effective_parameters > freedom for trial in trials
    ]
    spread = POLICY.spread + np.where(is_freer, min(gain, POLICY.extra_spread), 0.0)
    shares = np.exp(-shortfall / spread)
    shares[shares < POLICY.smallest_share] = 0.0
    shares /= shares.sum()
    return [(share, trial) for share, trial in zip(shares, trials, strict=True) if share]


def search(
    objective: Objective,
    rng: np.random.Generator,
    n_starts: int | None,
    max_iter: int | None,
    callback: Callback,
) -> list[tuple[float, Trial]]:
    """Compare the starts on a sample of the rows, and finish the good ones on all of them."""
    net, n_rows, max_iter = objective.net, objective.n_rows, max_iter or POLICY.max_iter
    cost = step_cost(net, n_rows, cheapest_structure(net, n_rows))
    count = int(np.clip(n_rows * POLICY.step_flops / cost, POLICY.fewest_rows, POLICY.most_rows))
    count = n_rows if n_rows <= POLICY.least_saving * count else count
    rows = objective.data.sample(count, rng)
    if objective.is_lazy:
        import dask

        # One task, so that the sample stays on a worker and its steps wait for no scheduler.
        task = dask.delayed(run_starts)(net, rows, rng, n_starts, max_iter, lambda trial: None)
        trials = task.compute()
    else:
        trials = run_starts(net, rows, rng, n_starts, max_iter, callback)
    gain = nonlinear_gain(trials)
    members = combine(trials, gain)
    if count == n_rows:
        return members

    affordable = POLICY.finish_flops / cost
    steps = min(int(np.clip(affordable, POLICY.fewest_finish_steps, POLICY.finish_steps)), max_iter)
    finished: list[Trial] = []
    for _, trial in members[: max(1, int(affordable / steps))]:
        most = 0 if finished else min(steps + POLICY.best_start_flops / cost, max_iter)
        finished.append(resume(objective, trial.posterior, trial.start, steps, most, callback))
        finished[-1].steps += trial.steps
    return combine(finished, gain)
