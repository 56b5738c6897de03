"""A plan made callable: machine code for its stages, memory, and the NumPy calls between.

Every step takes the same *bases*: the workspace, the arguments, the results and the constant
arrays. It returns whether the call must be run again, for a NaN that is checked or a bad index.
"""

import itertools
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from autograd_core.blas import one_blas_thread
from autograd_core.compiler.cpu.target import Target
from autograd_core.compiler.cpu.tuning import Tuning
from autograd_core.compiler.cpu.ufunc_loops import SYMBOLS
from autograd_core.compiler.emit.stage import Source
from autograd_core.compiler.ir.buffers import CACHE_LINE, Buffer, BufferView, Header
from autograd_core.compiler.ir.plans import Plan, Stage
from autograd_core.compiler.ir.tasks import NumPyCall
from autograd_core.compiler.run.machine_code import LOCK, compile_stages
from autograd_core.compiler.run.numpy_calls import Compile, Entry, computing
from autograd_core.compiler.run.runtime import runtime, thread_count
from autograd_core.transforms.capture import Graph
from autograd_core.transforms.recheck import NanSeenError

_Bases = Sequence[np.ndarray]
_Runner = Callable[..., bool]  # of one step, on the bases

# A call that outgrows its tape starts again, so growing fast wastes less. Memory that is never
# written costs nothing.
_TAPE_GROWTH, _SHORTEST_TAPE_BYTES = 4, 1 << 20

# Written out for each program: for a small one, Python would take longer to loop over the
# arguments than the native code takes to run.
_ENTRY = """
def run({args}):
    try:
        workspace = spare.pop()
    except IndexError:
        workspace = executable.new_workspace()
    {allocations}
    while (failed := {steps}) and executable.has_outgrown(workspace):
        workspace = executable.new_workspace()
    spare.append(workspace)
    return rerun({args}) if failed else ({results})
"""


class Executable:
    def __init__(
        self,
        graph: Graph,
        plan: Plan,
        sources: dict[Stage, Source],
        target: Target,
        compile_step: Compile,
    ) -> None:
        self._arguments, self._limited_blas = len(graph.inputs), plan.limited_blas
        self._results = [(node.shape, node.dtype) for node in graph.outputs]
        self._constants: dict[Buffer, int] = {}
        # The workspace holds the status word, the temporaries and then each thread's scratch.
        self._scratch = self._bytes = CACHE_LINE + plan.workspace_bytes
        self._tape_bytes = 0
        # Native code knows the places and functions only by address, so they must be kept alive.
        self._places = [np.array([*map(self._place, x.places)], np.int64) for x in sources.values()]
        with LOCK:
            symbols = SYMBOLS | runtime().symbols
            self.functions = compile_stages(list(sources.values()), target, symbols)
            records = {
                stage: [code.address, places.ctypes.data, *self._share(stage, sources[stage])]
                for stage, code, places in zip(sources, self.functions, self._places, strict=True)
            }
            self._steps: list[_Runner] = []
            for _, run in itertools.groupby(plan.steps, lambda x: isinstance(x, Stage) or x):
                steps = list(run)  # one call, or stages in a row
                if isinstance(steps[0], NumPyCall):
                    self._steps.append(self._calling(steps[0], compile_step))
                else:
                    stages = {x: records[x] for x in steps if isinstance(x, Stage)}
                    self._steps.append(_launching(stages, target.tuning))
        self._one_launch = 0 < len(sources) == len(plan.steps) and not plan.limited_blas

    def _place(self, buffer: Buffer) -> tuple[int, int]:
        """Which base a buffer is in, and at what offset."""
        if buffer.argument is not None:
            return 1 + buffer.argument, 0
        if buffer.array is None:
            return 0, CACHE_LINE + buffer.offset
        number = self._constants.setdefault(buffer, len(self._constants))
        return 1 + self._arguments + len(self._results) + number, 0

    def _share(self, stage: Stage, source: Source) -> list[int]:
        """How the stage is divided among threads, as runtime.ll's %Stage says it."""
        threads = thread_count() if stage.chunks > 1 else 1
        if threads > 1:
            runtime().start_workers()
        self._bytes = max(self._bytes, self._scratch + threads * source.scratch_bytes)
        wanted = min(threads, stage.chunks)
        return [stage.rows, stage.tile, stage.chunks, wanted, self._scratch, source.scratch_bytes]

    def new_workspace(self) -> np.ndarray:
        memory = np.empty(self._bytes + self._tape_bytes + CACHE_LINE, np.uint8)
        aligned = memory[-memory.ctypes.data % CACHE_LINE :]
        aligned[:CACHE_LINE] = 0
        header = aligned[:CACHE_LINE].view(np.int64)
        header[Header.TAPE_START // 8] = self._bytes
        header[Header.TAPE_END // 8] = self._bytes + self._tape_bytes
        return aligned

    def has_outgrown(self, workspace: np.ndarray) -> bool:
        """Whether a loop stopped for want of tape. If so, new workspaces have more."""
        needed = int(workspace[:CACHE_LINE].view(np.int64)[Header.TAPE_NEEDED // 8])
        if needed:
            self._tape_bytes = max(_TAPE_GROWTH * (needed - self._bytes), _SHORTEST_TAPE_BYTES)
        return bool(needed)

    def entry(self, rerun: Entry) -> Entry:
        """The function from arguments to results. Calls that overlap get a workspace each."""
        names = {"spare": [], "executable": self, "empty": np.empty, "rerun": rerun}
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
        limited = partial(_run_all_on_one_blas_thread, self._limited_blas == "scipy")
        names["run_all"] = limited if self._limited_blas else _run_all
        steps = f"steps[0]({bases})" if self._one_launch else f"run_all(steps, {bases})"
        exec(_ENTRY.format(args=args, allocations=allocations, steps=steps, results=results), names)
        return names.pop("run")  # type: ignore[return-value]

    def _calling(self, call: NumPyCall, compile_step: Compile) -> _Runner:
        compute = computing(call.node, compile_step)
        operands = [self._finder(view) for view in call.reads]
        results = [self._finder(view) if view else None for view in call.results]
        checked = [self._finder(view) for view in call.writes if view.buffer.checks_nan]
        # Views of the workspace alone are kept from call to call, as making them is slow.
        reusable = all(view.buffer.temporary for view in call.reads + call.writes)
        latest: tuple[np.ndarray | None, list[np.ndarray], list[np.ndarray | None]] = None, [], []

        def step(*bases: np.ndarray) -> bool:
            nonlocal latest
            workspace, given, filled = latest
            if workspace is not bases[0]:
                given = [find(bases) for find in operands]
                filled = [find(bases) if find else None for find in results]
                latest = (bases[0], given, filled) if reusable else latest
            compute(given, filled)
            return bool(checked) and any(np.isnan(find(bases).max(initial=0)) for find in checked)

        return step

    def _finder(self, view: BufferView) -> Callable[[_Bases], np.ndarray]:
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


def _launching(records: dict[Stage, list[int]], tuning: Tuning) -> _Runner:
    lengthy = any(stage.chunks > 1 or stage.cycles > tuning.gil_cycles for stage in records)
    checks = sum(stage.cycles for stage in records) > tuning.interrupt_cycles
    schedule = [len(records), lengthy, checks, *itertools.chain(*records.values())]
    return partial(runtime().launch, np.array(schedule, np.int64))


@np.errstate(all="ignore")
def _run_all(steps: Sequence[_Runner], *bases: np.ndarray) -> bool:
    try:
        return any(step(*bases) for step in steps)
    except NanSeenError:
        return True


def _run_all_on_one_blas_thread(
    only_scipy: bool, steps: Sequence[_Runner], *bases: np.ndarray
) -> bool:
    with one_blas_thread(only_scipy=only_scipy):
        return _run_all(steps, *bases)
