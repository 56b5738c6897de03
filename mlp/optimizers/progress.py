"""A progress bar that stays out of logs and out of short runs."""

import math
import sys
import time
from contextvars import ContextVar
from typing import TYPE_CHECKING, Self, TextIO

if TYPE_CHECKING:
    from tqdm import tqdm

QUIET_SECONDS = 2.0

_inside_a_bar: ContextVar[bool] = ContextVar("inside_a_bar", default=False)


def _watched_stream() -> TextIO | None:
    # Jupyter paints stderr red, and the colour would stay when the bar had gone.
    if type(sys.stdout).__module__.startswith("ipykernel"):
        return sys.stdout
    return sys.stderr if sys.stderr is not None and sys.stderr.isatty() else None


class Bar:
    """A tqdm bar that appears after two seconds, on a terminal or in a notebook only.

    A bar opened inside another one stays silent.

    >>> with progress_bar(3, "fitting") as bar:
    ...     bar.update()
    """

    def __init__(self, total: int | None, description: str) -> None:
        self._total, self._description, self._count = total, description, 0
        self._shown: tqdm | None = None

    def __enter__(self) -> Self:
        self._due = math.inf if _inside_a_bar.get() else time.monotonic() + QUIET_SECONDS
        self._token = _inside_a_bar.set(True)
        return self

    def update(self, n: int = 1) -> None:
        self._count += n
        if self._shown is not None:
            self._shown.update(n)
        elif time.monotonic() >= self._due and (stream := _watched_stream()):
            from tqdm import tqdm  # which takes longer than a short run

            self._shown = tqdm(
                None, self._description, self._total, False, stream, initial=self._count
            )

    def __exit__(self, *error: object) -> None:
        _inside_a_bar.reset(self._token)
        if self._shown is not None:
            self._shown.close()


def progress_bar(total: int | None, description: str) -> Bar:
    return Bar(total, description)
