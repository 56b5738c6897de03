"""The default training: a few starts, from nearly linear to wiggly, judged by their evidence.

Budgets count floating-point operations and never seconds, so that a fit is reproducible.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

import autograd_core as ag
from mlp.estimators.sampling import sample_rows
from mlp.evidence.expansion import cheapest_structure, step_cost
from mlp.evidence.posterior import Posterior
from mlp.evidence.procedure import STEPS_PER_ESTIMATE, climb, weight_groups
from mlp.model.likelihoods import BERNOULLI, CATEGORICAL, GAUSSIAN
from mlp.model.network import Network
from mlp.objective import Objective


class Start(NamedTuple):
    """Where one run begins. Prior precisions of weights are multiples of the layer's fan-in."""

    name: str
    groups: str
    input_decay: float
    bias_decay: float
    output_decay: float
    noise_precision: float
    size: float  # of the first weights, as a part of the prior's standard deviation
    warm_up: int
    steps: int


# The evidence has many local maxima: a stiff start can dismiss real structure as noise, and a
# flexible one can take noise for structure. These are for standardised inputs and targets.
SMOOTH = Start("smooth", "inputs", 1.0, 1.0, 0.2, 10.0, 0.3, 3, 29)
LINEAR = Start("nearly linear", "layers", 30.0, 10.0, 0.03, 1.0, 0.3, 3, 9)
FLEXIBLE = Start("flexible", "inputs", 0.1, 0.2, 0.3, 20.0, 0.35, 5, 29)
CURVED = Start("curved", "layers", 0.3, 0.5, 0.3, 10.0, 0.4, 3, 29)
WIGGLY = Start("wiggly", "inputs", 0.02, 0.02, 0.5, 50.0, 0.7, 9, 29)
WARM = SMOOTH._replace(name="warm", steps=11)
STARTS = SMOOTH, LINEAR, FLEXIBLE, CURVED, WIGGLY

# Floating-point operations: for all the starts; for letting each one, and then the best one, go
# on while its evidence rises; for one step of the search; for the steps on all the rows.
STARTS_BUDGET, EACH_BUDGET, LEADER_BUDGET, STEP_BUDGET, FINISH_BUDGET = 1e12, 6e9, 3e11, 4e9, 2e12
SHORT_STEP = 1e9
MOST_STEPS = 200
FEWEST_SEARCH_ROWS, MOST_SEARCH_ROWS = 4000, 20_000
FEWEST_FINISH_STEPS, FINISH_STEPS = 5, 11
# The gain in log evidence, for each row and step, that still counts as rising.
RISING = 5e-4
SMALLEST_SHARE = 0.05

Tick = Callable[["Run"], None]  # called after every re-estimate


@dataclass
class Run:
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


class Climber:
    """A run that can be taken further."""

    def __init__(
        self, objective: Objective, w: np.ndarray, start: Start, warm_up: int, tick: Tick
    ) -> None:
        net, self.rows, self.tick = objective.net, objective.total_weight, tick
        structure = cheapest_structure(net, objective.n_rows)
        self.cost = step_cost(net, objective.n_rows, structure)
        groups = weight_groups(net, start.groups)
        self.hurdle = hurdle = input_hurdle(objective) if start.groups == "inputs" else 1.0
        hurdles = np.where(groups < net.n_inputs, hurdle, 1.0)
        # Where units are linear only the product of the layers matters. Re-estimating every decay
        # would shift its scale from layer to layer without end, and regularise too little.
        self.held = np.zeros(net.n_weights, dtype=bool)
        if start == LINEAR:
            for position in net.positions[1:]:
                self.held[position[:-1]] = True
        self.posteriors = climb(objective, w, groups, structure, warm_up, hurdles, self.held)
        first = next(self.posteriors)
        evidence = self._evidence(first)
        self.run = Run(start, first, [evidence], warm_up, evidence)
        tick(self.run)

    def advance(self, at_least: int, at_most: float) -> None:
        """Take `at_least` steps in all, then go on while the evidence rises, keeping its best."""
        run = self.run
        while run.steps + STEPS_PER_ESTIMATE <= at_least or (
            run.steps + STEPS_PER_ESTIMATE <= at_most and self._is_rising()
        ):
            posterior = next(self.posteriors)
            run.curve.append(self._evidence(posterior))
            run.steps += STEPS_PER_ESTIMATE
            if run.steps <= at_least or run.curve[-1] > run.evidence:
                run.posterior, run.evidence = posterior, run.curve[-1]
            self.tick(run)

    def _evidence(self, posterior: Posterior) -> float:
        """The log evidence for each row, less a price for each input that cleared the hurdle."""
        by_input = np.sum(posterior.determined[posterior.net.positions[0][:-1]], axis=1)
        price = (self.hurdle - 1) / 2 * np.sum(np.minimum(4 * by_input, 1))
        # A re-estimated decay would cost γ / 2, and a held one should not be charged more.
        excess = posterior.weight_decay * posterior.weights**2 - posterior.determined
        refund = max(np.sum(excess[self.held]), 0.0) / 2
        return (posterior.log_evidence - price + refund) / self.rows

    def _is_rising(self, window: int = 4) -> bool:
        recent, earlier = self.run.curve[-window:], self.run.curve[:-window]
        return not earlier or max(recent) - max(earlier) > RISING * window * STEPS_PER_ESTIMATE


def input_hurdle(objective: Objective) -> float:
    """How clearly an input must matter to keep a weak prior of its own.

    Among many inputs and few rows, some fit the noise by chance, and a prior for each would let
    the evidence pick them out. The best of D useless inputs reaches about 2 log D.
    """
    inputs = objective.net.n_inputs
    return 1 + min(10 * (inputs - 1) / objective.total_weight, 2 * np.log(inputs))


def begin(objective: Objective, start: Start, rng: np.random.Generator) -> tuple[Objective, Any]:
    """The objective with this start's prior and noise, and weights drawn from within the prior."""
    net = objective.net
    # Logits range several times as far as a standardised target.
    reach = 10.0 if net.likelihood in (BERNOULLI, CATEGORICAL) else 1.0
    decays, sizes = [], []
    for layer, (fan_in, fan_out) in enumerate(net.shapes, start=1):
        if layer == len(net.shapes):
            weight, bias, size = start.output_decay / reach, 1.0, start.size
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
        # Only a function of few inputs can be both wiggly and learnt from the data.
        most = len(STARTS) if net.n_inputs <= 4 else len(STARTS) - 1
        n_starts = int(np.clip(STARTS_BUDGET / (cost * SMOOTH.steps), 2, most))
    again = SMOOTH, FLEXIBLE, CURVED
    return [*STARTS, *again * n_starts][:n_starts]


def explore(
    net: Network, rows: list[Any], rng: Any, n_starts: int | None, max_iter: int, tick: Tick
) -> list[Run]:
    """Every start, on rows in memory."""
    X, t, sample_weight = rows
    objective = Objective(net, X, t, sample_weight=sample_weight)
    cost = step_cost(net, len(X), cheapest_structure(net, len(X)))
    runs, leader = [], None
    # Short steps gain little from threads, and wait long for them on a busy machine.
    with ag.one_blas_thread(only_scipy=cost >= SHORT_STEP):
        for start in choose_starts(net, cost, n_starts):
            warm_up = min(start.warm_up, max_iter)
            climber = Climber(*begin(objective, start, rng), start, warm_up, tick)
            further = 0 if start is LINEAR else EACH_BUDGET / cost
            climber.advance(min(start.steps, max_iter), min(further, max_iter))
            runs.append(climber.run)
            if leader is None or climber.run.evidence > leader.run.evidence:
                leader = climber
        assert leader is not None
        leader.advance(0, min(leader.run.steps + LEADER_BUDGET / cost, max_iter))
    return runs


def resume(
    objective: Objective, posterior: Posterior, start: Start, steps: int, most: float, tick: Tick
) -> Run:
    """Go on from a posterior, on other rows."""
    # An input that a sample of the rows could not vouch for gets another hearing.
    decay = np.minimum(posterior.weight_decay, 1e4)
    is_gaussian = objective.net.likelihood == GAUSSIAN
    precision = posterior.noise_precision if is_gaussian else None
    objective = objective.replace(weight_decay=decay, noise_precision=precision)
    with ag.one_blas_thread(only_scipy=True):
        climber = Climber(objective, posterior.weights, start, 1, tick)
        climber.advance(steps, most)
    return climber.run


def go_on(
    objective: Objective, posterior: Posterior, max_iter: int | None, tick: Tick
) -> list[tuple[float, Run]]:
    """A warm start."""
    max_iter = max_iter or MOST_STEPS
    return [(1.0, resume(objective, posterior, WARM, min(WARM.steps, max_iter), max_iter, tick))]


def nonlinear_gain(runs: list[Run]) -> float:
    """How far the best log evidence for each row exceeds the nearly linear start's."""
    # Only its first steps count: taken further, it may cease to be linear.
    estimates = 1 + (LINEAR.steps - LINEAR.warm_up) // STEPS_PER_ESTIMATE
    best = max(run.evidence for run in runs)
    linear = [run.curve[:estimates][-1] for run in runs if run.start == LINEAR]
    return max(best - linear[0], 0.0) if linear else 0.0


def share_out(runs: list[Run], gain: float) -> list[tuple[float, Run]]:
    """The runs worth keeping, best first, with shares ∝ exp(log evidence for each row / spread).

    The Laplace evidence undercounts flexible networks, whose many equivalent minima it ignores.
    So those get a wider spread, in so far as the data have shown themselves to be nonlinear.
    """
    runs = sorted(runs, key=lambda run: -run.evidence)
    shortfall = runs[0].evidence - np.array([run.evidence for run in runs])
    freedom = runs[0].posterior.effective_parameters
    is_freer = [
        run.start != LINEAR and run.posterior.effective_parameters > freedom for run in runs
    ]
    spread = 0.05 + np.where(is_freer, min(gain, 0.19), 0.0)
    shares = np.exp(-shortfall / spread)
    shares[shares < SMALLEST_SHARE] = 0.0
    return [(share, run) for share, run in zip(shares / shares.sum(), runs, strict=True) if share]


def search(
    objective: Objective,
    rng: np.random.Generator,
    n_starts: int | None,
    max_iter: int | None,
    tick: Tick,
) -> list[tuple[float, Run]]:
    """Compare the starts on a sample of the rows, and finish the good ones on all of them."""
    net, n_rows, max_iter = objective.net, objective.n_rows, max_iter or MOST_STEPS
    cost = step_cost(net, n_rows, cheapest_structure(net, n_rows))
    count = int(np.clip(n_rows * STEP_BUDGET / cost, FEWEST_SEARCH_ROWS, MOST_SEARCH_ROWS))
    count = n_rows if n_rows <= 1.5 * count else count
    rows = sample_rows(objective, count, rng)
    if objective.is_lazy:
        import dask

        # One task, so that the sample stays on a worker and its steps wait for no scheduler.
        runs = dask.delayed(explore)(net, rows, rng, n_starts, max_iter, lambda run: None).compute()
    else:
        runs = explore(net, rows, rng, n_starts, max_iter, tick)
    gain = nonlinear_gain(runs)
    members = share_out(runs, gain)
    if count == n_rows:
        return members

    affordable = FINISH_BUDGET / cost
    steps = min(int(np.clip(affordable, FEWEST_FINISH_STEPS, FINISH_STEPS)), max_iter)
    finished: list[Run] = []
    for _, run in members[: max(1, int(affordable / steps))]:
        most = 0 if finished else min(steps + LEADER_BUDGET / cost, max_iter)
        finished.append(resume(objective, run.posterior, run.start, steps, most, tick))
        finished[-1].steps += run.steps
    return share_out(finished, gain)
