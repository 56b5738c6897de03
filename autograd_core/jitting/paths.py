"""Answering Python when it asks a capture for a value, as `if`, `int` and a boolean index do.

The value is computed for one call, and the graph gets the condition that it is the same again. The
answers make a *path*, and each path that is met has its own compiled version.
"""

import contextvars
import functools
import inspect
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from autograd_core.graph.node import Node, walk
from autograd_core.graph.primitive import RESULT
from autograd_core.graph.tensor import Tensor, handle
from autograd_core.guards.refusal import Line, NeedsPlainCall, Refusal, users_frame
from autograd_core.guards.tracing import untraced
from autograd_core.transforms.capture import Graph, Kind, unclaimed
from autograd_core.transforms.faults import CheckedCapture
from autograd_core.typing import Array

# A Python loop that asks more often is better written with `while_loop`, if it ends at all.
MOST_QUESTIONS = 10_000
ADVICE = (
    "Write ag.cond or np.where for an `if`, ag.while_loop for a `while`, np.where for a boolean "
    "index, and np.asarray(a, like=i)[i] for a[i]."
)


class Answer(NamedTuple):
    line: Line | None
    digest: int


class Path(NamedTuple):
    answers: list[Answer]
    graph: Graph  # from a call's inputs to whether it gets the same answers


class AnsweringCapture(CheckedCapture):
    """Answers for the call whose inputs are the `examples`. If there are none, it refuses."""

    def __init__(self, examples: Sequence[object] | None) -> None:
        super().__init__(compiling=True)
        self.examples = examples
        self.answers: list[Answer] = []
        self.refusal: Refusal | None = None  # kept, since a bare `except` would swallow it
        self._values: dict[Node, np.ndarray] = {}
        self._guards: list[Node] = []

    def graph_of(self, function: Callable[..., Sequence[Array]], kinds: Sequence[Kind]) -> Graph:
        def with_examples(*inputs: Tensor) -> Sequence[Array]:
            pairs = zip(inputs, self.examples or (), strict=False)
            self._values = {x.node: np.asarray(example)[()] for x, example in pairs}
            return function(*inputs)

        try:
            return super().graph_of(with_examples, kinds)
        finally:  # the graph refers to this trace, and must not keep the data alive
            self.examples, self._values = None, {}
            if refusal := self.refusal:
                self.refusal = None
                raise refusal

    @untraced
    def answer(self, node: Node) -> np.ndarray:
        self.require_open()
        line = users_frame(inspect.currentframe())
        try:
            value = self._value_for(node, line)
        except Refusal as refusal:
            self.refusal = self.refusal or refusal
            raise
        self.answers.append(Answer(line, hash(value.tobytes())))
        with unclaimed(), np.errstate(all="ignore"):
            self._require(handle(node) == value)
            self._guards.append(self.output(self.conditions[-1]))
        return value

    def answered(self) -> set[Node]:
        return set(walk(self._guards))

    def require_same_answers(self, changes: Mapping[Node, Array]) -> None:
        values = dict(changes)
        for node in walk(self._guards):
            if node in values or values.keys().isdisjoint(node.inputs):
                continue
            operands = [values.get(x, handle(x) if x.trace else x.value) for x in node.inputs]
            if node.primitive is RESULT:
                values[node] = operands[0][node.params["index"]]
            else:
                values[node] = node.primitive.apply(operands, node.params)
        for guard in filter(values.__contains__, self._guards):
            self._require(values[guard])

    def _value_for(self, node: Node, line: Line | None) -> np.ndarray:
        if self.examples is None:
            raise NeedsPlainCall("A plain call must show that this path is pure.", line)
        if len(self.answers) >= MOST_QUESTIONS:
            raise Refusal(f"It asks for over {MOST_QUESTIONS} values. {ADVICE}", line)
        # Apart from the capture's own context, and from the function's `try` and `np.errstate`.
        compute = contextvars.Context().run
        try:
            if compute(self._computed, self.output(self.conditions_so_far())):
                return np.array(compute(self._computed, node))
        except Exception as error:
            raise Refusal(f"{type(error).__name__}: {error}", line) from None
        raise Refusal("It meets a floating-point fault that Python may raise.", line)

    @np.errstate(all="ignore")
    def _computed(self, wanted: Node) -> np.ndarray:
        """The node's value for the examples. Each is computed once, however much is asked."""
        values, waiting = self._values, [wanted]
        while waiting:
            if missing := [x for x in waiting[-1].inputs if x not in values]:
                waiting += missing
            elif (node := waiting.pop()) not in values:
                operands = [values[x] for x in node.inputs]
                if node.primitive is RESULT:
                    values[node] = operands[0][node.params["index"]]
                else:
                    values[node] = (
                        node.primitive(*operands, **node.params) if operands else node.value
                    )
        return values[wanted]

    def path(self, inputs: Sequence[Node]) -> Path | None:
        if not self._guards:
            return None
        holds = functools.reduce(operator.and_, map(handle, self._guards))
        return Path(self.answers, Graph(inputs, [holds.node]))
