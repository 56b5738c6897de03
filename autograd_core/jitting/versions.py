"""The compiled versions of one function: calling one, how many to keep, and when to add none."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np

from autograd_core.jitting.guards.refusal import Uncompilable
from autograd_core.jitting.guards.source import Scope
from autograd_core.jitting.guards.state import State
from autograd_core.jitting.signature import Signature, rebuilding
from autograd_core.jitting.trial import Captured, Output
from autograd_core.transforms.capture import CAPTURING

MISS = object()

MOST_VERSIONS = 64
# Versions hold copies of the arrays that they watch.
MOST_BYTES = 1 << 28
# After this many compilations in a row that were each used only once, compiling pauses. For
# calls that differ in a static argument, such as a model, the limit is MOST_VERSIONS.
MOST_WASTED = 8
# A pause lasts this many calls, and twice as long each time that it proves too short.
FIRST_PAUSE = 32


class Version:
    """A program for one signature and one state of what the function reads.

    `call(args, kwargs)` gives the function's result, or MISS if either is different.
    """

    def __init__(self, signature: Signature, captured: Captured, state: State) -> None:
        from autograd_core.compiler.program import Program  # loads LLVM

        try:
            self.program = Program(captured.graph, signature.strides)
        except Exception as error:
            raise Uncompilable(f"The compiler failed, which is a bug: {error!r}") from error
        self.nbytes = state.nbytes
        self.calls = [0]
        scope = state.scope
        checks, inputs = signature.guard(scope, "MISS")
        body = [
            "if capturing(): return MISS",  # an enclosing capture must see the function run
            *checks,
            *state.guard("MISS"),
            "calls[0] += 1",
            f"outputs = run({', '.join(inputs)})",
            f"return {rebuilding(scope, captured.structure, _leaves(scope, captured))}",
        ]
        names = {"run": self.program.run, "calls": self.calls, "capturing": CAPTURING.get}
        self.call = scope.function("args, kwargs", body, MISS=MISS, **names)


def _leaves(scope: Scope, captured: Captured) -> Iterator[str]:
    """The expression for each leaf of the result."""
    outputs = (f"outputs[{index}]" for index in range(len(captured.leaves)))
    for leaf in captured.leaves:
        if isinstance(leaf, Output):
            yield f"float({next(outputs)})" if leaf.is_python_float else next(outputs)
        else:
            yield scope.name(leaf) + (".copy()" if type(leaf) is np.ndarray else "")


def trimmed(versions: Sequence[Version]) -> tuple[Version, ...]:
    """The first version, and as many of the rest as the limits allow."""
    sizes = accumulate(version.nbytes for version in versions[1:MOST_VERSIONS])
    return tuple(versions[: 1 + sum(size <= MOST_BYTES for size in sizes)])


@dataclass
class _Pause:
    refusal: Uncompilable
    length: int
    left: int


class Patience:
    """Keeps a function that fails to compile, or never runs twice alike, from trying every call."""

    def __init__(self) -> None:
        self._pauses: dict[Any, _Pause] = {}
        self._form: Any = None  # of the latest attempt
        self._key: Any = None  # the same, with its static arguments
        self._calls = [0]  # of the version that it made
        self._wasted = 0

    def standing_refusal(self, signature: Signature) -> Uncompilable | None:
        """The reason not to try compiling for this call, if there is one."""
        if self._calls[0] > 1:  # what kept changing has settled
            self._pauses.pop(self._form, None)
        for key in (_with_statics(signature), signature.form):
            pause = self._pauses.get(key)
            if pause and pause.left:
                pause.left -= 1
                return pause.refusal
        return None

    def refuse(self, signature: Signature, refusal: Uncompilable) -> None:
        self._pause(_with_statics(signature), refusal)
        self._attempted(signature, [0])

    def forgive(self, signature: Signature) -> None:
        self._pauses.pop(_with_statics(signature), None)
        self._form = None

    def compiled(self, signature: Signature, version: Version) -> None:
        self._attempted(signature, version.calls)

    def _attempted(self, signature: Signature, calls: list[int]) -> None:
        is_repeat = signature.form == self._form and self._calls[0] <= 1
        self._wasted = self._wasted + 1 if is_repeat else 0
        limit = MOST_WASTED if _with_statics(signature) == self._key else MOST_VERSIONS
        self._form, self._key, self._calls = signature.form, _with_statics(signature), calls
        if self._wasted >= limit:
            reason = (
                "Something that it reads, or an argument that is no array or float, changes with "
                "every call. Pass that as an array, a float or a NumPy integer."
            )
            self._pause(signature.form, Uncompilable(reason))

    def _pause(self, key: Any, refusal: Uncompilable) -> None:
        earlier = self._pauses.pop(key, None)
        length = 2 * earlier.length if earlier else FIRST_PAUSE
        self._pauses[key] = _Pause(refusal, length, length)
        if len(self._pauses) > MOST_VERSIONS:
            del self._pauses[next(iter(self._pauses))]


def _with_statics(signature: Signature) -> Any:
    statics = [leaf if isinstance(leaf, int | str) else id(leaf) for leaf in signature.statics]
    return signature.form, *statics
