"""jit: compile a function once for each kind of call, and again when what it reads changes."""

from __future__ import annotations

import copy
import functools
import inspect
import math
import os
import threading
import warnings
from collections.abc import Callable
from typing import Any, Generic

from autograd_core.guards.observer import observed_call
from autograd_core.guards.refusal import CompileWarning, Line, NeedsPlainCall, Refusal
from autograd_core.guards.tracing import collector_paused
from autograd_core.jitting.attempts import Attempts
from autograd_core.jitting.capturing import Captured, capture_call
from autograd_core.jitting.signature import Signature
from autograd_core.jitting.versions import MISS, Version, trimmed
from autograd_core.transforms.capture import CAPTURING
from autograd_core.transforms.wrapping import Wrapper
from autograd_core.typing import P, R


def jit(fun: Callable[P, R]) -> Compiled[P, R]:
    """`fun`, compiled to native code. It gives what `fun` gives, up to rounding.

    Arrays, NumPy scalars and Python floats are run-time inputs, also inside lists, tuples, dicts
    and dataclasses. A new shape or dtype, another value of any other argument, or a change to
    anything that `fun` reads compiles again, and so does each new path through its `if`s. A
    function that has a side effect, or too many paths, runs as it is after one `CompileWarning`.

    >>> import autograd_core as ag
    >>> slope = ag.jit(ag.grad(lambda x: np.sum(x**3)))
    >>> slope(np.array([1.0, 2.0]))
    array([ 3., 12.])
    """
    if not callable(fun):
        raise TypeError(f"jit takes a function, not {type(fun).__name__}.")
    return fun if isinstance(fun, Compiled) else Compiled(fun)


def _miss(args: object, kwargs: object) -> object:
    return MISS


class Compiled(Wrapper, Generic[P, R]):
    """What `jit` returns."""

    _transform = staticmethod(jit)

    def __init__(self, function: Callable[P, R]) -> None:
        functools.update_wrapper(self, function, updated=())
        self._versions: tuple[Version, ...] = ()  # the latest used comes first
        self._latest: Callable[..., Any] = _miss
        self._compilations = 0
        self._attempts = Attempts()
        self._warned: set[Line | None] = set()
        self._locks: dict[int, threading.RLock] = {}

    @property
    def _lock(self) -> threading.RLock:
        """One for each process: the thread that held it before a fork is gone in the child."""
        return self._locks.setdefault(os.getpid(), threading.RLock())

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        result = self._latest(args, kwargs)
        return self._dispatch(args, kwargs) if result is MISS else result

    def if_compiled(self, /, *args: P.args, **kwargs: P.kwargs) -> R | None:
        """The result, if there is already code for this call. Otherwise None, and nothing runs."""
        result = self._latest(args, kwargs)
        if result is MISS and (result := self._try_versions(args, kwargs)) is MISS:
            return None
        return result

    def quietly(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        """A call that gives no `CompileWarning` if it runs uncompiled."""
        return self._dispatch(args, kwargs, warns=False)

    def report(self, /, *args: P.args, **kwargs: P.kwargs) -> str:
        """For these arguments: what runs natively, what falls back to NumPy, and why."""
        signature = Signature(args, kwargs)
        try:
            return self._compile(signature, self._capture(signature)).program.report()
        except Refusal as refusal:
            return self._explain(self._attempts.latest_refusal(signature) or refusal)

    def break_even(self, /, *args: P.args, **kwargs: P.kwargs) -> float:
        """About how many calls like this one repay compiling; inf if it cannot be compiled.

        It is 0 while that is unknown because the next call must first run uncompiled.
        """
        from autograd_core.compiler.program import break_even  # slow to import

        signature = Signature(args, kwargs)
        try:
            return break_even(self._capture(signature).graph)
        except NeedsPlainCall:
            return math.inf if self._attempts.latest_refusal(signature) else 0.0
        except Refusal:
            return math.inf

    def _dispatch(self, args: tuple[Any, ...], kwargs: dict[str, Any], warns: bool = True) -> Any:
        """A call that the latest version does not fit."""
        if CAPTURING.get():
            return self.__wrapped__(*args, **kwargs)
        compilations = self._compilations
        if (result := self._try_versions(args, kwargs)) is not MISS:
            return result
        signature = Signature(args, kwargs)
        if signature.has_tensor:
            return self.__wrapped__(*args, **kwargs)
        native = (
            signature.arguments(signature.inputs) if signature.was_converted else (args, kwargs)
        )
        if signature.was_converted and (result := self._try_versions(*native)) is not MISS:
            return result
        with self._lock:
            outcome = self._decide(signature) if compilations == self._compilations else None
        if outcome is None:  # another thread has compiled meanwhile, perhaps for a call like this
            return self._dispatch(args, kwargs, warns)
        if isinstance(outcome, Version) and (result := outcome.call(*native)) is not MISS:
            return result
        try:
            if isinstance(outcome, NeedsPlainCall):
                inputs = list(map(copy.copy, signature.inputs))
                plain = functools.partial(self.__wrapped__, *args, **kwargs)
                roots = signature.roots(self.__wrapped__)
                result, seen = observed_call(plain, roots, signature.inputs)
                with self._lock:
                    outcome = self._attempts.observed(signature, seen, [0], inputs)
            else:
                result = self.__wrapped__(*args, **kwargs)
        except Exception:  # the function's own fault, which may be mended by the next call
            self._attempts.forgive(signature)
            raise
        if warns and type(outcome) is Refusal:
            self._warn(outcome)
        return result

    def _try_versions(self, args: Any, kwargs: Any) -> Any:
        for version in self._versions:
            if (result := version.call(args, kwargs)) is not MISS:
                self._promote(version)
                return result
        return MISS

    def _promote(self, version: Version) -> None:
        # Without the lock: a race loses at worst a version, which is then compiled again.
        self._versions = (version, *[each for each in self._versions if each is not version])
        self._latest = version.call

    def _decide(self, signature: Signature) -> Version | Refusal:
        """A new version, or the reason for none."""
        if refusal := self._attempts.standing_refusal(signature):
            return refusal
        try:
            if abandoned := self._attempts.abandoned_paths(signature):
                counts = set(map(id, abandoned[0]))
                self._versions = tuple(x for x in self._versions if id(x.calls) not in counts)
                self._latest = _miss
                raise abandoned[1]
            captured = self._capture(signature)
            version = self._compile(signature, captured)
        except Refusal as error:
            refusal = type(error)(error.reason, error.line)  # without its traceback
            if not isinstance(refusal, NeedsPlainCall):
                self._attempts.refuse(signature, refusal)
            return refusal
        self._attempts.observed(signature, captured.observer, version.calls)
        if captured.path:
            self._attempts.took_path(signature, captured.path, version.calls)
        return version

    def _capture(self, signature: Signature) -> Captured:
        with self._lock:
            return capture_call(self.__wrapped__, signature, self._attempts.clearance(signature))

    def _compile(self, signature: Signature, captured: Captured) -> Version:
        with self._lock, collector_paused():
            version = Version(self.__wrapped__, signature, captured)
            if not captured.observer.change:
                self._promote(version)
                self._versions = trimmed(self._versions)
                self._compilations += 1
        return version

    def _explain(self, refusal: Refusal) -> str:
        name = getattr(self, "__name__", type(self.__wrapped__).__name__)
        code = getattr(inspect.unwrap(self.__wrapped__), "__code__", None)
        line = refusal.line or (code and Line(code, code.co_firstlineno))
        return f"{name} runs uncompiled. {Refusal(refusal.reason, line)}"

    def _warn(self, refusal: Refusal) -> None:
        if refusal.line not in self._warned and (refusal.line or not self._warned):
            self._warned.add(refusal.line)
            warnings.warn(self._explain(refusal), CompileWarning, stacklevel=4)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else _Method(self, instance)

    def __repr__(self) -> str:
        return f"jit({self.__wrapped__!r})"


class _Method(functools.partial):
    """A compiled method, bound to its object."""

    def __getattr__(self, name: str) -> Callable[..., object]:
        if name not in ("report", "break_even", "if_compiled", "quietly"):
            raise AttributeError(name)
        return functools.partial(getattr(self.func, name), *self.args)
