"""Noticing that a function finds its result by comparisons, through which no slope passes."""

import warnings
from collections.abc import Sequence

import numpy as np

from autograd_core.graph.callers import users_level
from autograd_core.graph.node import Node, walk
from autograd_core.graph.tensor import Tensor
from autograd_core.graph.trace import FEWEST_IN_A_SEARCH, bare
from autograd_core.transforms.recording import Recording

# The gaps that a search compares shrink at least so much. Eight bisections make it about 64.
_NARROWING = 16
_ADVICE = "Use a solver from autograd_core.scipy.optimize."


@np.errstate(all="ignore")
def _closes_in(pairs: Sequence[tuple[Node, ...]]) -> bool:
    """Whether the comparisons approach a tie, as those of a flat branch do not."""
    if len(pairs) < FEWEST_IN_A_SEARCH:
        return False
    values = [[bare(x.value) for x in pair] for pair in pairs]
    if any(isinstance(x, Tensor) for pair in values for x in pair):
        return True
    gaps, quarter = [np.max(abs(a - b), initial=0) for a, b in values], len(pairs) // 4
    return bool(_NARROWING * np.median(gaps[-quarter:]) < np.median(gaps[:quarter]))


def warn_of_search(recording: Recording) -> None:
    """After a sweep. `x if x > 0 else 0.0` has its true slope, and gets no warning."""
    if recording.solver:
        message = f"{recording.solver} ran on Tensors, so the slope is that of its iterations."
    elif not recording.reached_all and (positions := _searched(recording)):
        which = f"leaves {positions} of its input" if len(recording.inputs) > 1 else "its input"
        message = (
            f"The function compared {which} as a search does, but the result does not otherwise "
            "depend on that, so the slope is 0."
        )
    else:
        return
    warnings.warn(f"{message} {_ADVICE}", stacklevel=users_level())


def _searched(recording: Recording) -> list[int]:
    """The positions of the inputs that a search compared, and that no result depends on."""
    unused = set(recording.inputs).difference(walk(recording.returned, constants=False))
    reached = set(unused)
    nodes = walk([x for pair in recording.compared for x in pair], constants=False)
    for node in nodes:
        if not reached.isdisjoint(node.inputs):
            reached.add(node)
    if not _closes_in([pair for pair in recording.compared if not reached.isdisjoint(pair)]):
        return []
    unused.intersection_update(nodes)
    return [k for k, node in enumerate(recording.inputs) if node in unused]
