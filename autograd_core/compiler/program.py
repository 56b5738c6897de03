"""A compiled graph, and the five passes that make it."""

import itertools
import warnings
from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np

from autograd_core.compiler.cpu.target import NUMPY, TARGET, Target, host
from autograd_core.compiler.emit import emit
from autograd_core.compiler.ir.printing import summary
from autograd_core.compiler.lower import lower
from autograd_core.compiler.plan import plan
from autograd_core.compiler.run.blocks import in_blocks
from autograd_core.compiler.run.numpy_calls import Entry
from autograd_core.compiler.simplify import simplify
from autograd_core.compiler.simplify.pairs import (
    holds_complex,
    in_pairs,
    on_complex,
    on_pairs,
    paired_strides,
)
from autograd_core.graph.node import Shape
from autograd_core.guards.refusal import CompileWarning
from autograd_core.ops.elementwise import mask
from autograd_core.transforms.capture import Capture, Graph, subgraphs, with_subgraphs
from autograd_core.transforms.careful import run_settled, switched_on
from autograd_core.transforms.recheck import HAS_FALLBACK, NanSeenError, may_hold_nan, recheck
from autograd_core.transforms.recording import copy_out

# Measured seconds: to compile a program, and each array or scalar node of it.
_COMPILING, _COMPILING_ARRAY, _COMPILING_SCALAR = 15e-3, 4e-4, 3e-5
# And those that compiling saves: on a call, on each node, and on each element.
_SAVED, _SAVED_PER_NODE, _SAVED_PER_ELEMENT = 5e-6, 3e-6, 1e-9
_UNKNOWN_STEPS = 30  # a guess for a while loop, between Newton's method and a simulation
# A line search may meet one stray NaN. So NumPy runs this share of the calls that would repay
# compiling, before a careful derivative is compiled.
_PATIENCE = 0.1
# The careful form of a long graph takes seconds to compile, whatever it saves. So NumPy first runs
# it once for each so many small nodes, up to the number of calls that costs as much as compiling.
_NODES_PER_CALL, _CALLS_LIKE_COMPILING = 20, 100
_LONG_CALLS = 10  # a graph that would get fewer compiles within about a second


class Program:
    """`run(*args)` gives the graph's outputs as fresh arrays and NumPy scalars.

    It trusts each argument to be an ndarray with its input's shape and dtype and these
    `strides`, or a scalar of that dtype. A `careful` program keeps every mask. One that is the
    settled form of an `original` is the last resort, before NumPy runs that.
    A call that meets trouble gives () unless `applies(*args)`.
    A `hasty` program compiles sooner and runs more slowly.
    """

    def __init__(
        self,
        graph: Graph,
        strides: Sequence[Shape],
        careful: bool = False,
        original: Graph | None = None,
        applies: Callable[..., bool] | None = None,
        hasty: bool = False,
    ) -> None:
        self.run: Entry = partial(_in_numpy, original or graph)
        if dtype := _unsupported_dtype(graph):
            self._report = f"NumPy: everything, because there is no native code for {dtype}"
            return
        target = TARGET.get() or _best_target()
        if hasty:
            target = target._replace(tuning=target.tuning._replace(optimised_lines=0))
        is_complex = holds_complex(graph)
        real = in_pairs(graph) if is_complex else graph
        simple, omitted = simplify(real, target.tuning, keep_masks=careful)

        # A call is run again for a NaN that a mask or a recheck might remove, or a bad index for
        # NumPy to name.
        again: Entry = self.run
        if any(node.primitive is mask for node in omitted):
            again = _careful(graph, strides)
        elif not original and _has_recheck(graph):
            again = _settled(graph, strides)
        if applies:
            again = partial(_only_if, applies, again)
        if is_complex:
            strides = paired_strides(graph, strides)
            again = on_pairs(again, graph.inputs, graph.outputs)

        if target.cpu == NUMPY.cpu:
            blocked = in_blocks(simple, target.tuning.numpy_block_elements)
            self.run = partial(_checked_in_numpy, blocked, bool(omitted), again)
            self._report = "NumPy: everything, because native code is not available"
        else:
            from autograd_core.compiler.run.executable import Executable  # needs llvmlite

            tasks = lower(simple, strides, target.tuning, checks_nan=bool(omitted))
            planned = plan(tasks, target)
            sources = emit(planned, target.tuning)
            self.executable = Executable(simple, planned, sources, target, _compiled)
            self.run = self.executable.entry(again)
            self._report = summary(planned)
        if is_complex:
            self.run = on_complex(self.run, graph.inputs, graph.outputs)

    def report(self) -> str:
        """What runs natively, what runs in NumPy, and why."""
        return self._report


@cache
def _best_target() -> Target:
    """This processor, or NumPy after one notice if native code cannot run here."""
    try:
        from autograd_core.compiler.run.machine_code import LOCK
        from autograd_core.compiler.run.runtime import runtime

        with LOCK:
            runtime()
    except Exception as error:  # llvmlite may be missing, broken, old, or denied executable memory
        warnings.warn(
            "jit will run through NumPy, with the same results but more slowly. Native code "
            f"needs llvmlite 0.45 or later, which could not be used here: {error!r}",
            CompileWarning,
            stacklevel=1,
        )
        return NUMPY
    return host()


def _unsupported_dtype(graph: Graph) -> str | None:
    dtypes = {node.dtype for node in with_subgraphs(graph.nodes)} - {None}
    return next((str(d) for d in dtypes if d.char in "egG"), None)


@np.errstate(all="ignore")
def _in_numpy(graph: Graph, *args: np.ndarray | float) -> tuple[np.ndarray | np.generic, ...]:
    return tuple(map(copy_out, graph.run([np.asarray(arg)[()] for arg in args])))


def _checked_in_numpy(
    graph: Graph, checks_nan: bool, again: Entry, *args: np.ndarray | float
) -> tuple[np.ndarray | np.generic, ...]:
    try:
        results = _in_numpy(graph, *args)
    except NanSeenError:
        return again(*args)
    return again(*args) if checks_nan and any(map(may_hold_nan, results)) else results


def _only_if(
    applies: Callable[..., bool], entry: Entry, *args: np.ndarray | float
) -> tuple[np.ndarray | np.generic, ...]:
    return entry(*args) if applies(*args) else ()


def _compiled(graph: Graph, strides: Sequence[Shape]) -> Entry:
    return Program(graph, strides).run


def _careful(graph: Graph, strides: Sequence[Shape]) -> Entry:
    program = cache(partial(Program, graph, strides, careful=True))
    return lambda *args: program().run(*args)


def _has_recheck(graph: Graph) -> bool:
    return any(node.primitive is recheck for node in with_subgraphs(graph.nodes))


def _settled(graph: Graph, strides: Sequence[Shape]) -> Entry:
    """The graph with its derivatives in their careful form, compiled once that is often needed."""
    calls = itertools.count(1)

    @cache
    def patience() -> float:
        redos = [x.params["redo"] for x in with_subgraphs(graph.nodes) if x.primitive is recheck]
        fewest = min(sum(x.size for x in redos) / _NODES_PER_CALL, _CALLS_LIKE_COMPILING)
        return max(break_even(graph) * _PATIENCE, fewest if fewest >= _LONG_CALLS else 0)

    @cache
    def program() -> Program:
        kinds = [(node.shape, node.dtype) for node in graph.inputs]
        with Capture(compiling=True) as trace, switched_on(HAS_FALLBACK):
            whole = trace.graph_of(lambda *args: run_settled(graph, args), kinds)
        return Program(whole, strides, True, graph)

    return lambda *args: (
        _in_numpy(graph, *args) if next(calls) < patience() else program().run(*args)
    )


def break_even(graph: Graph) -> float:
    """Roughly how many calls it takes for compiling `graph` to pay."""
    compiling, saving = _COMPILING, _SAVED
    for node in graph.nodes:
        if node.inputs:
            compiling += _COMPILING_ARRAY if node.shape else _COMPILING_SCALAR
            saving += _SAVED_PER_NODE + _SAVED_PER_ELEMENT * node.size
        if node.primitive.multiple:
            steps = node.params.get("length", _UNKNOWN_STEPS if node.primitive.may_not_end else 1)
            saving += _SAVED_PER_NODE * steps * sum(len(x.nodes) for x in subgraphs(node))
    return compiling / saving
