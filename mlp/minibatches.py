"""One epoch of an update rule on a network's error, wherever the rows are kept."""

from functools import lru_cache, partial
from typing import Any

import numpy as np

from mlp.data import rows
from mlp.data.rows import Rows
from mlp.model import loss
from mlp.model.network import Network
from mlp.optimizers.epochs import Epoch, count_batches
from mlp.optimizers.rules import Rates, Rule, State


def epoch(
    net: Network,
    data: Rows,
    coefficients: tuple[loss.Coefficient, loss.Coefficient],
    rule: Rule,
    state: State,
    batch_size: int,
    rates: Rates,
    random: np.random.Generator | None,
) -> State:
    """One pass over the rows. Data that are not in memory are shuffled a block at a time."""
    decay, precision = coefficients
    constants = None if decay is None else decay / len(data.X), precision
    block_rows = len(data.X)
    if type(data.X) is not np.ndarray:
        block_rows = batch_size * rows.block_rows_for(batch_size * net.n_inputs)
    for block in rows.split(data, block_rows):
        count = len(block[0])
        order = None if random is None else random.permutation(count)
        plan = batch_size, rates(count_batches(count, batch_size)), order
        state = rows.on_block(_sweep, (net, rule, state, constants, plan), block)
    return state


def _sweep(net: Network, rule: Rule, state: State, constants: Any, plan: Any, *block: Any) -> State:
    data = [array for array in block if array is not None]
    return _compiled_epoch(net, rule)(state, data, constants, *plan)[0]


@lru_cache(maxsize=32)
def _compiled_epoch(net: Network, rule: Rule) -> Epoch:
    return Epoch(partial(_batch_error, net), rule)


def _batch_error(
    net: Network, w: Any, constants: tuple, X: Any, t: Any, sample_weight: Any = None
) -> Any:
    """The batch's error with its rows' share of the weight decay, so an epoch's terms sum to E."""
    decay_per_row, precision = constants
    decay = None if decay_per_row is None else len(X) * decay_per_row
    return loss.error(net, w, decay, precision, X, t, sample_weight)
