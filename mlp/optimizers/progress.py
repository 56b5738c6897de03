"""A progress bar that stays out of logs and out of short runs."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

QUIET_SECONDS = 2.0

_inside_a_bar: ContextVar[bool] = ContextVar("inside_a_bar", default=False)


class _NoBar:
    def update(self, n: int = 1) -> None:
        """Count nothing: tqdm is not even imported where nobody watches."""

    def set_postfix(self, **figures: Any) -> None:
        """Show nothing."""


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


@contextmanager
def progress_bar(total: int | None, description: str) -> Iterator[Any]:
    """A tqdm bar that appears after two seconds, on a terminal or in a notebook only.

    A bar opened inside another one stays silent.

    >>> with progress_bar(3, "fitting") as bar:
    ...     bar.update()
    """
    if _inside_a_bar.get() or not _is_watched():
        yield _NoBar()
        return
    from tqdm import tqdm

    token = _inside_a_bar.set(True)
    try:
        with tqdm(total=total, desc=description, delay=QUIET_SECONDS, leave=False) as bar:
            yield bar
    finally:
        _inside_a_bar.reset(token)
