"""A solver that is written in operations on arrays takes the place of its node."""

from autograd_core.compiler.simplify.builder import Builder, rewrites
from autograd_core.graph.node import Node, Shape
from autograd_core.transforms.implicit import Problem, solution


@rewrites(solution)
def _inlined(
    b: Builder, shape: Shape, *operands: Node, problem: Problem, **_: object
) -> Node | None:
    return problem.traceable and b.inline(problem.traceable, *operands)[0]
