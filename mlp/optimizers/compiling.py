"""Compiles the programs of a user's function once that pays, and keeps them for later fits."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple, Protocol

import numpy as np

import autograd_core as ag
from autograd_core.typing import Array, Function
from mlp.optimizers import mistakes
from mlp.optimizers.closures import converted


class Costs(NamedTuple):
    """Seconds, as measured on the programs of benchmarks/fits.py."""

    # For a gradient, uncompiled: each operation of the function, and each element.
    operation: float = 15e-6
    element: float = 3e-9
    # To load the compiler. Until they are spent, it is not even asked for an estimate.
    loading: float = 0.1
    # A plain call, and the call by which the core measures its estimate, as shares of a gradient.
    plain_call: float = 1 / 12
    recorded_call: float = 1 / 4


COSTS = Costs()
_MOST_FUNCTIONS, _MOST_ACCOUNTS = 32, 256


class Program(NamedTuple):
    """`body(function, *inputs)`, and what it costs."""

    body: Function
    gradients: float  # the time of an uncompiled call, in gradients of the function
    size: float  # the time to compile it, as a multiple of that for the function alone
    foreseen: int = 0  # the calls that are all but certain to follow a run's first
    overhead: float = 0.0  # the seconds of an uncompiled call that are not the function's
    least: float = 0.0  # the same for compiling it


VALUE = Program(lambda f, x: f(x), COSTS.plain_call, 1)


class Survey(NamedTuple):
    """What one recorded call shows of a function."""

    nodes: Sequence[mistakes.Node]
    warning: str | None
    integrates: bool  # whether it calls a solver that has a tolerance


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
    """What is known of a function with one signature."""

    spent: dict[Function, float] = field(default_factory=dict)  # on each program, uncompiled
    tries: Counter[Function] = field(default_factory=Counter)  # to compile each
    compiling: float | None = None  # the seconds to compile the function alone
    closes_over: bool = False  # whether it compiles only with its data as constants


@dataclass
class _Kept:
    """What is known of one function's code."""

    compiled: dict[Function, CompiledFunction] = field(default_factory=dict)
    accounts: dict[Hashable, _Account] = field(default_factory=dict)
    has_warned: bool = False
    has_solver: bool = False
    has_native_solver: bool = False

    def jit(self, body: Function) -> CompiledFunction:
        return self.compiled.get(body) or self.compiled.setdefault(body, ag.jit(body))


@lru_cache(maxsize=_MOST_FUNCTIONS)
def _kept_for(key: Hashable) -> _Kept:
    return _Kept()


class Recorded(NamedTuple):
    """`function`, always on Tensors. A solver in it then takes compiled steps, and not SciPy's."""

    function: Function

    def __call__(self, x: Array) -> Array:
        return self.function(x) if isinstance(x, ag.Tensor) else ag.vjp(self.function, x)[0]


class Runner:
    """Runs programs of `function`: compiled at once (True), never (False), or when it pays (None).

    A program runs uncompiled until that has cost as much as compiling would, over all the fits of
    the same code. That takes at most about twice the time of the better choice. Calls are counted
    and not timed, so a script gives the same results every time.

    `survey()` is called unless there is compiled code for every call.
    """

    def __init__(
        self,
        function: Any,
        x: np.ndarray,
        compile: bool | None,
        survey: Callable[[], Survey],
    ) -> None:
        self._function, self._x, self._compile, self._survey = function, x, compile, survey
        self._input, key = converted(function)  # what compiled code is given
        self._kept = _kept_for(key)
        self._account: _Account | None = None
        self._begun: set[Function] = set()
        if self._kept.has_warned:
            self._open_account()

    @property
    def has_solver(self) -> bool:
        """Whether the function's values may be only as exact as a solver's tolerance."""
        return self._kept.has_solver

    @property
    def uncompiled(self) -> Function:
        """The function, in its fastest form without `jit`."""
        f = self._function
        return f._replace(function=Recorded(f.function)) if self._kept.has_native_solver else f

    def native(self, program: Program, *inputs: object) -> Any:
        """The program's result if there is code for it already, and otherwise None."""
        compiled = self._compile is not False and self._kept.compiled.get(program.body)
        return compiled.if_compiled(self._input, *inputs) if compiled else None

    def run(self, program: Program, *inputs: object, plain: Function | None = None) -> Any:
        """The program's result. `plain` stands in for its body when that is not compiled."""
        if (result := self.native(program, *inputs)) is not None:
            return result
        if self._account is None:
            self._open_account()
            return self.run(program, *inputs, plain=plain)
        if self._compile is False or not self._is_due(program, self._account):
            return (plain or program.body)(self.uncompiled, *inputs)
        compiled = self._kept.jit(program.body)
        return ag.tree.map(numbers, compiled.quietly(self._input, *inputs))

    def has_failed(self, program: Program) -> bool:
        """Whether two tries have given no code for a program, though the function compiles."""
        account = self._account or self._open_account()
        return account.tries[program.body] >= 2

    def _is_due(self, program: Program, account: _Account) -> bool:
        """Count an uncompiled call, and say whether to compile in its place."""
        body, each = program.body, program.overhead + program.gradients * self._seconds
        account.spent[body] = spent = account.spent.get(body, 0.0) + each
        spent += np.inf if self._compile else program.foreseen * each * (body not in self._begun)
        self._begun.add(body)
        if spent < COSTS.loading + program.least:
            return False
        if account.compiling is None:
            self._estimate(account)
        assert account.compiling is not None
        if not spent > COSTS.loading + program.least + program.size * account.compiling:
            if self._compile:
                self._compile = False
                report = self._kept.jit(VALUE.body).report(self._input, self._x)
                mistakes.warn(report, ag.CompileWarning)
            return False
        # A first try may have to be a plain call under observation, so only the second is paid for.
        account.tries[body] += 1
        if account.tries[body] % 2 == 0:
            account.spent[body] = -program.foreseen * each
        return True

    def _estimate(self, account: _Account) -> None:
        compiled = self._kept.jit(VALUE.body)
        for function in (self._input, self._function):
            if (calls := compiled.break_even(function, self._x)) == 0:
                with suppress(AttributeError, TypeError):  # it takes Tensors only
                    compiled.quietly(function, self._x.copy())
                calls = compiled.break_even(function, self._x) or np.inf
            if calls < np.inf:
                self._input, account.closes_over = function, function is self._function
                break
        account.compiling = calls * max(COSTS.recorded_call * self._seconds, COSTS.operation)

    def _open_account(self) -> _Account:
        """Find the function's signature and cost, and pass on any warning."""
        nodes, warning, integrates = self._survey()
        self._seconds = sum(COSTS.operation + COSTS.element * n.size for n in nodes if n.inputs)
        solvers = [node.params["problem"] for node in nodes if node.primitive.name == "solution"]
        self._kept.has_solver = integrates or bool(solvers)
        self._kept.has_native_solver = any(getattr(each, "traceable", None) for each in solvers)
        leaves, structure = ag.tree.flatten(self._input)
        if len(accounts := self._kept.accounts) >= _MOST_ACCOUNTS:
            accounts.clear()
        self._account = accounts.setdefault((structure, *map(_kind, leaves)), _Account())
        if self._account.closes_over:
            self._input = self._function
        if warning:
            self._kept.has_warned = True
            mistakes.warn(warning)
        return self._account


def numbers(result: Array) -> np.ndarray:
    """A function that closes over a Tensor returns one."""
    return result.value if isinstance(result, ag.Tensor) else result


def _kind(leaf: object) -> Hashable:
    """What compiled code depends on."""
    if isinstance(leaf, np.ndarray | np.generic):
        return leaf.shape, leaf.dtype
    return float if type(leaf) is float else leaf if type(leaf) in (int, str) else id(leaf)
