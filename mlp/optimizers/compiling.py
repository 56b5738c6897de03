"""Compiles the programs of a user's function once that pays, and keeps them for later fits."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple, Protocol

import numpy as np

import autograd_core as ag
from autograd_core.typing import Array, Function
from mlp.optimizers import mistakes
from mlp.optimizers.closures import converted


class Costs(NamedTuple):
    """Measured on the programs of benchmarks/fits.py."""

    # Seconds for a gradient, uncompiled: for each operation of the function, and each element.
    operation: float = 15e-6
    element: float = 4e-9
    # Seconds that compiling takes at least. Until they are spent, the compiler is not even loaded.
    compiling: float = 0.04
    # The core's estimate is for a call that records a graph. Plain NumPy costs this share of it.
    plain_call: float = 1 / 8


COSTS = Costs()
_MOST_FUNCTIONS, _MOST_ACCOUNTS = 32, 256


class Program(NamedTuple):
    """`body(function, *inputs)`, and what an uncompiled call of it costs."""

    body: Function
    gradients: float = 1.0  # its time, in gradients of the function
    share: float = 1.0  # its time, as a share of what the core estimates
    foreseen: int = 0  # the calls that are all but certain to follow a first one


class CompiledFunction(Protocol):
    """What `jit` returns."""

    @property
    def if_compiled(self) -> Function: ...

    @property
    def quietly(self) -> Function: ...

    @property
    def break_even(self) -> Callable[..., float]: ...

    @property
    def report(self) -> Callable[..., str]: ...


@dataclass
class _Account:
    """The uncompiled calls of one program with one signature."""

    calls: int = 0
    break_even: float = 0.0  # 0 while it is not known
    closes_over: bool = False  # whether the function compiles only with its data as constants


@dataclass
class _Kept:
    """What is known of one function's code."""

    compiled: dict[Function, CompiledFunction] = field(default_factory=dict)
    accounts: dict[Hashable, _Account] = field(default_factory=lambda: defaultdict(_Account))
    has_warned: bool = False


@lru_cache(maxsize=_MOST_FUNCTIONS)
def _kept_for(key: Hashable) -> _Kept:
    return _Kept()


class Runner:
    """Runs programs of `function`: compiled at once (True), never (False), or when it pays (None).

    A program runs uncompiled until that has cost as much as compiling would, over all the fits of
    the same code. That takes at most about twice the time of the better choice. Calls are counted
    and not timed, so a script gives the same results every time.

    `survey()` gives the function's graph and any warning about it, and is called unless there is
    compiled code for every call.
    """

    def __init__(
        self,
        function: object,
        compile: bool | None,
        survey: Callable[[], tuple[Sequence[mistakes.Node], str | None]],
    ) -> None:
        self._function, self._compile, self._survey = function, compile, survey
        self._converted, key = converted(function)
        self._kept = _kept_for(key)
        self._signature: Hashable = None
        self._seconds = 0.0
        if self._kept.has_warned:
            self._look()

    def run(self, program: Program, *inputs: object, plain: Function | None = None) -> Any:
        """The program's result. `plain` stands in for its body when that is not compiled."""
        compiled = None if self._compile is False else self._kept.compiled.get(program.body)
        if compiled and (result := compiled.if_compiled(self._converted, *inputs)) is not None:
            return result
        if self._signature is None:
            self._look()
        if self._compile is not False and (result := self._try(program, inputs)) is not None:
            return result
        return (plain or program.body)(self._function, *inputs)

    def _try(self, program: Program, inputs: Sequence[object]) -> object:
        """The result from a call that compiles, if the time has come."""
        kept, body = self._kept, program.body
        account = kept.accounts[body, self._signature]
        account.calls += 1
        calls = account.calls + program.foreseen
        if not self._compile and calls * program.gradients * self._seconds < COSTS.compiling:
            return None
        compiled = kept.compiled.get(body) or kept.compiled.setdefault(body, ag.jit(body))
        if not (account.break_even or account.closes_over):
            account.break_even = compiled.break_even(self._converted, *inputs)
            if account.break_even == np.inf:
                account.break_even, account.closes_over = 0.0, True
        function = self._function if account.closes_over else self._converted
        if account.closes_over and (result := compiled.if_compiled(function, *inputs)) is not None:
            account.calls = 0
            return result
        account.break_even = account.break_even or compiled.break_even(function, *inputs)
        if self._compile and account.break_even == np.inf:
            self._compile = False
            mistakes.warn(compiled.report(function, *inputs), ag.CompileWarning)
        if not self._compile and calls * program.share <= account.break_even:
            return None
        # An estimate of 0 asks for a plain call under observation, which this one then is.
        account.calls = -program.foreseen if account.break_even else account.calls
        return ag.tree.map(numbers, compiled.quietly(function, *inputs))

    def _look(self) -> None:
        """Find the function's signature and cost, and pass on any warning."""
        nodes, warning = self._survey()
        self._seconds = sum(COSTS.operation + COSTS.element * n.size for n in nodes if n.inputs)
        leaves, structure = ag.tree.flatten(self._converted)
        self._signature = structure, *map(_kind, leaves)
        if len(self._kept.accounts) >= _MOST_ACCOUNTS:
            self._kept.accounts.clear()
        if warning:
            self._kept.has_warned = True
            mistakes.warn(warning)


def numbers(result: Array) -> np.ndarray:
    """A function that closes over a Tensor returns one."""
    return result.value if isinstance(result, ag.Tensor) else result


def _kind(leaf: object) -> Hashable:
    """What compiled code depends on."""
    if isinstance(leaf, np.ndarray | np.generic):
        return leaf.shape, leaf.dtype
    return float if type(leaf) is float else leaf if type(leaf) in (int, str) else id(leaf)
