"""Places for temporaries, reused once their last reader has run."""

from collections.abc import Sequence
from typing import Any

from autograd_core.compiler.ir.buffers import CACHE_LINE, Buffer


def padded(nbytes: int) -> int:
    """Whole cache lines; an odd number, so that like buffers do not compete for cache sets."""
    return (-(-nbytes // CACHE_LINE) | 1) * CACHE_LINE


def assign_offsets(steps: Sequence[Any], area: str) -> int:
    """Give an offset to each temporary of `area` that the steps use, and return the area's size."""
    used = [
        {
            v.buffer: None
            for v in step.reads + step.writes
            if v.buffer.area == area and v.buffer.temporary
        }
        for step in steps
    ]
    last_use = {buffer: k for k, buffers in enumerate(used) for buffer in buffers}
    sizes: dict[Buffer, int] = {}
    spare: dict[int, list[int]] = {}
    end = 0
    for k, buffers in enumerate(used):
        for buffer in buffers:
            if buffer not in sizes:
                size = sizes[buffer] = padded(buffer.nbytes) if buffer.shape else 8
                if spare.get(size):
                    buffer.offset = spare[size].pop()
                else:
                    buffer.offset = end + -end % min(size, CACHE_LINE)
                    end = buffer.offset + size
        for buffer in buffers:
            if last_use[buffer] == k:
                spare.setdefault(sizes[buffer], []).append(buffer.offset)
    return padded(end)
