"""Epochs of an update rule over minibatches, each one compiled loop, wherever the rows are kept."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

import autograd_core as ag
from mlp.data import rows
from mlp.data.local import Block
from mlp.data.rows import Rows
from mlp.data.types import Array
from mlp.model import loss
from mlp.model.loss import Coefficient
from mlp.model.network import Network
from mlp.optimizers.rules import Rates, Rule, State

Coefficients = tuple[Coefficient, Coefficient]  # the weight decay and the noise precision
Random = np.random.Generator | None


@dataclass(frozen=True)
class Epoch:
    """Applies `rule` to the gradient of each batch's error in turn.

    That error is a sum with the batch's share of the weight decay, so an epoch's terms add up to E.
    With `averages` it is scikit-learn's: the batch's sum and the whole decay, divided by the
    batch's weight. Rows without weight are then left out.
    """

    net: Network
    rule: Rule
    batch_size: int
    averages: bool = False

    def __call__(
        self, state: State, data: Rows, coefficients: Coefficients, rates: Rates, random: Random
    ) -> tuple[State, float]:
        """The state after one pass, and the sum of each batch's error times its length.

        `random` shuffles the rows, a block at a time if they are on Dask.
        """
        decay, precision = coefficients
        if decay is not None and not self.averages:
            decay = decay / len(data.X)
        block_rows = self.batch_size * rows.block_rows_for(self.batch_size * self.net.n_inputs)
        blocks: Iterable[Block] = [data]
        if rows.is_lazy(data.X):
            blocks = rows.split(data, block_rows)
        elif type(data.X) is not np.ndarray:  # a memory map: only each block's rows are read
            order, random = self._order(len(data.X), data.sample_weight, random), None
            blocks = map(data.take, np.split(order, range(block_rows, len(order), block_rows)))
        total = 0.0
        for block in blocks:
            args = state, (decay, precision), rates(-(-len(block[0]) // self.batch_size)), random
            # On a cluster it is a copy of the generator that moves on.
            state, error, moved = rows.on_block(self._on_block, args, block)
            if random and moved:
                random.bit_generator.state = moved.bit_generator.state
            total += error
        return state, total

    def _order(self, count: int, sample_weight: np.ndarray | None, random: Random) -> np.ndarray:
        order = np.arange(count)
        if self.averages and sample_weight is not None:
            order = np.flatnonzero(sample_weight)
        if random:
            random.shuffle(order)
        return order

    def _on_block(
        self,
        state: State,
        coefficients: Coefficients,
        rates: np.ndarray,
        random: Random,
        X: np.ndarray,
        t: np.ndarray,
        sample_weight: np.ndarray | None,
    ) -> tuple[State, float, Random]:
        order = self._order(len(X), sample_weight, random)
        steps, total = _compiled_steps(self.net, self.rule, self.averages), 0.0
        whole, rest = divmod(len(order), self.batch_size)
        head, tail = np.split(order, [len(order) - rest])
        parts = head.reshape(whole, self.batch_size), tail[None]
        for batches, their_rates in zip(parts, (rates[:whole], rates[whole:][:1]), strict=True):
            if batches.size:
                with np.errstate(all="ignore"):
                    data = Rows(X, t, sample_weight)
                    state, errors = steps(state, coefficients, data, batches, their_rates)
                    total += batches.shape[1] * float(errors.sum())
        return state, total, random


@lru_cache(maxsize=32)
def _compiled_steps(net: Network, rule: Rule, averages: bool) -> Callable[..., tuple[State, Array]]:
    def error(w: Array, decay: Coefficient, precision: Coefficient, batch: Rows) -> Array:
        X, t, s = batch
        if averages:
            weight = len(X) if s is None else s.sum()
            return loss.error(net, w, decay, precision, X, t, s) / weight
        return loss.error(net, w, None if decay is None else len(X) * decay, precision, X, t, s)

    @ag.jit
    def steps(
        state: State,
        coefficients: Coefficients,
        data: Rows,
        batches: Array,
        rates: Array,
    ) -> tuple[State, Array]:
        def step(state: State, rows_and_rate: tuple[np.ndarray, float]) -> tuple[State, Array]:
            rows, rate = rows_and_rate
            value, gradient = ag.value_and_grad(error)(state["x"], *coefficients, data.take(rows))
            return rule.update(state, gradient, rate), value

        return ag.scan(step, state, (batches, rates))

    return steps
