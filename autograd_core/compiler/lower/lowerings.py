"""How each primitive is lowered. Elementwise ones are in cpu/operations.py; NumPy runs the rest."""

import math
from collections.abc import Sequence

import numpy as np

from autograd_core.compiler.cpu.lapack import lapack
from autograd_core.compiler.ir.buffers import BufferView
from autograd_core.compiler.ir.tasks import (
    Load,
    Lookup,
    Nest,
    Store,
    copying,
    filling,
)
from autograd_core.compiler.lower import library_calls
from autograd_core.compiler.lower.control import CONTROL_FLOW
from autograd_core.compiler.lower.lowerer import FUSED, Lowerer, Lowering, spread, temporary
from autograd_core.compiler.simplify.rewrites import worth_padding
from autograd_core.compiler.simplify.updates import update
from autograd_core.graph.node import Node, Shape
from autograd_core.graph.primitive import CONSTANT, INPUT, RESULT, Primitive
from autograd_core.ops.arithmetic import multiply
from autograd_core.ops.contraction import contract, label_sizes
from autograd_core.ops.correlation import sliding_products
from autograd_core.ops.cumulative import cumsum
from autograd_core.ops.extremes import reduce_max, reduce_min
from autograd_core.ops.gathering import gather, scatter_add
from autograd_core.ops.layout import broadcast, reduce_sum, reshape, transpose
from autograd_core.ops.slicing import coverage, embed, overwrite, take_slice
from autograd_core.transforms.capture import new_input


def _place_reshaped(to: Lowerer, node: Node) -> None:
    (x,) = node.inputs
    merges_axes = temporary(x).split(node.shape) is None
    destination = to.destination(node) if merges_axes else to.destinations.get(node)
    if destination and (unmerged := destination.split(x.shape)):
        to.destinations.setdefault(x, unmerged)


def _reshaped_view(to: Lowerer, node: Node) -> BufferView | None:
    (x,), destination = node.inputs, to.destinations.get(node)
    in_place = destination and destination.split(x.shape) == to.view(x)
    return destination if in_place else to.view(x).split(node.shape)


def _copy_reshaped(to: Lowerer, node: Node) -> None:
    unmerged = to.view(node).split(node.inputs[0].shape)
    assert unmerged, "a reshape that is no view only merges axes"
    to.put(node.inputs[0], unmerged)


def _place_transposed(to: Lowerer, node: Node) -> None:
    if destination := to.destinations.get(node):
        back = np.argsort(node.params["order"]).tolist()
        to.destinations.setdefault(node.inputs[0], destination.transposed(back))


def _place_pieces(to: Lowerer, node: Node) -> None:
    if coverage(node.shape, node.params["keys"])[1]:
        for piece, key in zip(node.inputs, node.params["keys"], strict=True):
            to.destinations.setdefault(piece, to.destination(node).sliced(key))


def _is_padding(to: Lowerer, node: Node) -> bool:
    return len(node.inputs) == 1 and worth_padding(node.shape, node.params["keys"], to.tuning)


def _load_padded(to: Lowerer, node: Node) -> Load:
    (key,) = node.params["keys"]
    return Load(to.view(node.inputs[0]).padded(node.shape, key), window=key)


def _copy_pieces(to: Lowerer, node: Node) -> None:
    disjoint, full = coverage(node.shape, node.params["keys"])
    if not full:
        to.tasks.append(filling(to.view(node), 0))
    for piece, key in zip(node.inputs, node.params["keys"], strict=True):
        to.put(piece, to.view(node).sliced(key), add=not disjoint, follows=not full)


def _place_overwritten(to: Lowerer, node: Node) -> None:
    """A chain of writes shares one array."""
    x = node.inputs[0]
    if x.primitive is overwrite and to.uses[x] == 1:
        to.destinations[x] = to.destination(node)


def _overwrite(to: Lowerer, node: Node) -> None:
    to.put(node.inputs[0], to.view(node))
    to.put(node.inputs[1], to.view(node).sliced(node.params["key"]), follows=True)


def _indexed(table: BufferView, node: Node, shape: Shape) -> tuple[BufferView, Lookup]:
    axis = node.params["axis"]
    others = [None if each == axis else each for each in range(len(shape))]
    lookup = Lookup(node.inputs[-1], table.steps[axis], table.shape[axis])
    return table.arranged(shape, others), lookup


def _scatter(to: Lowerer, node: Node, adds: bool) -> None:
    values, index = node.inputs[-2:]
    target, lookup = _indexed(to.view(node), node, values.shape)
    loads = {x: Load(to.view(x).broadcast(values.shape)) for x in (values, index)}
    store = Store(target, values, "sum" if adds else "", adds, follows=True, lookup=lookup)
    to.tasks.append(Nest(values.shape, list(loads), loads, [store]))


def _scatter_add(to: Lowerer, node: Node) -> None:
    to.tasks.append(filling(to.view(node), 0))
    _scatter(to, node, adds=True)


def _place_updated(to: Lowerer, node: Node) -> None:
    x = node.inputs[0]
    is_fresh = x.primitive.elementwise or x.primitive in (update, scatter_add)
    if is_fresh and (node in to.readers_before or to.uses[x] == 1):
        to.destinations.setdefault(x, to.destination(node))


def _update(to: Lowerer, node: Node) -> None:
    to.put(node.inputs[0], to.view(node))
    _scatter(to, node, node.params["adds"])


def _why_blas(to: Lowerer, node: Node) -> str | None:
    labels, tuning = node.params["labels"], to.tuning
    sizes = label_sizes(labels, *[x.shape for x in node.inputs])
    batch = math.prod(sizes[label] for label in set.intersection(*map(set, labels)))
    smallest, _, largest = sorted(x.size // batch for x in (node, *node.inputs))
    is_tall = largest > tuning.tall_matrix_elements
    limit = tuning.beside_tall_elements if is_tall else tuning.native_matrix_elements
    if node.inputs[0] is node.inputs[1] and node.ndim == 2:
        limit = tuning.native_symmetric_elements
    return "a large product, for BLAS" if node.dtype.kind == "f" and smallest > limit else None


def _contract(to: Lowerer, node: Node) -> None:
    *terms, of_out = labels = node.params["labels"]
    sizes = label_sizes(labels, *[x.shape for x in node.inputs])
    loops = [*of_out, *[label for label in terms[0] if label not in of_out]]
    shape = tuple(sizes[label] for label in loops)
    views = []
    for x, term in zip(node.inputs, terms, strict=True):
        axes = [term.index(label) if label in term else None for label in loops]
        views.append(to.view(x).arranged(shape, axes))
    _sum_of_products(to, node, views)


def _correlate(to: Lowerer, node: Node) -> None:
    signal, kernel = (to.view(x).broadcast(node.shape[:-1] + x.shape[-1:]) for x in node.inputs)
    shape, last = (*node.shape, kernel.shape[-1]), node.ndim - 1
    # Both of the last two loops run along the signal, unless one has a single iteration.
    sliding = [last if length > 1 else None for length in shape[-2:]]
    views = [
        x.arranged(shape, [*range(last), *ends])
        for x, ends in ((signal, sliding), (kernel, [None, last]))
    ]
    _sum_of_products(to, node, views)


def _sum_of_products(to: Lowerer, node: Node, views: Sequence[BufferView]) -> None:
    """The views have the node's axes, and then those to sum over."""
    shape = views[0].shape
    loads = {new_input(shape, node.dtype): Load(view) for view in views}
    product = Node(multiply, tuple(loads), {}, shape, node.dtype, None, None)
    reduced = tuple(range(node.ndim, len(shape)))
    store = Store(spread(to.view(node), shape, reduced), product, "sum")
    to.tasks.append(Nest(shape, [*loads, product], loads, [store], reduced))


def _running_sum(to: Lowerer, node: Node) -> None:
    nest = copying(to.view(*node.inputs), to.view(node), "sum")
    nest.stores, nest.reduced = [nest.stores[0]._replace(running=True)], (node.params["axis"],)
    to.tasks.append(nest)


LOWERINGS: dict[Primitive, Lowering] = {
    **dict.fromkeys((INPUT, CONSTANT), Lowering()),
    RESULT: Lowering(destinations=library_calls.place_result),
    lapack: Lowering(tasks=library_calls.add_call),
    **dict.fromkeys((reduce_sum, reduce_max, reduce_min), FUSED),
    take_slice: Lowering(view=lambda to, node: to.view(*node.inputs).sliced(node.params["key"])),
    broadcast: Lowering(view=lambda to, node: to.view(*node.inputs).broadcast(node.shape)),
    transpose: Lowering(
        destinations=_place_transposed,
        view=lambda to, node: to.view(*node.inputs).transposed(node.params["order"]),
    ),
    reshape: Lowering(destinations=_place_reshaped, view=_reshaped_view, tasks=_copy_reshaped),
    embed: Lowering(
        destinations=_place_pieces, fuses=_is_padding, load=_load_padded, tasks=_copy_pieces
    ),
    overwrite: Lowering(destinations=_place_overwritten, tasks=_overwrite),
    gather: FUSED._replace(
        declines=lambda to, node: None if node.inputs[0].size else "indexes an empty array",
        load=lambda to, node: Load(*_indexed(to.view(node.inputs[0]), node, node.shape)),
    ),
    scatter_add: Lowering(tasks=_scatter_add),
    update: Lowering(destinations=_place_updated, tasks=_update),
    contract: Lowering(declines=_why_blas, tasks=_contract),
    sliding_products: Lowering(tasks=_correlate),
    cumsum: Lowering(tasks=_running_sum),
    **CONTROL_FLOW,
}
