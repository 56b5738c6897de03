"""check_grad: both modes and every order against differences."""

import itertools
import warnings
from collections.abc import Callable, Iterator, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from autograd_core.graph.node import walk
from autograd_core.graph.tensor import Tensor
from autograd_core.graph.tree import flatten, unflatten
from autograd_core.graph.variable import as_float
from autograd_core.ops.kinks import pinned
from autograd_core.testing.differences import Line, at_a_glance, slopes
from autograd_core.transforms.recording import Recording, focused

# From arrays to a list of arrays of floats.
FlatFunction = Callable[..., Sequence[Any]]

# Arrays with more elements are probed in this many groups, with random signs.
_GROUPS = 32


class Checked(NamedTuple):
    """How many slopes the differences confirmed, and how many they could not judge."""

    confirmed: int
    inconclusive: int


class _Probe(NamedTuple):
    """One element of one array, or a signed group of its elements."""

    leaf: int
    weights: np.ndarray

    def label(self, names: Sequence[str]) -> str:
        places = np.argwhere(self.weights)
        index = f"{places[0].tolist()}" if self.weights.ndim else ""
        others = f" (summed with {len(places) - 1} other elements)" if len(places) > 1 else ""
        return names[self.leaf] + index + others


def _probes(shapes: Sequence[tuple[int, ...]]) -> list[_Probe]:
    probes = []
    for leaf, shape in enumerate(shapes):
        numbers = np.arange(np.prod(shape, dtype=int)).reshape(shape)
        grouped = numbers.size > _GROUPS
        signs = np.random.default_rng(leaf).choice([-1.0, 1.0], shape) if grouped else 1.0
        for group in range(min(numbers.size, _GROUPS)):
            probes.append(_Probe(leaf, np.where(numbers % _GROUPS == group, signs, 0.0)))
    return probes


class _Reader:
    """Reads all of the `probes` off a list of arrays. A NaN spoils only the probe that holds it."""

    def __init__(self, probes: Sequence[_Probe], shapes: Sequence[tuple[int, ...]]) -> None:
        starts = np.cumsum([0, *[np.prod(shape, dtype=int) for shape in shapes]])
        self.owners, self.signs = np.zeros(starts[-1], np.intp), np.zeros(starts[-1])
        for number, (leaf, weights) in enumerate(probes):
            places = starts[leaf] + np.flatnonzero(weights)
            self.owners[places], self.signs[places] = number, weights[weights != 0]

    def __call__(self, arrays: Sequence[Any]) -> np.ndarray:
        return np.bincount(self.owners, self.signs * np.concatenate([[], *arrays], axis=None))

    def rounding(self, arrays: Sequence[Any]) -> np.ndarray:
        precisions = [np.finfo(np.result_type(array, 1.0)) for array in arrays]
        errors = [p.eps * np.abs(a) + p.tiny for a, p in zip(arrays, precisions, strict=True)]
        return np.bincount(self.owners, np.concatenate([[], *errors], axis=None))


def _pulled(recording: Recording, probe: _Probe) -> list[Any]:
    seeds: list[Any] = [None] * len(recording.outputs)
    seeds[probe.leaf] = probe.weights.astype(recording.outputs[probe.leaf].dtype)[()]
    pulled = recording.pull(seeds)
    if all(np.isfinite(g).all() for g in pulled):
        return pulled
    return recording.pull(seeds, sparse=True)  # one infinite slope must not spoil the others


class _Comparison:
    """The first derivatives of `function` at `point`, by the rules and by differences."""

    def __init__(self, function: FlatFunction, point: list[np.ndarray]) -> None:
        self.function, self.point = function, point
        recording = Recording(function, point)
        shapes = [x.shape for x in point], [node.shape for node in recording.outputs]
        self.inputs, self.outputs = map(_probes, shapes)
        self.read_inputs = _Reader(self.inputs, shapes[0])
        self.read_outputs = _Reader(self.outputs, shapes[1])
        self.recording = recording
        values = [node.value for node in recording.outputs]
        self.size = _largest_finite(self.read_outputs(values))
        self.noise = self.read_outputs.rounding(values)

    def claims(self) -> dict[str, np.ndarray]:
        """Each mode's slopes, with a row for each input and a column for each output."""
        pulled = [self.read_inputs(_pulled(self.recording, probe)) for probe in self.outputs]
        forward = self.recording.transposed()
        pushed = [self.read_outputs(_pulled(forward, probe)) for probe in self.inputs]
        return {"reverse": np.transpose(pulled), "forward": np.array(pushed)}

    def at_kink(self) -> bool:
        """Whether the function is itself a slope, taken at the kink of an abs or a norm."""
        nodes = walk(self.recording.outputs)
        return any(node.primitive is pinned and not np.all(node.value) for node in nodes)

    def line(self, probe: _Probe) -> tuple[Line, float]:
        """The function along `probe`, and the size of the numbers that move."""

        def at(offset: float) -> tuple[np.ndarray, np.ndarray]:
            moved = [x.copy() for x in self.point]
            moved[probe.leaf] += offset * probe.weights
            try:
                values = self.function(*[x[()] for x in moved])
                return self.read_outputs(values), self.read_outputs.rounding(values)
            except (ArithmeticError, ValueError):  # the step has left the function's domain
                if not offset:
                    raise
                return np.full(len(self.outputs), np.nan), np.full(len(self.outputs), np.nan)

        return at, float(np.abs(self.point[probe.leaf][probe.weights != 0]).max())


def _largest_finite(values: np.ndarray) -> float:
    return float(np.abs(values[np.isfinite(values)]).max(initial=0.0))


class _MismatchError(Exception):
    """(mode, input probe, output probe, the rule's slope, the difference's, and its error)."""


def _verdicts(comparison: _Comparison, size: float) -> Iterator[bool]:
    """For each slope, whether differences confirm it. `size` is that of the lower orders."""
    claims = comparison.claims()
    slack = 1e-10 * max(size, _largest_finite(claims["reverse"]))
    for row, probe in enumerate(comparison.inputs):
        line, magnitude = comparison.line(probe)
        confirmed: Any = np.zeros(len(comparison.outputs), bool)
        if np.isfinite(magnitude):
            claimed = np.array([each[row] for each in claims.values()])
            confirmed = at_a_glance(line, magnitude, claimed, comparison.noise)
        if confirmed is None:
            ladder = slopes(line, magnitude)
            confirmed = ladder.conclusive()
            for mode, column in itertools.product(claims, range(len(comparison.outputs))):
                claim = claims[mode][row, column]
                if np.isnan(claim) and comparison.at_kink():
                    confirmed[column] = False
                elif found := ladder.refutation(column, claim, slack):
                    raise _MismatchError(mode, probe, comparison.outputs[column], claim, *found)
        yield from (
            np.broadcast_to(confirmed, (len(claims), len(comparison.outputs))).ravel().tolist()
        )


def _weighted_gradient(function: FlatFunction) -> FlatFunction:
    """The gradient of a fixed sum of the outputs. Its first derivatives are the next order."""

    def gradient(*point: Any) -> list[Any]:
        recording = Recording(function, point)
        single = sum(node.size for node in recording.outputs) == 1
        random = np.random.default_rng(0)
        low, high = (1.0, 1.0) if single else (0.5, 1.5)
        return recording.pull(
            [random.uniform(low, high, n.shape).astype(n.dtype)[()] for n in recording.outputs]
        )

    return gradient


def _holds_numbers(leaf: Any) -> bool:
    if isinstance(leaf, bool | str):
        return False
    return isinstance(leaf, Real | Tensor) or np.asarray(leaf).dtype.kind in "fiuc"


def _on_numbers(
    function: Callable[..., Any], args: Sequence[Any], numbers: Sequence[int]
) -> tuple[FlatFunction, list[np.ndarray], list[str]]:
    """`function` as a flat one of the numeric leaves of `args`; those leaves; their names."""
    leaves, structure = flatten(tuple(args))
    counts = [len(flatten(arg)[0]) for arg in args]
    names = [
        f"argument {number}" if count == 1 else f"argument {number}, leaf {k}"
        for number, count in zip(numbers, counts, strict=True)
        for k in range(count)
    ]
    varied = [k for k, leaf in enumerate(leaves) if _holds_numbers(leaf)]

    def flat(*values: Any) -> list[Any]:
        given = dict(zip(varied, values, strict=True))
        result = function(*unflatten(structure, map(given.get, range(len(leaves)), leaves)))
        return [as_float(leaf) for leaf in flatten(result)[0]]

    plain = [leaves[k].value if isinstance(leaves[k], Tensor) else leaves[k] for k in varied]
    return flat, [np.array(as_float(x), np.float64) for x in plain], [names[k] for k in varied]


def check_grad(f: Callable[..., Any], *args: Any, order: int = 2, argnums: Any = None) -> Checked:
    """Compare f's derivatives at `args` with differences, in both modes and up to `order`.

    Raises AssertionError if a slope differs by more than the differences' own error. At a
    kink, or where rounding hides the slope, the check is inconclusive and does not fail.
    The arguments at `argnums` (by default all) are varied, in float64.

    >>> check_grad(np.sin, 22616.0)
    Checked(confirmed=4, inconclusive=0)
    >>> check_grad(lambda x: x * ag.stop_gradient(x), 3.0)  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    AssertionError: The derivative of order 1 in reverse mode is wrong...
    """
    if order < 1:
        raise ValueError(f"order must be at least 1, not {order}.")
    numbers = np.atleast_1d(range(len(args)) if argnums is None else argnums).tolist()
    function, point, names = _on_numbers(*focused(f, numbers, args, {}), numbers)
    if not point:
        raise TypeError("check_grad needs at least one argument that holds numbers.")
    verdicts: list[bool] = []
    size = 0.0
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        for current in range(1, order + 1):
            comparison = _Comparison(function, point)
            if not comparison.inputs or not comparison.outputs:
                break
            size = max(size, comparison.size)
            try:
                verdicts.extend(_verdicts(comparison, size))
            except _MismatchError as mismatch:
                raise AssertionError(_report(current, names, args, *mismatch.args)) from None
            function = _weighted_gradient(function)
    return Checked(sum(verdicts), len(verdicts) - sum(verdicts))


def _report(
    order: int,
    names: Sequence[str],
    args: Sequence[Any],
    mode: str,
    varied: _Probe,
    output: _Probe,
    claimed: float,
    slope: float,
    error: float,
) -> str:
    results = ["the result", *[f"result {k}" for k in range(1, output.leaf + 1)]]
    slopes_in = [f"the order {order - 1} derivative in {name}" for name in names]
    with np.printoptions(floatmode="unique"):
        return (
            f"The derivative of order {order} in {mode} mode is wrong.\n"
            f"  of:               {output.label(results if order == 1 else slopes_in)}\n"
            f"  with respect to:  {varied.label(names)}\n"
            f"  the rules give:   {claimed:.12g}\n"
            f"  differences give: {slope:.12g} ± {error:.1e}\n"
            f"  at:               {', '.join(map(repr, args))}"
        )
