"""From a distribution's standard form to SciPy's methods: loc, scale, the support, bad values."""

import inspect
from collections.abc import Callable
from functools import cache, reduce
from typing import NamedTuple

import numpy as np
import scipy.stats

from autograd_core.graph.errors import UnsupportedError
from autograd_core.graph.trace import bare
from autograd_core.ops.elementwise import Elementwise, where
from autograd_core.scipy.stats._moments import MOMENTS, Moments
from autograd_core.scipy.stats._proxy import Distribution, double, method
from autograd_core.scipy.stats._standard import Map, Tails
from autograd_core.typing import Array, ArrayLike


class Law(NamedTuple):
    """A distribution with its shapes given, at loc 0 and scale 1.

    Its functions see only points of the support, and the tails none at their ends.
    """

    log_density: Map
    tails: Tails | None
    low: Array | float = -np.inf
    high: Array | float = np.inf
    valid: Callable[[], Array] | None = None  # by default, that every shape is positive
    is_open: bool = False  # whether `low` itself lies outside
    vanishing_mass: Map | None = None  # for its slopes where the logarithm is -inf

    def has_ends(self, low: float, high: float) -> bool:
        """Whether these are its ends for all shapes."""
        ends = self.low, self.high
        return all(type(end) in (int, float) for end in ends) and ends == (low, high)

    def interior(self) -> Array:
        """What replaces a point outside, so that no slope meets a NaN or an infinity."""
        margin = np.minimum(0.5, (bare(self.high) - bare(self.low)) / 2)
        return np.minimum(np.maximum(0.5, bare(self.low) + margin), bare(self.high) - margin)


class _Placed(NamedTuple):
    """A law, moved and stretched. None stands for a default, which costs nothing."""

    law: Law
    shapes: list[Array]
    loc: Array | None
    scale: Array | None
    nan_if_invalid: Array  # otherwise 1. As a factor it makes the slopes NaN too.

    def centred(self, x: ArrayLike) -> Array:
        return double(x) if self.loc is None else double(x) - self.loc

    def moved(self, z: Array | float) -> Array:
        return z * self.width() + (0 if self.loc is None else self.loc)

    def width(self) -> Array:
        return self.nan_if_invalid if self.scale is None else self.scale * self.nan_if_invalid

    def scaled(self, offset: Array) -> Array:
        # A product is quicker than a quotient, but may round a point past an end other than 0.
        is_safe = self.law.has_ends(0, np.inf) or self.law.has_ends(-np.inf, np.inf)
        return offset * (1 / self.width()) if is_safe else offset / self.width()


class _Univariate(Distribution):
    _law: Callable[..., Law]
    _signature: inspect.Signature
    _placements: tuple[str, ...]

    def __init__(self, law: Callable[..., Law]) -> None:
        super().__init__(law.__name__)
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        placements = [inspect.Parameter(name, kind, default=None) for name in self._placements]
        signature = inspect.Signature([*inspect.signature(law).parameters.values(), *placements])
        vars(self).update(_law=law, _signature=signature)

    def _place(self, args: tuple[ArrayLike, ...], kwargs: dict[str, ArrayLike]) -> _Placed:
        bound = self._signature.bind(*args, **kwargs).arguments
        given = {name: double(value) for name, value in bound.items()}
        loc, scale = given.pop("loc", None), given.pop("scale", None)
        shapes = list(given.values())
        law = self._law(*shapes)
        checks = [law.valid()] if law.valid else [bare(shape) > 0 for shape in shapes]
        checks += [] if scale is None else [bare(scale) > 0]
        valid = reduce(np.logical_and, checks) if checks else np.True_
        return _Placed(law, shapes, loc, scale, where(valid, 1.0, np.nan))

    def _tails(self, law: Law) -> Tails:
        if law.tails is None:
            raise UnsupportedError(
                f"The density of stats.{self._name} takes Tensors, but its cdf, sf and quantiles "
                "do not. Integrate or sum the density, or give them a rule with ag.primitive."
            )
        return law.tails

    def _split(self, placed: _Placed, x: ArrayLike) -> tuple[Array, Array, Array]:
        """Where the cdf is 0, where it is 1, and the standard point elsewhere."""
        raise NotImplementedError

    def _tail(self, x: ArrayLike, placed: _Placed, upper: bool, log: bool) -> Array:
        tails, (below, above, z) = self._tails(placed.law), self._split(placed, x)
        inside = (tails.log_tail if log else tails.tail)(z, upper)
        none, whole = (-np.inf, 0.0) if log else (0.0, 1.0)
        return where(below | above, where(below if upper else above, whole, none), inside)

    def _quantile(self, q: ArrayLike, placed: _Placed, upper: bool) -> Array:
        raise NotImplementedError

    @method
    def cdf(self, x: ArrayLike, *args: ArrayLike, **kwargs: ArrayLike) -> Array:
        return self._tail(x, self._place(args, kwargs), upper=False, log=False)

    @method
    def logcdf(self, x: ArrayLike, *args: ArrayLike, **kwargs: ArrayLike) -> Array:
        return self._tail(x, self._place(args, kwargs), upper=False, log=True)

    @method
    def sf(self, x: ArrayLike, *args: ArrayLike, **kwargs: ArrayLike) -> Array:
        return self._tail(x, self._place(args, kwargs), upper=True, log=False)

    @method
    def logsf(self, x: ArrayLike, *args: ArrayLike, **kwargs: ArrayLike) -> Array:
        return self._tail(x, self._place(args, kwargs), upper=True, log=True)

    @method
    def ppf(self, q: ArrayLike, *args: ArrayLike, **kwargs: ArrayLike) -> Array:
        return self._quantile(q, self._place(args, kwargs), upper=False)

    @method
    def isf(self, q: ArrayLike, *args: ArrayLike, **kwargs: ArrayLike) -> Array:
        return self._quantile(q, self._place(args, kwargs), upper=True)

    @method
    def median(self, *args: ArrayLike, **kwargs: ArrayLike) -> Array:
        return self._quantile(0.5, self._place(args, kwargs), upper=False)

    def _moments(self, placed: _Placed) -> Moments:
        if self._name not in MOMENTS:
            raise UnsupportedError(
                f"The moments of stats.{self._name} take no Tensors. Write out their formula."
            )
        return MOMENTS[self._name](*placed.shapes)

    @method
    def mean(self, *args: ArrayLike, **kwargs: ArrayLike) -> Array:
        placed = self._place(args, kwargs)
        return placed.moved(self._moments(placed)[0])

    @method
    def var(self, *args: ArrayLike, **kwargs: ArrayLike) -> Array:
        placed = self._place(args, kwargs)
        variance = self._moments(placed)[1] * placed.width() ** 2
        return variance if placed.loc is None else variance + 0 * placed.loc  # for its shape

    @method
    def std(self, *args: ArrayLike, **kwargs: ArrayLike) -> Array:
        return np.sqrt(self.var(*args, **kwargs))


class Continuous(_Univariate):
    _placements = "loc", "scale"

    def _split(self, placed: _Placed, x: ArrayLike) -> tuple[Array, Array, Array]:
        law, offset = placed.law, placed.centred(x)
        z = bare(placed.scaled(offset))
        below, above = z <= bare(law.low), z >= bare(law.high)
        inside = where(below | above, law.interior() * bare(placed.width()), offset)
        return below, above, placed.scaled(inside)

    def _log_density(self, x: ArrayLike, placed: _Placed) -> Array:
        law, point = placed.law, placed.scaled(placed.centred(x))
        if law.has_ends(-np.inf, np.inf):
            return law.log_density(point) - np.log(placed.width())
        z, low = bare(point), bare(law.low)
        outside = (z <= low if law.is_open else z < low) | (z > bare(law.high)) | np.isinf(z)
        inside = law.log_density(where(outside, law.interior(), point))
        return where(outside, -np.inf, inside - np.log(placed.width()))

    def _quantile(self, q: ArrayLike, placed: _Placed, upper: bool) -> Array:
        law, p = placed.law, double(q)
        none, whole = bare(p) == 0, bare(p) == 1
        inside = p * where((bare(p) >= 0) & (bare(p) <= 1), 1.0, np.nan)
        z = self._tails(law).quantile(where(none | whole, 0.5, inside), upper)
        z = where(none | whole, where(whole if upper else none, law.low, law.high), z)
        return placed.moved(z)

    @method
    def logpdf(self, x: ArrayLike, *args: ArrayLike, **kwargs: ArrayLike) -> Array:
        return self._log_density(x, self._place(args, kwargs))

    @method
    def pdf(self, x: ArrayLike, *args: ArrayLike, **kwargs: ArrayLike) -> Array:
        log = self._log_density(x, self._place(args, kwargs))
        return where(bare(log) == -np.inf, 0, np.exp(log))


class Discrete(_Univariate):
    _placements = ("loc",)

    def _split(self, placed: _Placed, x: ArrayLike) -> tuple[Array, Array, Array]:
        law, k = placed.law, np.floor(placed.centred(x)) * placed.nan_if_invalid
        below, above = bare(k) < law.low, bare(k) >= bare(law.high)
        return below, above, where(below | above, law.low, k)

    def _count(self, x: ArrayLike, placed: _Placed) -> tuple[Array, Array]:
        """Which points lie outside the support, and the standard point elsewhere."""
        law, k = placed.law, bare(placed.centred(x)) * bare(placed.nan_if_invalid)
        outside = (k < law.low) | (k > bare(law.high)) | (np.floor(k) < k) | np.isinf(k)
        return outside, where(outside, law.low, placed.centred(x))

    def _quantile(self, q: ArrayLike, placed: _Placed, upper: bool) -> Array:
        steps = _steps(self._name, "isf" if upper else "ppf")(double(q), *placed.shapes)
        return steps if placed.loc is None else steps + placed.loc

    @method
    def logpmf(self, k: ArrayLike, *args: ArrayLike, **kwargs: ArrayLike) -> Array:
        outside, count = self._count(k, placed := self._place(args, kwargs))
        return where(outside, -np.inf, placed.law.log_density(count) * placed.nan_if_invalid)

    @method
    def pmf(self, k: ArrayLike, *args: ArrayLike, **kwargs: ArrayLike) -> Array:
        outside, count = self._count(k, placed := self._place(args, kwargs))
        mass = np.exp(log := placed.law.log_density(count))
        if placed.law.vanishing_mass:
            mass = where(bare(log) == -np.inf, placed.law.vanishing_mass(count), mass)
        return where(outside, 0, mass * placed.nan_if_invalid)


@cache
def _steps(name: str, quantile: str) -> Elementwise:
    """SciPy's quantiles of a discrete distribution, which have slope 0."""
    return Elementwise(getattr(getattr(scipy.stats, name), quantile), name=f"{name}_{quantile}")
