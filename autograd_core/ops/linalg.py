"""Linear systems, inverses and the Cholesky and QR factors, by LAPACK.

Operands are stacks of matrices of one dtype, whose leading axes broadcast. For complex ones, a rule
is the real one with `adjoint`s for transposes, at the conjugates of the operand and the results.
"""

from collections.abc import Callable, Sequence

import numpy as np

from autograd_core.graph.node import Node, Shape
from autograd_core.graph.primitive import Live, Primitive, Send
from autograd_core.ops import factoring
from autograd_core.ops.complex import adjoint, conj
from autograd_core.ops.elementwise import align_batched, broadcast_shape, is_complex, mask, where
from autograd_core.ops.layout import expand, send_unbroadcast, with_rank
from autograd_core.typing import Array, Function


def on_matrices(
    name: str, evaluate: Function, infer: Function, pullback: Function, **traits: bool
) -> Primitive:
    """A primitive on the last two axes of its operands."""

    def batch(args: Sequence[Array], batched: Sequence[bool], **params: object) -> Array:
        return primitive(*align_batched(args, batched), **params)

    primitive = Primitive(name, evaluate, infer, pullback, batch, on_matrices=True, **traits)
    return primitive


def like_first(a: Node, *others: Node) -> tuple[Shape, np.dtype]:
    return broadcast_shape(a.shape, *[other.shape for other in others]), a.dtype


def live_over(live: Live, shape: Shape, axes: int) -> Live:
    """Whether any element along `axes` is live; the axes stay, with length one."""
    return None if live is None else np.any(with_rank(live, len(shape)), axes, keepdims=True)


def live_matrices(*lives: Live) -> Live:
    """Which matrices of a stack are live in any of `lives`, which have two axes for each."""
    found = None
    for live in lives:
        if live is None:
            return None
        here = np.any(with_rank(live, 2), (-2, -1), keepdims=True)
        found = here if found is None else found | here
    return found


def masked(live: Live, x: Array) -> Array:
    return x if live is None else mask(live, x)


def send_matrices(send: Send, operand: Node, share: Array, live: Live) -> None:
    if operand.trace is not None:
        live = None if live is None else with_rank(live, share.ndim)
        send_unbroadcast(send, operand, masked(live, share), live, share.shape)


def nan_where(condition: Array, dtype: np.dtype) -> Array:
    """A factor that is NaN where a derivative does not exist, and 1 elsewhere."""
    return where(condition, dtype.type(np.nan), dtype.type(1))


# Its results are optional last operands of solve and inverse, and those of slogdet. They are
# only a shortcut to the value and take no cotangent; the compiler merges equal calls.
factorise = on_matrices(
    "factorise",
    factoring.factorise,
    lambda a: [(a.shape, a.dtype), (a.shape[:-1], np.dtype(np.int32))],
    lambda *_: None,
    multiple=True,
    takes_complex=True,
)


def _solve_infer(a: Node, b: Node, *factors: Node, **form: bool) -> tuple[Shape, np.dtype]:
    return (*broadcast_shape(a.shape[:-2], b.shape[:-2]), *b.shape[-2:]), a.dtype


def _solve_pullback(node: Node, g: Array, live: Live, send: Send) -> None:
    a, b, *factors = node.inputs
    transposed = node.params["transposed"]
    columns = live_over(live, node.shape, -2)
    form = {**node.params, "transposed": not transposed}
    by_b = solve(a.value, g, *[each.value for each in factors], **form)
    by_b = masked(columns, by_b)
    send_matrices(send, b, by_b, columns)
    if a.trace is not None:
        share = -by_b @ masked(columns, node.value).mT
        send_matrices(send, a, share.mT if transposed else share, live_matrices(live))


# Solves a @ x = b, or a.T @ x = b if `transposed`. With `lower`, a is zero above its diagonal.
solve = on_matrices(
    "solve", factoring.solve, _solve_infer, _solve_pullback, can_raise=True, takes_complex=True
)


def unary_pullback(rule: Callable[[Array, Array], Array]) -> Callable[..., None]:
    """The pullback of a primitive from one matrix to another, from rule(g, out)."""

    def pullback(node: Node, g: Array, live: Live, send: Send) -> None:
        send_matrices(send, node.inputs[0], rule(g, node.value), live_matrices(live))

    return pullback


inverse = on_matrices(
    "inv",
    factoring.inverse,
    lambda a, *factors: like_first(a),
    unary_pullback(lambda g, out: -(out.mT @ g @ out.mT)),
    can_raise=True,
    takes_complex=True,
)


def _halved_lower(x: Array) -> Array:
    size = x.shape[-1]
    return x * (np.tri(size, dtype=x.dtype) - np.eye(size, dtype=x.dtype) / 2)


def _cholesky_rule(g: Array, factor: Array) -> Array:
    half = solve(factor, _halved_lower(factor.mT @ g), transposed=True, lower=True)
    return solve(conj(factor), half.mT, transposed=True, lower=True).mT


# The operand is Hermitian, and only the Hermitian part of its cotangent counts.
cholesky = on_matrices(
    "cholesky",
    np.linalg.cholesky,
    like_first,
    unary_pullback(_cholesky_rule),
    can_raise=True,
    takes_complex=True,
)


def _qr(a: np.ndarray, complete: bool) -> tuple[np.ndarray, ...]:
    q, r = np.linalg.qr(a, "complete" if complete else "reduced")
    rank = min(a.shape[-2:])
    return q[..., :rank], r[..., :rank, :], q[..., rank:]


def _qr_infer(a: Node, complete: bool) -> list[tuple[Shape, np.dtype]]:
    *stack, rows, columns = a.shape
    rank = min(rows, columns)
    shapes = (rows, rank), (rank, columns), (rows, rows - rank if complete else 0)
    return [((*stack, *shape), a.dtype) for shape in shapes]


def _qr_pullback(node: Node, g: dict[int, Array], live: dict[int, Live], send: Send) -> None:
    (a,) = node.inputs
    q, r = map(conj, node.value[:2])
    rank = q.shape[-1]
    by_q = g[0] if 0 in g else expand(a.dtype.type(0), q.shape)
    by_r = np.triu(g[1]) if 1 in g else expand(a.dtype.type(0), r.shape)
    # Columns past the leading square are q.T @ a, and take no part in choosing q.
    wide = rank < a.shape[-1]
    if wide:
        by_q = by_q + conj(a.value)[..., rank:] @ adjoint(by_r[..., rank:])
    square = r[..., :rank]
    lower = _halved_lower(square @ adjoint(by_r[..., :rank]) - adjoint(by_q) @ q)
    singular = np.any(np.linalg.diagonal(square) == 0, axis=-1)[..., None, None]
    square = square * nan_where(singular, a.dtype)
    share = adjoint(solve(square, adjoint(by_q + q @ (lower + adjoint(lower))), transposed=False))
    if wide:
        share = np.concatenate([share, q @ by_r[..., rank:]], axis=-1)
    send_matrices(send, a, share, live_matrices(*live.values()))


# (q, r, the columns that complete q). The last has its derivative from `complement`.
qr = on_matrices("qr", _qr, _qr_infer, _qr_pullback, multiple=True, takes_complex=True)


def _complement_pullback(node: Node, g: Array, live: Live, send: Send) -> None:
    basis = node.inputs[0]
    share = -(conj(node.value) @ (adjoint(g) @ conj(basis.value)))
    if node.shape[-1] > 1 or is_complex(g):
        share = share * np.nan  # any rotation of these columns would do as well
    send_matrices(send, basis, share, live_matrices(live))


# complement(basis, rest) is `rest`, the columns orthogonal to `basis`, as a function of it.
complement = on_matrices(
    "complement",
    lambda basis, rest: rest,
    lambda basis, rest: (rest.shape, rest.dtype),
    _complement_pullback,
    takes_complex=True,
)


def pseudo_inverse(u: Array, s: Array, vt: Array, rtol: float) -> tuple[Array, ...]:
    """The results of `pinv`, from the singular value decomposition."""
    largest = np.max(s, -1, keepdims=True, initial=0)
    kept = s > rtol * largest
    scales = 1 / np.where(kept, s, np.inf)
    noise = max(u.shape[-2], vt.shape[-1]) * np.finfo(s.dtype).eps * largest
    truncated = np.any(~kept & (s > noise), axis=-1)
    return adjoint(vt) @ (scales[..., None] * adjoint(u)), np.sum(kept, -1), truncated


def _pinv(a: np.ndarray, rtol: float) -> tuple[np.ndarray, ...]:
    return tuple(map(np.asarray, pseudo_inverse(*np.linalg.svd(a, full_matrices=False), rtol)))


def _pinv_infer(a: Node, rtol: float) -> list[tuple[Shape, np.dtype]]:
    stack = a.shape[:-2]
    transposed = (*stack, a.shape[-1], a.shape[-2])
    return [(transposed, a.dtype), (stack, np.dtype(np.intp)), (stack, np.dtype(bool))]


def _chain(a: Array, b: Array, c: Array) -> Array:
    """a @ b @ c for shapes (m, n), (n, m) and (m, n), through the smaller square."""
    return a @ (b @ c) if a.shape[-2] > a.shape[-1] else (a @ b) @ c


def _pinv_pullback(node: Node, g: dict[int, Array], live: dict[int, Live], send: Send) -> None:
    """Golub and Pereyra's derivative, which holds while the rank stays the same."""
    (operand,) = node.inputs
    a, p, truncated = conj(operand.value), conj(node.value[0]), node.value[2]
    turned, by_turned = adjoint(p), adjoint(g[0])
    left, right = _chain(by_turned, p, turned), _chain(turned, p, by_turned)
    share = left - _chain(a, p, left) + right - _chain(right, p, a) - _chain(turned, g[0], turned)
    share = share * nan_where(truncated[..., None, None], operand.dtype)
    send_matrices(send, operand, share, live_matrices(live[0]))


# (the pseudo-inverse, the rank, whether `rtol` dropped more than rounding noise)
pinv = on_matrices(
    "pinv", _pinv, _pinv_infer, _pinv_pullback, multiple=True, can_raise=True, takes_complex=True
)
