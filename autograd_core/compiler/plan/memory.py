"""Places for temporaries, reused once their last reader has run."""

from collections.abc import Sequence

from autograd_core.compiler.ir.buffers import CACHE_LINE, Buffer
from autograd_core.compiler.ir.plans import Stage
from autograd_core.compiler.ir.tasks import Task


def _padded(nbytes: int) -> int:
    """Whole cache lines; an odd number, so that like buffers do not compete for cache sets."""
    return (-(-nbytes // CACHE_LINE) | 1) * CACHE_LINE


def assign_offsets(steps: Sequence[Task | Stage], in_scratch: bool) -> int:
    """Place the steps' temporaries in the scratch, or in the workspace, and return its size."""
    buffers_of = [
        [x.buffer for x in step.reads + step.writes if not x.buffer.on_tape] for step in steps
    ]
    used = [{b: None for b in x if b.temporary and b.in_scratch == in_scratch} for x in buffers_of]
    last_use = {buffer: k for k, buffers in enumerate(used) for buffer in buffers}
    sizes: dict[Buffer, int] = {}
    spare: dict[int, list[int]] = {}
    end = 0
    for k, buffers in enumerate(used):
        for buffer in buffers:
            if buffer not in sizes:
                size = sizes[buffer] = _padded(buffer.nbytes) if buffer.shape else 8
                if spare.get(size):
                    buffer.offset = spare[size].pop()
                else:
                    buffer.offset = end + -end % min(size, CACHE_LINE)
                    end = buffer.offset + size
        for buffer in buffers:
            if last_use[buffer] == k:
                spare.setdefault(sizes[buffer], []).append(buffer.offset)
    return _padded(end)
