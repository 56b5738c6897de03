"""What tasks are planned into: stages, and the loops of each nest in them."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from autograd_core.compiler.ir.buffers import Buffer
from autograd_core.compiler.ir.tasks import Block, Nest, NumPyCall


@dataclass(eq=False, slots=True)
class Loop:
    axes: tuple[int, ...]  # the nest's loops that were merged into it, innermost last
    extent: int
    least: int  # the shortest that it can be
    strides: tuple[int, ...]  # of each load, then each store
    reduced: bool
    per_row: int = 0  # if it covers a tile, its iterations for each row
    lanes: int = 1
    copies: int = 1  # of the body, unrolled
    peeled: bool = False  # whether its last block has a body of its own
    check_every: int = 0  # blocks between checks for an interrupt, if it is long

    @property
    def block(self) -> int:
        return self.lanes * self.copies

    @property
    def overlaps(self) -> bool:
        """Whether the last block must step back over elements that are already done."""
        return bool((self.per_row or self.extent) % self.block)


@dataclass(eq=False)
class Stage(Block):
    """Tasks that run once, or for each tile of `rows`, along each nest's row loop."""

    row_loops: dict[Nest, int] = field(default_factory=dict)
    rows: int = 1
    tile: int = 1
    least: int = 1  # a remainder of fewer rows joins the tile before it
    chunks: int = 1  # the threads' units of work, fixed by size so that results never vary
    # Sums over rows go to a buffer whose first axis is the chunk; each with a nest to clear it.
    partials: dict[Buffer, Nest] = field(default_factory=dict)
    scratch_bytes: int = 0
    loops: dict[Nest, list[Loop]] = field(default_factory=dict)  # outermost first
    first_alike: dict[Nest, Nest] = field(default_factory=dict)  # whose code each nest shares


# Whose BLAS is kept on one thread while a program runs.
Limited = Literal["all", "scipy"] | None


class Plan(NamedTuple):
    steps: list[Stage | NumPyCall]
    workspace_bytes: int
    limited_blas: Limited
