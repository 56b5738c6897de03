"""Holds back warnings about points that a fit only tries."""

import threading
import warnings
from types import TracebackType
from typing import Self

from mlp.optimizers import mistakes

_TIE = "This comparison is at a tie"


class Silence:
    """Within it, this thread's warnings that begin with `start` are not shown, but `heard`.

    It is a filter's pattern. `catch_warnings` would mix up the filters of overlapping threads.
    """

    heard: str | None = None

    def __init__(self, start: str = "") -> None:
        self._start, self._thread = start, threading.get_ident()

    def match(self, text: str) -> bool:
        if is_held := text.startswith(self._start) and threading.get_ident() == self._thread:
            self.heard = text
        return is_held

    def __enter__(self) -> Self:
        self._filters: list[object] = warnings.filters  # type: ignore[assignment]
        self._filter = "ignore", self, Warning, None, 0
        self._filters.insert(0, self._filter)
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        if self._filter in self._filters:  # the function may have reset them
            self._filters.remove(self._filter)


class Ties(Silence):
    """A method steps around a tie that has no slope, so its warning only explains a failure."""

    def __init__(self) -> None:
        super().__init__(_TIE)

    def __exit__(
        self, kind: type | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        super().__exit__(kind, error, _)
        if isinstance(error, Exception):
            self.explain()

    def explain(self) -> None:
        if self.heard:
            rest = self.heard.removeprefix(_TIE)
            mistakes.warn(f"A comparison in the function is at a tie{rest}", RuntimeWarning)
