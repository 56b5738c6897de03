"""One pass of an update rule over minibatches, as a single compiled loop."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import autograd_core as ag
from mlp.optimizers.rules import Rule, State


def count_batches(rows: int, batch_size: int) -> int:
    """How many steps one epoch takes; the last batch may be short."""
    return -(-rows // batch_size)


class Epoch:
    """Applies `rule` to the gradient of `loss(x, constants, *batch)`, batch after batch.

    Keep the object: it holds the compiled loop.

    >>> from mlp.optimizers.rules import Sgd
    >>> epoch = Epoch(lambda x, _, t: np.sum((x - t) ** 2) / 2, Sgd())
    >>> start = Sgd().start(np.zeros(1))
    >>> state, losses = epoch(start, (np.array([2.0, 4.0]),), (), batch_size=1, rate=0.5)
    >>> state["x"], losses
    (array([2.5]), array([2. , 4.5]))
    """

    def __init__(self, loss: Callable[..., Any], rule: Rule) -> None:
        def sweep(state: State, data: tuple, constants: Any, batches: Any, rates: Any) -> Any:
            def step(state: State, rows_and_rate: tuple) -> tuple[State, Any]:
                rows, rate = rows_and_rate
                batch = [array[rows] for array in data]
                value, gradient = ag.value_and_grad(loss)(state["x"], constants, *batch)
                return rule.update(state, gradient, rate), value

            return ag.scan(step, state, (batches, rates))

        self._sweep = ag.jit(sweep)

    def __call__(
        self,
        state: State,
        data: Sequence[np.ndarray],
        constants: Any,
        batch_size: int,
        rate: float | np.ndarray,
        order: np.ndarray | None = None,
    ) -> tuple[State, np.ndarray]:
        """The state after the rows `order` (all, by default), and each batch's loss.

        `rate` is one learning rate, or one for each batch.
        """
        order = np.arange(len(data[0])) if order is None else order
        rates = np.full(count_batches(len(order), batch_size), rate, dtype=state["x"].dtype)
        whole = len(order) // batch_size
        parts = [
            (order[: whole * batch_size].reshape(whole, batch_size), rates[:whole]),
            (order[None, whole * batch_size :], rates[whole:]),
        ]
        losses = [rates[:0]]
        for batches, their_rates in parts:
            if batches.size:
                state, values = self._sweep(state, tuple(data), constants, batches, their_rates)
                losses.append(values)
        return state, np.concatenate(losses)
