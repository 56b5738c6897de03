"""A progress bar that stays out of logs and out of short runs."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TextIO

QUIET_SECONDS = 2.0

_inside_a_bar: ContextVar[bool] = ContextVar("inside_a_bar", default=False)


class _NoBar:
    def update(self, n: int = 1) -> None:
        """Count nothing: tqdm is not even imported where nobody watches."""

    def set_postfix(self, **figures: Any) -> None:
        """Show nothing."""


def _watched_stream() -> TextIO | None:
    # Jupyter paints stderr red, and the colour would stay when the bar had gone.
    if type(sys.stdout).__module__.startswith("ipykernel"):
        return sys.stdout
    return sys.stderr if sys.stderr is not None and sys.stderr.isatty() else None


@contextmanager
def progress_bar(total: int | None, description: str) -> Iterator[Any]:
    """A tqdm bar that appears after two seconds, on a terminal or in a notebook only.

    A bar opened inside another one stays silent.

    >>> with progress_bar(3, "fitting") as bar:
    ...     bar.update()
    """
    if _inside_a_bar.get() or (stream := _watched_stream()) is None:
        yield _NoBar()
        return
    from tqdm import tqdm

    token = _inside_a_bar.set(True)
    try:
        with tqdm(None, description, total, leave=False, file=stream, delay=QUIET_SECONDS) as bar:
            yield bar
    finally:
        _inside_a_bar.reset(token)
