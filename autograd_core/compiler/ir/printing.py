"""Each form between the passes as text."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence

from autograd_core.compiler.ir.buffers import Buffer
from autograd_core.compiler.ir.plans import Plan, Stage
from autograd_core.compiler.ir.tasks import (
    Block,
    Branch,
    LibraryCall,
    Load,
    Nest,
    NumPyCall,
    Scan,
    Steps,
    Store,
    Task,
)
from autograd_core.graph.node import Node
from autograd_core.graph.primitive import CONSTANT
from autograd_core.transforms.capture import Graph


def show(form: Graph | Sequence[Task] | Plan) -> str:
    """A graph, the tasks that it is lowered to, or their plan."""
    printer = _Printer()
    if isinstance(form, Graph):
        return "\n".join(printer.graph(form))
    return "\n".join(printer.tasks(form.steps if isinstance(form, Plan) else form))


def summary(plan: Plan) -> str:
    """A line for each kind of step."""
    lines = Counter(map(_heading, plan.steps))
    return "\n".join(line + f" ({count} times)" * (count > 1) for line, count in lines.items())


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}" + "s" * (count != 1)


def _heading(step: Stage | NumPyCall) -> str:
    if isinstance(step, NumPyCall):
        shapes = ", ".join(str(x.shape) for x in step.node.inputs[:4])
        return f"NumPy: {step.node.primitive.name} of {shapes}: {step.reason}"
    tiles = f" over {step.rows} rows, {step.tile} at a time, {_counted(step.chunks, 'chunk')}"
    return f"native: {_counted(len(step.tasks), 'loop')}" + tiles * bool(step.row_loops)


def _typed(name: str, value: Node | Buffer) -> str:
    return name if value.dtype is None else f"{name}: {value.dtype}{list(value.shape)}"


class _Printer:
    def __init__(self) -> None:
        self.numbers: dict[str, dict[Hashable, int]] = {}

    def name(self, prefix: str, thing: Hashable) -> str:
        numbers = self.numbers.setdefault(prefix, {})
        return f"{prefix}{numbers.setdefault(thing, len(numbers))}"

    def value(self, node: Node) -> str:
        if node.primitive is CONSTANT:
            return self.name("const", node) if node.shape else str(node.value)
        return self.name("v" if node.inputs else "x", node)

    def buffer(self, buffer: Buffer) -> str:
        if buffer.argument is not None:
            return f"arg{buffer.argument}"
        return self.name("tmp" if buffer.temporary else "const", buffer)

    def graph(self, graph: Graph, indent: str = "") -> Iterator[str]:
        yield f"{indent}graph({', '.join(_typed(self.value(x), x) for x in graph.inputs)})"
        for node in [node for node in graph.nodes if node.inputs]:
            bodies = [each for each in node.params.values() if isinstance(each, Graph)]
            params = [f"{k}={v}" for k, v in node.params.items() if not isinstance(v, Graph)]
            operands = ", ".join([*map(self.value, node.inputs), *params])
            yield f"{indent}  {_typed(self.value(node), node)} = {node.primitive.name}({operands})"
            for body in bodies:
                yield from self.graph(body, indent + "    ")
        yield f"{indent}  return {', '.join(map(self.value, graph.outputs))}"

    def tasks(
        self, tasks: Sequence[Task | Stage], stage: Stage | None = None, indent: str = ""
    ) -> Iterator[str]:
        for task in tasks:
            if isinstance(task, Nest):
                yield from (indent + line for line in self.nest(task, stage))
            elif isinstance(task, Stage):
                yield _heading(task)
                for buffer in {x.buffer: None for x in task.writes if x.buffer.temporary}:
                    area = "scratch" if buffer.in_scratch else "workspace"
                    yield f"  {_typed(self.buffer(buffer), buffer)} in {area}"
                yield from self.tasks(task.tasks, task, "  ")
            elif isinstance(task, Block):
                yield indent + self.block(task)
                yield from self.tasks(task.tasks, stage, indent + "  ")
            else:
                reads, writes = (
                    [self.buffer(x.buffer) for x in y] for y in (task.reads, task.writes)
                )
                what = task.symbol if isinstance(task, LibraryCall) else _heading(task)
                yield f"{indent}{what}; {', '.join(reads)} -> {', '.join(writes)}"

    def block(self, block: Block) -> str:
        if isinstance(block, Branch):
            return f"if {'not ' * (not block.when)}{self.element(Load(block.flag), {})}"
        if not isinstance(block, Scan | Steps):
            return "with a tape"
        if isinstance(block, Scan):
            count = f"of {block.length}"
        else:
            count = f"while {self.element(Load(block.flag), {})}" if block.flag else "as often"
        return f"{self.name('scan', block)} {count}" + " back" * block.reverse

    def nest(self, nest: Nest, stage: Stage | None) -> Iterator[str]:
        loops = [f"i{axis} < {extent}" for axis, extent in enumerate(nest.shape)]
        if stage:
            loops = [
                "".join(f"i{axis}" for axis in x.axes)
                + f" < {x.extent}"
                + f" in {x.lanes} lanes" * (x.lanes > 1)
                + f" unrolled {x.copies}" * (x.copies > 1)
                for x in stage.loops[nest]
            ]
        yield f"for {', '.join(loops)}" if loops else "once"
        names: dict[Node, str] = {}
        for node in nest.nodes:
            load = nest.loads.get(node)
            names[node] = self.element(load, names) if load else self.value(node)
            if node.inputs and not load:
                operands = ", ".join(names[x] for x in node.inputs)
                yield f"  {names[node]} = {node.primitive.name}({operands})"
        for store in nest.stores:
            target, value = self.element(store, names), names[store.value]
            terms = f"{target}, {value}" if store.accumulate else value
            yield (
                f"  {target} = {'running ' * store.running}{store.combine}({terms})"
                if store.combine
                else f"  {target} = {value}"
            )

    def element(self, access: Load | Store, names: dict[Node, str]) -> str:
        view, lookup = access.view, access.lookup
        moves = [(f"i{axis}", step) for axis, step in enumerate(view.steps)]
        moves += [(f"{self.name('scan', scan)}.{k}", step) for (scan, k), step in view.counters]
        moves += [(names[lookup.node], lookup.step)] if lookup else []
        terms = [[str(start)] * bool(start) for start in view.origin]
        for name, step in moves:
            if step:
                terms[step[0]].append(name if step[1] == 1 else f"{step[1]} {name}")
        text = f"{self.buffer(view.buffer)}[{', '.join(' + '.join(x) or '0' for x in terms)}]"
        return text + " or 0" * bool(isinstance(access, Load) and access.window)
