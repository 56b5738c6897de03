"""jit: compile a function once for each kind of call, and again when what it reads changes."""

from __future__ import annotations

import functools
import math
import os
import sys
import threading
import warnings
from collections.abc import Callable
from typing import Any

from autograd_core.jitting.guards.refusal import Uncompilable
from autograd_core.jitting.guards.tracing import collector_paused
from autograd_core.jitting.signature import Signature
from autograd_core.jitting.trial import capture_purely, first_line
from autograd_core.jitting.versions import MISS, Patience, Version, trimmed
from autograd_core.transforms.capture import CAPTURING


class CompileWarning(UserWarning):
    """A function given to `jit` runs uncompiled."""


def jit(fun: Callable[..., Any]) -> Compiled:
    """`fun`, compiled to native code. It gives what `fun` gives, up to rounding.

    Arrays, NumPy scalars and Python floats are run-time inputs, also inside lists, tuples, dicts
    and dataclasses. A new shape or dtype, another value of any other argument, or a change to
    anything that `fun` reads compiles again. A function that cannot be compiled, because it
    branches on a value or has a side effect, runs as it is after one `CompileWarning`.

    >>> import autograd_core as ag
    >>> slope = ag.jit(ag.grad(lambda x: np.sum(x**3)))
    >>> slope(np.array([1.0, 2.0]))
    array([ 3., 12.])
    """
    if not callable(fun):
        raise TypeError(f"jit takes a function, not {type(fun).__name__}.")
    return fun if isinstance(fun, Compiled) else Compiled(fun)


class Compiled:
    """What `jit` returns."""

    __wrapped__: Callable[..., Any]

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function, updated=())
        self._versions: tuple[Version, ...] = ()  # the latest used comes first
        self._latest: Callable[..., Any] = lambda args, kwargs: MISS
        self._compilations = 0
        self._patience = Patience()
        self._warned: set[Any] = set()
        self._locks: dict[int, threading.RLock] = {}

    @property
    def _lock(self) -> threading.RLock:
        """One for each process: the thread that held it before a fork is gone in the child."""
        return self._locks.setdefault(os.getpid(), threading.RLock())

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        result = self._latest(args, kwargs)
        return self._dispatch(args, kwargs) if result is MISS else result

    def report(self, /, *args: Any, **kwargs: Any) -> Any:
        """For these arguments: what runs natively, what falls back to NumPy, and why."""
        try:
            return self._compile(Signature(args, kwargs)).program.report()
        except Uncompilable as refusal:
            return self._explain(refusal)

    def break_even(self, /, *args: Any, **kwargs: Any) -> float:
        """About how many calls like this one repay compiling; inf if it cannot be compiled."""
        from autograd_core.compiler.program import break_even

        try:
            with self._lock:
                captured, _ = capture_purely(self.__wrapped__, Signature(args, kwargs))
        except Uncompilable:
            return math.inf
        return break_even(captured.graph)

    def _dispatch(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """A call that the latest version does not fit."""
        if CAPTURING.get():
            return self.__wrapped__(*args, **kwargs)
        compilations = self._compilations
        if (result := self._try_versions(args, kwargs)) is not MISS:
            return result
        signature = Signature(args, kwargs)
        if signature.has_tensor:
            return self.__wrapped__(*args, **kwargs)
        native = signature.arguments(signature.inputs)
        if signature.was_converted and (result := self._try_versions(*native)) is not MISS:
            return result
        with self._lock:
            outcome = self._decide(signature) if compilations == self._compilations else None
        if outcome is None:  # another thread has compiled meanwhile, perhaps for a call like this
            return self._dispatch(args, kwargs)
        if isinstance(outcome, Version) and (result := outcome.call(*native)) is not MISS:
            return result
        try:
            result = self.__wrapped__(*args, **kwargs)
        except Exception:  # the function's own fault, which may be mended by the next call
            self._patience.forgive(signature)
            raise
        if type(outcome) is Uncompilable:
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

    def _decide(self, signature: Signature) -> Version | Uncompilable:
        """A new version, or the reason for none."""
        if refusal := self._patience.standing_refusal(signature):
            return refusal
        try:
            version = self._compile(signature)
        except Uncompilable as error:
            refusal = type(error)(error.reason, error.line)  # without its traceback
            self._patience.refuse(signature, refusal)
            return refusal
        self._patience.compiled(signature, version)
        return version

    def _compile(self, signature: Signature) -> Version:
        with self._lock, collector_paused():
            version = Version(signature, *capture_purely(self.__wrapped__, signature))
            self._promote(version)
            self._versions = trimmed(self._versions)
            self._compilations += 1
        return version

    def _explain(self, refusal: Uncompilable) -> str:
        name = getattr(self, "__name__", type(self.__wrapped__).__name__)
        located = Uncompilable(refusal.reason, refusal.line or first_line(self.__wrapped__))
        return f"{name} runs uncompiled. {located}"

    def _warn(self, refusal: Uncompilable) -> None:
        if refusal.line not in self._warned and (refusal.line or not self._warned):
            self._warned.add(refusal.line)
            warnings.warn(self._explain(refusal), CompileWarning, stacklevel=4)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else _Method(self, instance)

    def __reduce__(self) -> Any:
        """By name, like a function, if it has one; otherwise as what it wraps."""
        name = getattr(self, "__qualname__", "")
        found: Any = sys.modules.get(self.__module__)
        for part in name.split("."):
            found = getattr(found, part, None)
        return name if found is self else (jit, (self.__wrapped__,))

    def __repr__(self) -> str:
        return f"jit({self.__wrapped__!r})"


class _Method(functools.partial):
    """A compiled method, bound to its object."""

    def report(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.func.report(*self.args, *args, **kwargs)  # type: ignore[attr-defined]

    def break_even(self, /, *args: Any, **kwargs: Any) -> float:
        return self.func.break_even(*self.args, *args, **kwargs)  # type: ignore[attr-defined]
