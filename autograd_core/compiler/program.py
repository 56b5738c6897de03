"""A compiled graph: simplify, lower, plan, emit, and then run."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from autograd_core.compiler import loop_rewrites, rewrites, target  # noqa: F401  (they register)
from autograd_core.compiler.emit.stage import emit_stage
from autograd_core.compiler.lower import lower
from autograd_core.compiler.machine_code import compile_stages
from autograd_core.compiler.masks import needless_masks
from autograd_core.compiler.memory import assign_offsets
from autograd_core.compiler.runtime import runtime, thread_count
from autograd_core.compiler.simplify import rebuilt
from autograd_core.compiler.stages import Stage, plan
from autograd_core.compiler.tasks import Call
from autograd_core.compiler.vectors import prepare
from autograd_core.compiler.views import CACHE_LINE, Buffer, View
from autograd_core.graph.node import Node, Shape
from autograd_core.transforms.capture import Graph
from autograd_core.transforms.loop import loop
from autograd_core.transforms.recording import handed_out

# Shorter runs keep the GIL, which costs more to give up and take back than they last.
_WORTH_RELEASING_GIL = 10_000


def _unsupported_dtype(graph: Graph) -> np.dtype | None:
    dtypes = {node.dtype for node in graph.nodes} - {None}
    odd = [dtype for dtype in dtypes if dtype.kind == "f" and dtype.itemsize not in (4, 8)]
    bodies = [
        node.params["body"] for node in graph.nodes if node.dtype is None and "body" in node.params
    ]
    return next(itertools.chain(odd, filter(None, map(_unsupported_dtype, bodies))), None)


def _simplified(graph: Graph, needless: set[Node]) -> Graph:
    graph = rebuilt(graph, needless)
    if any(node.primitive is loop for node in graph.nodes):
        # What one scan no longer reads, the scan before it need no longer compute.
        graph = rebuilt(rebuilt(graph))
    return graph


def _external(node: Node, position: int, strides: Shape | None = None) -> View:
    buffer = Buffer(node.shape, node.dtype, argument=position)
    if strides is None:
        buffer.lay_out(range(node.ndim), dense=True)
    else:
        buffer.strides = tuple(stride // node.dtype.itemsize for stride in strides)
    return buffer.whole()


class Program:
    """`run(*args)` gives the graph's outputs as fresh arrays and NumPy scalars.

    It trusts each argument to be an ndarray with its input's shape and dtype and these
    `strides`, or a scalar of that dtype.
    """

    run: Callable[..., tuple[Any, ...]]

    def __init__(self, graph: Graph, strides: Sequence[Shape], careful: bool = False) -> None:
        self._graph, self._strides = graph, strides
        self._steps: list[Stage | Call] = []
        if _unsupported_dtype(graph):
            self.run = self._in_numpy
            return
        needless = set() if careful else needless_masks(graph)
        self._hopeful = bool(needless)
        simple = _simplified(graph, needless)
        inputs = list(map(_external, simple.inputs, itertools.count(), strides))
        outputs = list(map(_external, simple.outputs, itertools.count(len(inputs))))
        for view in outputs:
            view.buffer.watched = self._hopeful and view.buffer.dtype.kind == "f"
        self._target = target.current()
        self._steps = plan(prepare(lower(simple, inputs, outputs), self._target))
        self._places: list[np.ndarray] = []  # native code knows these only by their addresses
        self._spare: list[np.ndarray] = []  # workspaces, one for each call that has overlapped
        self.run = self._assemble()

    def _in_numpy(self, *args: Any) -> tuple[Any, ...]:
        with np.errstate(all="ignore"):
            return tuple(map(handed_out, self._graph.run([np.asarray(arg)[()] for arg in args])))

    @cached_property
    def _careful(self) -> Callable[..., tuple[Any, ...]]:
        """What runs after a report: of a NaN that a mask might remove, or else of a bad index."""
        if self._hopeful:
            return Program(self._graph, self._strides, careful=True).run
        return self._in_numpy

    def _place(self, buffer: Buffer) -> tuple[int, int]:
        """A buffer's base (the workspace, an argument, or the null address) and its offset."""
        if buffer.argument is not None:
            return buffer.argument + 1, 0
        if buffer.array is None:
            return 0, CACHE_LINE + buffer.offset  # after the status word
        if id(buffer.array) not in self._constants:
            self._constants[id(buffer.array)] = len(self._constants), buffer.array
        return self._first_constant + self._constants[id(buffer.array)][0], 0

    def _schedules(self) -> dict[Stage, list[int]]:
        """Compile the stages, and describe each as runtime.ll reads it."""
        stages = [step for step in self._steps if isinstance(step, Stage)]
        sources = [emit_stage(stage, self._target) for stage in stages]
        functions = self.functions = compile_stages(sources, self._target)
        scratch = self._bytes = CACHE_LINE + assign_offsets(self._steps, "workspace")
        records = {}
        for stage, source, function in zip(stages, sources, functions, strict=True):
            places = np.array([self._place(buffer) for buffer in source.places], np.int64)
            self._places.append(places)
            threads = 1
            if stage.chunks > 1 and thread_count() > 1:
                runtime().hire()
                threads = thread_count()
            self._bytes = max(self._bytes, scratch + threads * source.scratch_bytes)
            records[stage] = [function.address, places.ctypes.data, stage.rows, stage.tile]
            records[stage] += [
                stage.chunks,
                min(threads, stage.chunks),
                scratch,
                source.scratch_bytes,
            ]
        return records

    def _assemble(self) -> Callable[..., tuple[Any, ...]]:
        """The function that allocates the results and runs the steps.

        It is written out for this program, because for small ones a loop in Python over the
        arguments would take longer than the native code.
        """
        graph = self._graph
        self._constants: dict[int, tuple[int, np.ndarray]] = {}
        self._first_constant = 1 + len(graph.inputs) + len(graph.outputs)
        records = self._schedules()
        steps: list[Callable[..., Any]] = []
        for native, run in itertools.groupby(self._steps, lambda step: isinstance(step, Stage)):
            if native:
                stages = list(run)
                lengthy = any(s.chunks > 1 or s.cycles > _WORTH_RELEASING_GIL for s in stages)
                fields = [len(stages), lengthy, *[x for stage in stages for x in records[stage]]]
                steps.append(partial(runtime().launch, np.array(fields, np.int64)))
            else:
                steps += map(self._calling, run)
        constants = [array for _, array in self._constants.values()]
        args = "".join(f"a{k}, " for k in range(len(graph.inputs)))
        results = [f"r{k}" for k in range(len(graph.outputs))]
        bases = f"work, {args}" + ", ".join([*results, *[f"c{k}" for k in range(len(constants))]])
        lines = [
            f"def run({args}):",
            "    try:",
            "        work = spare.pop()",
            "    except IndexError:",
            "        work = program._workspace()",
            *[f"    r{k} = empty({node.shape}, d{k})" for k, node in enumerate(graph.outputs)],
            f"    trouble = {' or '.join(f's{k}({bases})' for k in range(len(steps))) or False}",
            "    spare.append(work)",
            "    if trouble:",
            f"        return program._careful({args})",
            f"    return ({''.join(r + (', ' if n.shape else '[()], ') for r, n in zip(results, graph.outputs, strict=True))})",
        ]
        names: dict[str, Any] = {"spare": self._spare, "program": self, "empty": np.empty}
        for prefix, items in (
            ("s", steps),
            ("c", constants),
            ("d", [n.dtype for n in graph.outputs]),
        ):
            names.update({f"{prefix}{k}": item for k, item in enumerate(items)})
        exec("\n".join(lines), names)
        return names["run"]

    def _workspace(self) -> np.ndarray:
        memory = np.empty(self._bytes + CACHE_LINE, np.uint8)
        aligned = memory[-memory.ctypes.data % CACHE_LINE :]
        aligned[:CACHE_LINE] = 0
        return aligned

    def _calling(self, call: Call) -> Callable[..., bool]:
        operands = [self._finder(view) for view in call.reads]
        results = [view and self._finder(view) for view in call.results]

        watched = [k for k, view in enumerate(call.results) if view and view.buffer.watched]

        @np.errstate(all="ignore")
        def step(*bases: Any) -> bool:
            arrays = [find and find(bases) for find in results]
            call.function([find(bases) for find in operands], arrays)
            return any(np.isnan(arrays[k].max(initial=0)) for k in watched)

        return step

    def _finder(self, view: View) -> Callable[[Sequence[Any]], np.ndarray]:
        """What makes the view's ndarray from the bases of one call."""
        buffer = view.buffer
        base, start = self._place(buffer)
        if 0 in view.shape:
            return lambda bases: np.empty(view.shape, buffer.dtype)
        if not buffer.temporary and view == buffer.whole():
            return lambda bases: np.asarray(bases[base])
        size = buffer.dtype.itemsize
        layout = start + view.offset * size, [stride * size for stride in view.strides]
        return lambda bases: np.ndarray(view.shape, buffer.dtype, np.asarray(bases[base]), *layout)

    def report(self) -> str:
        """What runs natively, what runs in NumPy, and why."""
        if dtype := _unsupported_dtype(self._graph):
            return f"NumPy: everything, because there is no native code for {dtype}"
        lines = Counter(map(_describe, self._steps))
        return "\n".join(line + f" ({count} times)" * (count > 1) for line, count in lines.items())


def _describe(step: Stage | Call) -> str:
    if isinstance(step, Call):
        shapes = ", ".join(str(x.shape) for x in step.node.inputs[:4])
        return f"NumPy: {step.node.primitive.name} of {shapes}: {step.reason}"
    line = f"native: {len(step.tasks)} loop{'s' * (len(step.tasks) > 1)}"
    if step.row_loops:
        line += f" over {step.rows} rows, in tiles of {step.tile} and {step.chunks} chunk{'s' * (step.chunks > 1)}"
    return line


def break_even(graph: Graph) -> float:
    """Roughly how many calls it takes for compiling `graph` to pay."""
    compiling, saving = 15e-3, 5e-6
    for node in graph.nodes:
        if node.inputs:
            compiling += 4e-4 if node.shape else 4e-5
            saving += 3e-6 + 1e-9 * node.size
        if node.primitive is loop:
            saving += 3e-6 * node.params["length"] * len(node.params["body"].nodes)
    return compiling / saving
