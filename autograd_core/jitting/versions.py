"""The compiled versions of one function: calling one, and how many to keep."""

import signal
import sys
import traceback
from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import accumulate

import numpy as np

from autograd_core.guards.refusal import CompileWarning, Refusal
from autograd_core.guards.source import Scope
from autograd_core.guards.tracing import untraced
from autograd_core.guards.watch import Watch
from autograd_core.jitting.capturing import Captured, Output
from autograd_core.jitting.signature import Signature, rebuilding
from autograd_core.transforms.capture import CAPTURING, Graph
from autograd_core.transforms.faults import ERROR_STATE, reported_faults
from autograd_core.typing import Function, Shape

MISS = object()

MOST_VERSIONS = 64
# Versions hold copies of the arrays that they watch.
MOST_BYTES = 1 << 28
# After a call has taken another path, so many calls test theirs first, and waste no work on it.
_CALLS_IN_DOUBT = 16
_PLAIN_CALL = "plain(*args, **kwargs)"


class _PathTest:
    """Whether a call takes a version's path: a program of its own, compiled when first needed."""

    def __init__(self, graph: Graph, strides: Sequence[Shape]) -> None:
        from autograd_core.compiler.program import Program

        self._program = cache(partial(Program, graph, strides))
        self.doubts = 0  # for how many more calls it should run before the version's own program

    def __call__(self, *inputs: np.ndarray | float) -> bool:
        try:
            holds = bool(self._program().run(*inputs)[0])
        except Exception as error:  # what follows a wrong answer may well fail
            if _is_from_signal(error):
                raise
            holds = False
        self.doubts = max(self.doubts - 1, 0) if holds else _CALLS_IN_DOUBT
        return holds


class Version:
    """A program for one signature, one state of what the function reads, and one path.

    `call(args, kwargs)` gives the function's result, or MISS if any of them is different. Where the
    program meets an error, or cannot vouch for its result, the plain function decides.
    """

    @untraced
    def __init__(self, function: Function, signature: Signature, captured: Captured) -> None:
        from autograd_core.compiler.program import Program  # slow to import

        takes_path = captured.path and _PathTest(captured.path.graph, signature.strides)
        try:
            self.program = Program(captured.graph, signature.strides, applies=takes_path)
        except CompileWarning:  # which the user has made an error
            raise
        except Exception as error:
            raise Refusal(f"The compiler failed, which is a bug: {error!r}") from error
        observer, scope = captured.observer, captured.observer.watch.readings.scope
        self.nbytes = observer.watch.readings.nbytes
        self.calls = [0]
        checks, inputs, containers = signature.guard(scope, "MISS")
        body = [
            "if capturing(): return MISS",  # an enclosing capture must see the function run
            *checks,
            # A capture that has made its changes already serves the one call that it stands for.
            *([] if observer.change else observer.watch.guard("MISS")),
            *_error_states(scope, observer.watch),
        ]
        arguments, plain = ", ".join(inputs), _PLAIN_CALL
        if takes_path:
            test = scope.name(takes_path)
            body.append(f"if {test}.doubts and not {test}({arguments}): return MISS")
            plain = f"{_PLAIN_CALL} if {test}({arguments}) else MISS"
        if observer.compares_arguments:  # they were captured as distinct objects
            ids = "{" + ", ".join(f"id({each})" for each in inputs + containers) + "}"
            fresh = f"len({ids}.difference({scope.name(observer.watch.seen)}))"
            body.append(f"if {fresh} < {len(inputs + containers)}: return {_PLAIN_CALL}")
        failed = "not (outputs and outputs[-1])" if captured.is_checked else "outputs is None"
        body += [
            f"try: outputs = run({arguments})",
            "except Exception as error:",
            f"    if {scope.name(_is_from_signal)}(error): raise",
            "    outputs = None",
            f"if {failed}: return {plain}",
            "calls[0] += 1",
            f"return {rebuilding(scope, captured.structure, _leaves(scope, captured))}",
        ]
        names = {"run": self.program.run, "calls": self.calls, "capturing": CAPTURING.get}
        self.call = scope.function("args, kwargs", body, MISS=MISS, plain=function, **names)


def _is_from_signal(error: Exception) -> bool:
    """Whether a signal's handler raised it, as for a timeout, and not the function's own work."""
    handlers = [
        getattr(signal.getsignal(each), "__code__", None) for each in signal.valid_signals()
    ]
    return any(frame.f_code in handlers for frame, _ in traceback.walk_tb(error.__traceback__))


def _error_states(scope: Scope, watch: Watch) -> Iterator[str]:
    """Lines that notice a caller's `np.errstate`, or its like for SciPy's special functions."""
    current = f"{scope.name(ERROR_STATE.get)}(None) is {scope.name(ERROR_STATE.get(None))}"
    alike = f"{scope.name(reported_faults)}() == {reported_faults()}"
    yield f"if not ({current} or {alike}): return MISS"
    ufuncs = [each for each in watch.seen.values() if isinstance(each, np.ufunc)]
    if (special := sys.modules.get("scipy.special")) and any(
        x.__name__ not in vars(np) for x in ufuncs
    ):
        modes = {
            kind: mode if kind == "memory" else "ignore" for kind, mode in special.geterr().items()
        }
        yield f"if {scope.name(special.geterr)}() != {scope.name(modes)}: return {_PLAIN_CALL}"


def _leaves(scope: Scope, captured: Captured) -> Iterator[str]:
    """The expression for each leaf of the result."""
    outputs = (f"outputs[{index}]" for index in range(len(captured.leaves)))
    for leaf in captured.leaves:
        if isinstance(leaf, Output):
            yield f"{leaf.python_type.__name__ if leaf.python_type else ''}({next(outputs)})"
        else:
            yield scope.name(leaf) + (".copy()" if type(leaf) is np.ndarray else "")


def trimmed(versions: Sequence[Version]) -> tuple[Version, ...]:
    """The first version, and as many of the rest as the limits allow."""
    sizes = accumulate(version.nbytes for version in versions[1:MOST_VERSIONS])
    return tuple(versions[: 1 + sum(size <= MOST_BYTES for size in sizes)])
