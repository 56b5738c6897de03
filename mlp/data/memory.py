"""Refusing, before any work is done, a result that cannot fit in memory."""

import psutil

from mlp.data.rows import BLOCK_FLOATS


def require_memory(floats: int, what: str, alternative: str) -> None:
    """Raise MemoryError, naming the alternative, unless this many floats fit in free memory."""
    if floats <= BLOCK_FLOATS:
        return
    needed, available = 8 * floats, psutil.virtual_memory().available
    if needed > available:
        raise MemoryError(
            f"{what} needs about {needed / 1e9:,.1f} GB of memory and {available / 1e9:,.1f} GB "
            f"is available; use {alternative}"
        )
