"""A plan made callable: machine code for its stages, memory, and the NumPy calls between.

Every step takes the same *bases*: the workspace, the arguments, the results and the constant
arrays. It returns whether it met trouble.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from autograd_core.blas import one_blas_thread
from autograd_core.compiler import blas_threads
from autograd_core.compiler.cpu.target import Target
from autograd_core.compiler.emit.stage import emit_stage
from autograd_core.compiler.ir.buffers import CACHE_LINE, Buffer, View
from autograd_core.compiler.ir.tasks import Call
from autograd_core.compiler.plan.memory import assign_offsets
from autograd_core.compiler.plan.stages import Stage
from autograd_core.compiler.run.machine_code import compile_stages
from autograd_core.compiler.run.runtime import runtime, thread_count
from autograd_core.graph.node import Node

# Shorter runs keep the GIL, which costs more to give up and take back than they last.
_WORTH_RELEASING_GIL = 10_000

# Written out for each program: for a small one, Python would take longer to loop over the
# arguments than the native code takes to run.
_ENTRY = """
def run({args}):
    try:
        workspace = spare.pop()
    except IndexError:
        workspace = executable.new_workspace()
    {allocations}
    trouble = {steps}
    spare.append(workspace)
    return on_trouble({args}) if trouble else ({results})
"""


class Executable:
    def __init__(
        self, steps: Sequence[Stage | Call], arguments: int, outputs: Sequence[Node], target: Target
    ) -> None:
        self._arguments = arguments
        self._results = [(node.shape, node.dtype) for node in outputs]
        self._constants: dict[Buffer, int] = {}
        # The workspace holds the status word, the temporaries and then each thread's scratch.
        self._scratch = self._bytes = CACHE_LINE + assign_offsets(steps, "workspace")
        stages = [step for step in steps if isinstance(step, Stage)]
        sources = [emit_stage(stage, target) for stage in stages]
        # Native code knows these two only by their addresses, so they must be kept alive.
        self.functions = compile_stages(sources, target)
        self._places = [np.array([*map(self._place, each.places)], np.int64) for each in sources]
        records = {
            stage: [function.address, places.ctypes.data, *self._share(stage, source.scratch_bytes)]
            for stage, source, function, places in zip(
                stages, sources, self.functions, self._places, strict=True
            )
        }
        self._limits_blas = blas_threads.should_limit(steps)
        self._one_launch = 0 < len(stages) == len(steps)
        self._steps: list[Callable[..., bool]] = []
        for _, run in itertools.groupby(steps, lambda step: isinstance(step, Stage) or step):
            group: list[Any] = list(run)
            if isinstance(group[0], Call):
                self._steps.append(self._calling(group[0]))
            else:
                self._steps.append(_launching({stage: records[stage] for stage in group}))

    def _place(self, buffer: Buffer) -> tuple[int, int]:
        """Which base a buffer is in, and at what offset."""
        if buffer.argument is not None:
            return 1 + buffer.argument, 0
        if buffer.array is None:
            return 0, CACHE_LINE + buffer.offset
        number = self._constants.setdefault(buffer, len(self._constants))
        return 1 + self._arguments + len(self._results) + number, 0

    def _share(self, stage: Stage, scratch_bytes: int) -> list[int]:
        """How the stage is divided among threads, as runtime.ll's %Stage says it."""
        threads = thread_count() if stage.chunks > 1 else 1
        if threads > 1:
            runtime().hire()
        self._bytes = max(self._bytes, self._scratch + threads * scratch_bytes)
        wanted = min(threads, stage.chunks)
        return [stage.rows, stage.tile, stage.chunks, wanted, self._scratch, scratch_bytes]

    def new_workspace(self) -> np.ndarray:
        memory = np.empty(self._bytes + CACHE_LINE, np.uint8)
        aligned = memory[-memory.ctypes.data % CACHE_LINE :]
        aligned[:CACHE_LINE] = 0
        return aligned

    def entry(self, on_trouble: Callable[..., Any]) -> Callable[..., tuple[Any, ...]]:
        """The function from arguments to results. Calls that overlap get a workspace each."""
        names = {"spare": [], "executable": self, "empty": np.empty, "on_trouble": on_trouble}
        args = "".join(f"arg{k}, " for k in range(self._arguments))
        bases, allocations, results = f"workspace, {args}", "", ""
        for k, (shape, dtype) in enumerate(self._results):
            names[f"dtype{k}"] = dtype
            allocations += f"result{k} = empty({shape}, dtype{k}); "
            bases += f"result{k}, "
            results += f"result{k}, " if shape else f"result{k}[()], "
        for buffer, k in self._constants.items():
            names[f"constant{k}"] = buffer.array
            bases += f"constant{k}, "
        names["steps"] = self._steps
        names["run_all"] = _run_all_on_one_blas_thread if self._limits_blas else _run_all
        steps = f"steps[0]({bases})" if self._one_launch else f"run_all(steps, {bases})"
        exec(_ENTRY.format(args=args, allocations=allocations, steps=steps, results=results), names)
        return names.pop("run")  # type: ignore[return-value]

    def _calling(self, call: Call) -> Callable[..., bool]:
        function = call.function
        operands = [self._finder(view) for view in call.reads]
        results = [self._finder(view) if view else lambda bases: None for view in call.results]
        watched = [k for k, view in enumerate(call.results) if view and view.buffer.watched]

        reusable = all(view.buffer.temporary for view in call.reads + call.writes)
        latest: tuple[Any, ...] = (None,)

        def step(*bases: Any) -> bool:
            nonlocal latest
            found = latest
            if found[0] is not bases[0]:
                found = bases[0], *[[find(bases) for find in each] for each in (operands, results)]
                latest = found if reusable else latest
            _, given, arrays = found
            function(given, arrays)
            return bool(watched) and any(np.isnan(arrays[k].max(initial=0)) for k in watched)

        return step

    def _finder(self, view: View) -> Callable[[Sequence[Any]], Any]:
        """What makes the view's ndarray from the bases of one call."""
        shape, dtype = view.shape, view.buffer.dtype
        base, start = self._place(view.buffer)
        if 0 in shape:
            return lambda bases: np.empty(shape, dtype)
        if not view.buffer.temporary and view == view.buffer.whole():
            return lambda bases: np.asarray(bases[base])
        offset = start + view.offset * dtype.itemsize
        strides = tuple(stride * dtype.itemsize for stride in view.strides)
        return lambda bases: np.ndarray(shape, dtype, np.asarray(bases[base]), offset, strides)


def _launching(records: dict[Stage, list[int]]) -> Callable[..., bool]:
    lengthy = any(stage.chunks > 1 or stage.cycles > _WORTH_RELEASING_GIL for stage in records)
    schedule = [len(records), lengthy, *itertools.chain(*records.values())]
    return partial(runtime().launch, np.array(schedule, np.int64))


@np.errstate(all="ignore")
def _run_all(steps: Sequence[Callable[..., bool]], *bases: Any) -> bool:
    return any(step(*bases) for step in steps)


def _run_all_on_one_blas_thread(steps: Sequence[Callable[..., bool]], *bases: Any) -> bool:
    with one_blas_thread():
        return _run_all(steps, *bases)
