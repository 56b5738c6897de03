"""A compiled graph, and the passes that make it: simplify, lower, plan, emit."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from autograd_core.compiler.cpu import target
from autograd_core.compiler.ir.buffers import Buffer, View
from autograd_core.compiler.ir.tasks import Call
from autograd_core.compiler.lower.lowering import lower
from autograd_core.compiler.plan.stages import Stage, plan
from autograd_core.compiler.plan.vectors import prepare
from autograd_core.compiler.run.executable import Executable
from autograd_core.compiler.run.machine_code import LOCK
from autograd_core.compiler.simplify import rewrites, scans  # noqa: F401  (they register)
from autograd_core.compiler.simplify.builder import rebuilt
from autograd_core.compiler.simplify.masks import needless_masks
from autograd_core.graph.node import Node, Shape
from autograd_core.ops.elementwise import mask
from autograd_core.transforms.capture import Graph
from autograd_core.transforms.loop import loop
from autograd_core.transforms.recording import handed_out

Run = Callable[..., tuple[Any, ...]]


class Program:
    """`run(*args)` gives the graph's outputs as fresh arrays and NumPy scalars.

    It trusts each argument to be an ndarray with its input's shape and dtype and these
    `strides`, or a scalar of that dtype. A `careful` program keeps every mask (see masks.py).
    """

    def __init__(self, graph: Graph, strides: Sequence[Shape], careful: bool = False) -> None:
        self.run: Run = partial(_in_numpy, graph)
        kinds = set(_kinds(graph))
        for _, dtype in kinds:
            if dtype is not None and dtype.kind == "f" and dtype.itemsize not in (4, 8):
                self._report = f"NumPy: everything, because there is no native code for {dtype}"
                return
        primitives = {primitive for primitive, _ in kinds}
        needless = needless_masks(graph) if mask in primitives and not careful else set()
        simple = rebuilt(graph, needless)
        if loop in primitives:
            # What one scan no longer reads, the scan before it need no longer compute.
            simple = rebuilt(rebuilt(simple))
        inputs = list(map(_external, simple.inputs, itertools.count(), strides))
        outputs = list(map(_external, simple.outputs, itertools.count(len(inputs))))
        for view in outputs:
            view.buffer.watched = bool(needless) and view.buffer.dtype.kind == "f"
        processor = target.current()
        steps = plan(prepare(lower(simple, inputs, outputs), processor))
        # Trouble is a NaN that a mask might remove, or else a bad index, for NumPy to name.
        on_trouble = _careful(graph, strides) if needless else self.run
        with LOCK:
            self.executable = Executable(steps, len(inputs), simple.outputs, processor)
        self.run = self.executable.entry(on_trouble)
        self._report = _describe(steps)

    def report(self) -> str:
        """What runs natively, what runs in NumPy, and why."""
        return self._report


def _kinds(graph: Graph) -> Iterator[tuple[Any, Any]]:
    """The primitives and dtypes that occur in the graph, and in those within it."""
    yield from {(node.primitive, node.dtype) for node in graph.nodes}
    for node in graph.nodes:
        if node.dtype is None and "body" in node.params:
            yield from _kinds(node.params["body"])


@np.errstate(all="ignore")
def _in_numpy(graph: Graph, *args: Any) -> tuple[Any, ...]:
    return tuple(map(handed_out, graph.run([np.asarray(arg)[()] for arg in args])))


def _careful(graph: Graph, strides: Sequence[Shape]) -> Run:
    program = cache(partial(Program, graph, strides, careful=True))
    return lambda *args: program().run(*args)


def _external(node: Node, position: int, strides: Shape | None = None) -> View:
    buffer = Buffer(node.shape, node.dtype, argument=position)
    if strides is None:
        buffer.lay_out(range(node.ndim), dense=True)
    else:
        buffer.strides = tuple(stride // node.dtype.itemsize for stride in strides)
    return buffer.whole()


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}" + "s" * (count != 1)


def _describe(steps: Sequence[Stage | Call]) -> str:
    lines: Counter[str] = Counter()
    for step in steps:
        if isinstance(step, Call):
            shapes = ", ".join(str(x.shape) for x in step.node.inputs[:4])
            lines[f"NumPy: {step.node.primitive.name} of {shapes}: {step.reason}"] += 1
        elif step.row_loops:
            work = f"{_counted(len(step.tasks), 'loop')} over {step.rows} rows"
            lines[f"native: {work}, {step.tile} at a time, {_counted(step.chunks, 'chunk')}"] += 1
        else:
            lines[f"native: {_counted(len(step.tasks), 'loop')}"] += 1
    return "\n".join(line + f" ({count} times)" * (count > 1) for line, count in lines.items())


def break_even(graph: Graph) -> float:
    """Roughly how many calls it takes for compiling `graph` to pay."""
    compiling, saving = 15e-3, 5e-6
    for node in graph.nodes:
        if node.inputs:
            compiling += 4e-4 if node.shape else 3e-5
            saving += 3e-6 + 1e-9 * node.size
        if node.primitive is loop:
            saving += 3e-6 * node.params["length"] * len(node.params["body"].nodes)
    return compiling / saving
