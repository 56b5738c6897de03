"""Calls of every registered function. Each float array or NumPy float in them is differentiated."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.special as sp
from scipy.special._ufuncs import _lambertw, _zeta

import autograd_core as ag
from autograd_core.graph.tree import flatten, unflatten

la = np.linalg
_random = np.random.default_rng(0)


def normal(*shape):
    return _random.normal(size=shape)[()]


def uniform(low, high, *shape):
    return _random.uniform(low, high, shape)[()]


S, V, W, M, N, T = normal(), normal(3), normal(4), normal(2, 3), normal(3, 2), normal(2, 3, 2)
SQUARE, STACK = normal(3, 3) + 2 * np.eye(3), normal(2, 2, 2) + 2 * np.eye(2)
SPD, SPD_STACK = SQUARE @ SQUARE.T, STACK @ STACK.mT
POSITIVE, UNIT, KNOTS = uniform(0.5, 3, 3), uniform(0.1, 0.9, 3), np.array([-1.0, -0.2, 0.5, 1.1])
MASK = np.array([[True, False, True], [False, True, True]])
# Adding these constants puts NaN and infinity into an argument.
GAPS, SPIKES = np.where(MASK, 0, np.nan), np.array([[0, np.inf, 0], [np.nan, 0, -np.inf]])


class Example(NamedTuple):
    key: Any
    function: Callable[..., Any]  # of `variables` alone
    variables: list[Any]
    needs_values: bool  # its shapes depend on values, so vmap and jit cannot capture it


EXAMPLES: list[Example] = []


def using(key, function, *args, needs_values=False, **options):
    """Add an example in which `function` reaches the registry's `key`."""
    leaves, structure = flatten((args, options))
    varied = [k for k, leaf in enumerate(leaves) if getattr(leaf, "dtype", None) == np.float64]

    def of_variables(*variables):
        given = dict(zip(varied, variables, strict=True))
        args, options = unflatten(structure, [given.get(k, x) for k, x in enumerate(leaves)])
        return function(*args, **options)

    EXAMPLES.append(Example(key, of_variables, [leaves[k] for k in varied], needs_values))


def call(function, *args, **options):
    using(function, function, *args, **options)


def each(functions, *args, **options):
    for function in functions:
        call(function, *args, **options)


def named(module, names):
    return [getattr(module, name) for name in names.split()]


def through(functions, prepare, *args, **options):
    """Call each function on what `prepare` makes of the arguments."""
    for function in functions:
        using(function, lambda *a, f=function, **o: f(*prepare(*a), **o), *args, **options)


def writing(key, write, target, *args, **options):
    def written(target, *args, **options):
        target = target * 1
        write(target, *args, **options)
        return target

    using(key, written, target, *args, **options)


def method(name, *args, **options):
    using(f".{name}", lambda a, *rest, **o: getattr(a, name)(*rest, **o), *args, **options)


def integers(*arrays):
    return [np.abs(4 * array).astype(int) + 1 for array in arrays]


# Elementwise
each(named(np, "negative positive conjugate absolute fabs square cbrt reciprocal exp exp2"), M)
each(named(np, "expm1 sin cos tan sinh cosh tanh arctan arcsinh sinc i0 real real_if_close"), M)
each(named(np, "deg2rad radians rad2deg degrees sign floor ceil trunc rint fix imag angle"), M)
each(named(np, "spacing signbit modf frexp isreal iscomplex isrealobj iscomplexobj"), 3 * M)
each(named(np, "sqrt log log2 log10 log1p"), POSITIVE)
each(named(np, "arcsin arccos arctanh"), np.array([-0.8, 0.1, 0.6]))
call(np.arccosh, POSITIVE + 1)
each(named(np, "add subtract multiply divide hypot arctan2 logaddexp logaddexp2 copysign"), M, V)
each(named(np, "maximum minimum remainder fmod floor_divide divmod nextafter heaviside"), M, V)
each(named(np, "equal not_equal less less_equal greater greater_equal isclose"), M, V)
each([np.add, np.maximum, np.power, np.arctan2, np.hypot], 2, V)
each([np.power, np.float_power], POSITIVE, M)
call(np.power, V, 3)
call(np.power, V, [0, 1, 2])
call(np.ldexp, V, np.array([-2, 0, 3]))
each([np.round, np.around], M, 2)
call(np.round, 100 * M, -1)
call(np.clip, M, -0.5, 0.5)
call(np.clip, M, None, V)
call(np.clip, M, min=S)
call(np.where, MASK, M, V)
using(np.where, lambda x: np.where(x > 0, [x[0], 1, 2], x), V)
call(np.astype, M, np.float64)
through([np.fmax, np.fmin], lambda x, y: (x + GAPS, y), M, V)
through(named(np, "isnan isinf isfinite isposinf isneginf"), lambda x: [x + SPIKES], M)
through([np.nan_to_num], lambda x: [x + SPIKES], M, nan=1.0, posinf=2.0, neginf=3.0)
through([np.logical_not, np.invert], lambda x: [x > 0], M)
through(named(np, "logical_and logical_or logical_xor"), lambda x, y: (x > 0, y > 0), M, V)
through(named(np, "bitwise_and bitwise_or bitwise_xor left_shift right_shift"), integers, M, V)
through([np.gcd, np.lcm], integers, M, V)
through([np.bitwise_count], integers, M)
writing("ufunc_with_options", lambda y, x: np.sin(x, out=y, where=MASK), M, V)

# Special functions
each(named(sp, "expit log_expit erf erfc erfcx ndtr log_ndtr exprel"), np.array([-9.0, -0.4, 1.2]))
each(named(sp, "i0 i1 i0e i1e j0 j1 gamma gammaln digamma expi"), np.array([-1.4, 0.3, 2.5]))
each(named(sp, "logit erfinv erfcinv ndtri entr loggamma exp1 k0 k1"), UNIT)
each(named(sp, "beta betaln xlogy xlog1py rel_entr kl_div boxcox"), POSITIVE, UNIT)
each(named(sp, "iv ive jv kv yv"), 2.5, POSITIVE)
call(sp.yn, 2, POSITIVE)
each(named(sp, "y0 y1"), UNIT)
call(sp.ndtri_exp, -UNIT)
each(named(sp, "rgamma gammasgn wofz"), np.array([-9.3, -0.4, 1.2]))
each(named(sp, "gammainc gammaincc gammaincinv gammainccinv stdtr stdtrit"), POSITIVE[0], UNIT)
each(named(sp, "betainc betaincc betaincinv betainccinv"), POSITIVE[0], POSITIVE[1], UNIT)
each(named(sp, "poch binom"), POSITIVE, 3 * UNIT)
call(sp.voigt_profile, np.array([0.0, -0.7, 30.0]), POSITIVE[0], POSITIVE[1])
using(_lambertw, sp.lambertw, UNIT)
using(_lambertw, sp.lambertw, -UNIT / 3, -1)
using(_zeta, sp.zeta, 3.0, POSITIVE)
for _function in (ag.logsumexp, ag.softmax, ag.log_softmax):
    using(np.exp, _function, M, axis=0)
    using(np.exp, _function, T, axis=(0, -1))
using(np.exp, ag.logsumexp, M, 1, POSITIVE, keepdims=True)

# Reductions
_REDUCTIONS = named(np, "sum mean prod max amax min amin ptp var std median average")
each(_REDUCTIONS, M)
each(_REDUCTIONS, T, axis=(0, -1), keepdims=True)
each(named(np, "sum prod max min"), M, axis=1, initial=0.5, where=MASK)
each(named(np, "mean var std"), M, axis=-1, where=MASK)
each([np.var, np.std], M, 1, ddof=1)
each([np.sum, np.prod], M[:, :0], 1)
call(np.prod, normal(7))
call(np.average, M, 1, POSITIVE, returned=True)
call(np.average, T, (1, 0), uniform(1, 2, 3, 2))
through(named(np, "any all count_nonzero"), lambda x: [x > 0], M, axis=0)
call(np.count_nonzero, M)
each([np.cumsum, np.cumprod], M)
each([np.cumsum, np.cumprod], T, axis=-2)
each([np.cumulative_sum, np.cumulative_prod], M, axis=1, include_initial=True)
_SKIPPING = "nansum nanprod nanmean nanvar nanstd nanmax nanmin nanmedian nancumsum nancumprod"
through(named(np, _SKIPPING + " nanargmax nanargmin"), lambda x: [x + GAPS], M, axis=1)
through([np.nanquantile, np.nanpercentile], lambda x: [x + GAPS, [0.3, 0.9]], M, axis=1)
call(np.quantile, M, UNIT)
call(np.percentile, T, [[0, 35, 100]], axis=1, keepdims=True)
for _method in ("lower", "higher", "midpoint", "nearest"):
    call(np.quantile, M, 0.35, method=_method)
each([np.cov, np.corrcoef], M)
each([np.cov, np.corrcoef], V)
each([np.cov, np.corrcoef], N, V, rowvar=False)
call(np.cov, M, fweights=[1, 2, 3], aweights=POSITIVE)
call(np.cov, M, bias=True)
call(np.bincount, np.array([2, 0, 2]), V, 4)
call(np.histogram, [0, 3, 1, 9], 2, (0, 3), weights=W)
call(np.histogram, W, 3, density=True, weights=KNOTS + 2)
call(np.histogram, M, KNOTS)
call(np.histogram2d, [0, 3, 1, 9], [1, 2, 2, 0], (2, [0, 1, 3]), density=True, weights=KNOTS + 2)
call(np.histogramdd, np.array([[0, 1], [3, 2], [1, 2], [9, 0]]), 2, [(0, 3), None], weights=W)
call(np.sort_complex, W)

# Sorting and searching
each([np.argmax, np.argmin, np.argsort, np.sort], T, axis=1)
each([np.argmax, np.argsort, np.sort], M, axis=None)
call(np.argmin, M, keepdims=True)
using(np.partition, lambda x: np.partition(x, 1, axis=0)[1], N)
using(np.argpartition, lambda x: np.argpartition(x, 1)[1], W)
call(np.searchsorted, KNOTS, M, side="right")
through([np.searchsorted], lambda x: (KNOTS, x), S)
call(np.digitize, M, KNOTS)
call(np.digitize, M, KNOTS[::-1], right=True)
each(named(np, "nonzero flatnonzero argwhere lexsort"), M, needs_values=True)
using(np.unique, lambda x: np.unique(np.tile(x, 2), True, True, True), V, needs_values=True)
each(named(np, "isin allclose array_equal array_equiv"), M, V, needs_values=True)
call(la.matrix_rank, M, needs_values=True)

# Shapes and creation
each(named(np, "shape ndim size ravel transpose matrix_transpose copy flip flipud fliplr"), T)
each(named(np, "zeros_like ones_like atleast_1d atleast_2d atleast_3d"), V)
each(named(np, "diag_indices_from tril_indices_from triu_indices_from"), SQUARE)
using(np.result_type, lambda x: np.result_type(x, np.float32).itemsize, V)
using(np.empty_like, lambda x: np.empty_like(x, shape=(2, 1)).shape, V)
using(np.empty, lambda x: np.empty((2, 1), like=x).shape, V)
using(np.full_like, lambda x: np.full_like(x, x[0, 0]), M)
using(np.full, lambda x: np.full((2, 3), x, like=x), V)
for _function in named(np, "zeros ones eye identity tri arange"):
    using(_function, lambda x, f=_function: f(3, like=x) * x, V)
for _function in named(np, "array asarray asanyarray ascontiguousarray"):
    using(_function, lambda x, f=_function: f([[x[0], 1], [x[1], x[2]]], like=x), V)
call(np.atleast_2d, S, V)
call(np.reshape, T, (3, -1))
call(np.reshape, T, (4, 3), order="F")
call(np.transpose, T, (1, -1, 0))
call(la.matrix_transpose, T)
each([np.swapaxes, np.moveaxis, np.rollaxis], T, 0, -1)
call(np.expand_dims, M, (0, -1))
call(np.squeeze, M[:, None], 1)
call(np.broadcast_to, V[:, None], (2, 3, 2))
call(np.broadcast_arrays, M, V, 1)
call(np.flip, T, (0, 2))
call(np.rot90, T, -1, (1, 2))

# Joining, splitting, repeating
each(named(np, "concatenate stack hstack vstack dstack column_stack"), [V, POSITIVE, [1, 2, 3]])
each([np.concatenate, np.stack], [M, 2 * M], axis=-1)
call(np.concatenate, [M, V], axis=None)
call(np.hstack, [S, V, 1])
call(np.block, [[M, M[:, :1]], [V, 1]])
call(np.append, M, [V], 0)
call(np.insert, M, 1, S)
call(np.insert, M, 1, V[:2], axis=1)
call(np.insert, M, [1], N[:2], axis=1)
call(np.insert, W, [3, 0, 3], V)
call(np.delete, M, [0, -1], 1)
each(named(np, "split array_split hsplit vsplit dsplit"), T, [1, 5])
call(np.split, W, 2)
call(np.array_split, M, 2, axis=-1)
call(np.unstack, M, axis=1)
call(np.tile, M, (2, 1, 2))
call(np.tile, M, 2)
call(np.repeat, M, 2)
call(np.repeat, M, [2, 0, 1], axis=-1)
call(np.resize, V, (2, 4))
call(np.roll, M, -7)
call(np.roll, M, (1, 2), (0, 1))
call(np.meshgrid, V, W)
call(np.meshgrid, V, [1, 2], sparse=True, indexing="ij")
call(np.lib.stride_tricks.sliding_window_view, M, (2, 2))
for _mode in ("constant", "edge", "wrap", "reflect", "symmetric", "mean", "maximum", "minimum"):
    call(np.pad, M, ((1, 0), (4, 1)), _mode)
call(np.pad, M, 1, constant_values=(S, 2))
call(np.pad, W, (2, 3), "linear_ramp", end_values=(S, 1))
call(np.pad, W, 2, "median", stat_length=3)

# Selecting and writing
using("getitem", lambda x: x[[1, 1, 0], ::-1, None, -1], T)
writing("setitem", lambda y, x: y.__setitem__((slice(None), [2, 0, 2]), x), M, V)
call(np.take, M, [[5, 0], [-1, 0]])
call(np.take, M, 1, axis=-1)
call(np.take, M, [4, -5], 1, mode="wrap")
call(np.take, M, [4, -5], 1, mode="clip")
call(np.take_along_axis, M, np.array([[2, 2, -3, 1]]), 1)
call(np.compress, [True, False, True], M, axis=1)
call(np.extract, MASK, M)
call(np.select, [MASK[0], MASK[1]], [M, V], S)
call(np.choose, [1, 0, 1], [M, V])
using(np.piecewise, lambda x: np.piecewise(x, [x < 0, x > 0.5], [np.sin, np.log, 2]), M)
writing(np.copyto, np.copyto, M, V, where=MASK)
writing(np.put, np.put, M, [4, 0, 1, -1], V)
writing(np.putmask, np.putmask, M, MASK, W)
writing(np.place, np.place, M, MASK, V)
writing(np.put_along_axis, np.put_along_axis, M, np.array([[2], [0]]), N[:2, :1], 1)
writing(np.fill_diagonal, np.fill_diagonal, M, V)
each(named(np, "diag diagflat diagonal trace tril triu"), M)
each(named(np, "diag diagonal trace tril triu"), N, -1)
each([np.diag, np.diagonal], M, 4)
each([np.diag, np.tril], V, 1)
each([np.diagonal, np.trace], T, 1, 2, 1)
each([la.diagonal, la.trace], T, offset=-1)

# Products
each([np.matmul, la.matmul, np.dot, np.kron], M, N)
each([np.matmul, np.dot, np.inner, np.kron, np.matvec, np.vecdot, la.vecdot], M, V)
each([np.matmul, np.dot], M, T)
each([np.dot, np.inner, np.kron], S, M)
each([np.outer, la.outer], V, W)
call(np.matmul, T, M[None])
call(np.vdot, M, N)
call(np.vecdot, N, V, axis=0)
call(np.vecmat, V, T)
call(np.tensordot, T, N)
call(la.tensordot, T, M, axes=([1, 0], [1, 0]))
call(la.multi_dot, [V, N, M, SQUARE])
each([np.cross, la.cross], M, V)
call(np.cross, N, 2 * M.T + 1, axis=0)
call(np.einsum, "ij,jk", M, N)
call(np.einsum, "ba", M)
call(np.einsum, "iji->ij", T)
call(np.einsum, "ii", SQUARE)
call(np.einsum, "i,ij,j->", V, SQUARE, POSITIVE)
call(np.einsum, "...j,...j->...", T, N[:1])
call(np.einsum, "ij,k,->kj", M, V, S, optimize=True)
call(np.einsum, "i...,jk->k...i", T, M)
call(np.einsum, M, [0, 1], T, [..., 1, 2], [..., 2, 0])

# Calculus and polynomials
call(np.diff, W, 2)
call(np.diff, M, axis=0, prepend=S, append=M[:1])
call(np.ediff1d, M, to_begin=S)
call(np.gradient, M, 0.5, S)
call(np.gradient, W, KNOTS, edge_order=2)
call(np.gradient, N, axis=0, edge_order=2)
call(np.trapezoid, M, dx=S)
call(np.trapezoid, N, V, axis=0)
call(np.trapezoid, M, M * M)
call(np.unwrap, 6 * M)
call(np.interp, 2 * M, KNOTS, W)
call(np.interp, 2 * M, KNOTS, W, S, 2)
call(np.interp, 4 * V, KNOTS, W, period=1.5)
call(np.interp, S, KNOTS[:1], W[:1])
call(np.linspace, S, V, 4, axis=-1)
call(np.linspace, 0, S, 3, endpoint=False, retstep=True)
call(np.linspace, S, 2, 1)
call(np.logspace, S, 1, 3, base=POSITIVE)
call(np.geomspace, -POSITIVE, -4, 3)
call(np.apply_along_axis, lambda row: np.outer(row, row[:2]), 0, N)
for _mode in ("full", "same", "valid"):
    each([np.convolve, np.correlate], W, V, _mode)
    each([np.convolve, np.correlate], V[:2], W, _mode)
call(np.convolve, normal(19), normal(17), "valid")
call(np.polyval, W, M)
call(np.polyfit, KNOTS, W, 2, w=KNOTS + 2)
each([np.polyadd, np.polysub, np.polymul], V, W)
each([np.poly, np.roots], W)
call(np.poly, SQUARE)
each([np.polyder, np.polyint, np.vander], W, 2)

# Linear algebra
_ON_SQUARES = named(la, "inv det slogdet cond")
each(_ON_SQUARES, SQUARE)
each(_ON_SQUARES, STACK)
each([la.cholesky, la.eigh, la.eigvalsh], SPD)
each([la.cholesky, la.eigh], SPD_STACK)
call(la.cholesky, SPD, upper=True)
call(la.eigh, SQUARE, "U")
call(la.eigh, np.abs(SQUARE), "U")
call(la.solve, SQUARE, V)
call(la.solve, STACK, M)
call(la.solve, STACK, V[:2])
for _matrix in (SQUARE, M, N, T):
    each([la.svd, la.svdvals, la.qr, la.pinv], _matrix)
call(la.svd, normal(4, 2), full_matrices=False)
call(la.qr, N, "complete")
call(la.qr, N, "r")
call(la.cond, SQUARE, 1)
call(la.lstsq, M, V[:2])
using(la.lstsq, lambda a, b: la.lstsq(a, b)[:2], N, normal(3, 2))
for _power in (0, 1, 5, -2):
    call(la.matrix_power, STACK / 2, _power)
call(la.tensorinv, (normal(4, 4) + 3 * np.eye(4)).reshape(2, 2, 4))
call(la.tensorsolve, SQUARE[:, None], V[:, None])
each([la.norm, la.vector_norm, la.matrix_norm], T)
for _order in (None, 0, 1, 3, -1.5, np.inf, -np.inf):
    call(la.norm, M, _order, axis=-1, keepdims=True)
for _order in ("fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf):
    call(la.norm, T, _order, axis=(1, 0))

each([la.eig, la.eigvals], np.array([[0.3, -1.0, 0.2], [1.5, 0.1, 0.4], [0.1, 0.6, 2.0]]))

# Fourier transforms
_ONE_AXIS = named(np.fft, "fft ifft rfft irfft hfft ihfft")
each(_ONE_AXIS, W)
each(_ONE_AXIS, N, 5, 0, "ortho")
each([np.fft.fft, np.fft.irfft], W, 3, norm="forward")
each(named(np.fft, "fft2 ifft2 rfft2 irfft2 fftshift ifftshift"), M)
each(named(np.fft, "fftn ifftn rfftn irfftn"), T, (2, 3), (1, 0))
each([np.fft.fftshift, np.fft.ifftshift], M, 1)

# Methods of ufuncs
for _ufunc in named(np, "add multiply maximum minimum logaddexp"):
    using((_ufunc, "accumulate"), _ufunc.accumulate, normal(5, 2))
for _ufunc in named(np, "add multiply maximum minimum fmax fmin logaddexp logaddexp2 hypot"):
    using((_ufunc, "reduce"), _ufunc.reduce, N)
for _ufunc in (np.logical_and, np.logical_or):
    using((_ufunc, "reduce"), _ufunc.reduce, M, axis=1, keepdims=True)
for _ufunc in named(np, "add subtract multiply divide power maximum minimum hypot logaddexp"):
    using((_ufunc, "outer"), _ufunc.outer, POSITIVE, V[:2])
for _ufunc in named(np, "equal not_equal less less_equal greater greater_equal"):
    using((_ufunc, "outer"), _ufunc.outer, V, W)
for _ufunc in (np.add, np.subtract):
    writing((_ufunc, "at"), _ufunc.at, M, ([0, 1, 0], [2, 0, 2]), V)
using((np.add, "reduceat"), np.add.reduceat, M, [0, 2, 1], axis=1)

# Methods and attributes of arrays
for _name in ("all", "any", "argmax", "argmin", "argsort", "cumprod", "cumsum", "max", "mean"):
    method(_name, M, axis=1)
for _name in ("conj", "conjugate", "copy", "diagonal", "flatten", "min", "prod", "ravel", "round"):
    method(_name, M)
for _name in ("squeeze", "std", "sum", "trace", "transpose", "var"):
    method(_name, M)
for _name in ("T", "mT", "real", "imag", "itemsize", "nbytes"):
    using(f".{_name}", getattr, M, _name)
method("astype", M, np.float64)
method("clip", M, 0, S)
method("compress", M, [False, True], 0)
method("dot", M, V)
method("nonzero", M, needs_values=True)
method("repeat", M, 2, 0)
method("reshape", M, 3, 2)
method("searchsorted", KNOTS, V)
method("swapaxes", T, 0, 1)
method("take", M, [2, 2], 1)
method("transpose", T, 1, 0, 2)
using(".argpartition", lambda x: x.argpartition(1)[1], W)
using(".choose", lambda x: (x > 0).astype(int).choose([V, UNIT]), V)
using(".partition", lambda x: (y := x * 1, y.partition(1), y[1])[-1], W)
method("view", M)
using(".flat", lambda x: x.T.flat[1::2] * sum(x.flat), M)
writing(".flat", lambda y, values: y.flat.__setitem__(slice(None, None, 2), values), M, V)
writing(".fill", lambda y, value: y.fill(value), M, S)
writing(".put", lambda y, values: y.put([0, 5, 2], values), M, V)
writing(".sort", lambda y: y.sort(axis=0), N)
