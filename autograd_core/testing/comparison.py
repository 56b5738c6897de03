"""The first derivatives of one function at one point, by the rules and by differences."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from autograd_core.graph.node import walk
from autograd_core.ops.kinks import pinned
from autograd_core.testing.differences import Line, Slopes, at_a_glance, slopes
from autograd_core.transforms.recording import Recording

# From arrays to a list of arrays of floats.
FlatFunction = Callable[..., Sequence[Any]]

# Arrays with more elements are probed in this many groups, with random signs.
_GROUPS = 32


class Probe(NamedTuple):
    """One element of one array, or a signed group of its elements."""

    leaf: int
    weights: np.ndarray

    def label(self, names: Sequence[str]) -> str:
        places = np.argwhere(self.weights)
        index = f"{places[0].tolist()}" if self.weights.ndim else ""
        others = f" (summed with {len(places) - 1} other elements)" if len(places) > 1 else ""
        return names[self.leaf] + index + others


def _probes(shapes: Sequence[tuple[int, ...]]) -> list[Probe]:
    probes = []
    for leaf, shape in enumerate(shapes):
        numbers = np.arange(np.prod(shape, dtype=int)).reshape(shape)
        grouped = numbers.size > _GROUPS
        signs = np.random.default_rng(leaf).choice([-1.0, 1.0], shape) if grouped else 1.0
        for group in range(min(numbers.size, _GROUPS)):
            probes.append(Probe(leaf, np.where(numbers % _GROUPS == group, signs, 0.0)))
    return probes


class _Reader:
    """Reads all of the `probes` off a list of arrays. A NaN spoils only the probe that holds it."""

    def __init__(self, probes: Sequence[Probe], shapes: Sequence[tuple[int, ...]]) -> None:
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


def _pulled(recording: Recording, probe: Probe) -> list[Any]:
    seeds: list[Any] = [None] * len(recording.outputs)
    seeds[probe.leaf] = probe.weights.astype(recording.outputs[probe.leaf].dtype)[()]
    pulled = recording.pull(seeds)
    if all(np.isfinite(g).all() for g in pulled):
        return pulled
    return recording.pull(seeds, sparse=True)  # one infinite slope must not spoil the others


class MismatchError(Exception):
    """(mode, input probe, output probe, the rule's slope, the difference's, and its error)."""


class Comparison:
    def __init__(self, function: FlatFunction, point: list[np.ndarray]) -> None:
        self.function, self.point = function, point
        recording = Recording(function, point)
        shapes = [x.shape for x in point], [node.shape for node in recording.outputs]
        self.inputs, self.outputs = map(_probes, shapes)
        self.read_inputs = _Reader(self.inputs, shapes[0])
        self.read_outputs = _Reader(self.outputs, shapes[1])
        self.recording = recording
        self._ladders: dict[int, Slopes] = {}
        values = [node.value for node in recording.outputs]
        self.size = _largest_finite(self.read_outputs(values))
        self.noise = self.read_outputs.rounding(values)

    def _claims(self) -> dict[str, np.ndarray]:
        """Each mode's slopes, with a row for each input and a column for each output."""
        pulled = [self.read_inputs(_pulled(self.recording, probe)) for probe in self.outputs]
        forward = self.recording.transposed()
        pushed = [self.read_outputs(_pulled(forward, probe)) for probe in self.inputs]
        return {"reverse": np.transpose(pulled), "forward": np.array(pushed)}

    def _is_slope_at_kink(self) -> bool:
        """Whether the function is itself a slope, taken at the kink of an abs or a norm."""
        nodes = walk(self.recording.outputs)
        return any(node.primitive is pinned and not np.all(node.value) for node in nodes)

    def _line(self, *direction: Probe) -> Line:
        def at(offset: float) -> tuple[np.ndarray, np.ndarray]:
            moved = [x.copy() for x in self.point]
            for leaf, weights in direction:
                moved[leaf] += offset * weights
            try:
                values = self.function(*[x[()] for x in moved])
                return self.read_outputs(values), self.read_outputs.rounding(values)
            except (ArithmeticError, ValueError):  # the step has left the function's domain
                if not offset:
                    raise
                return np.full(len(self.outputs), np.nan), np.full(len(self.outputs), np.nan)

        return at

    def _magnitude(self, probe: Probe) -> float:
        return float(np.abs(self.point[probe.leaf][probe.weights != 0]).max())

    def _ladder(self, row: int) -> Slopes:
        if row not in self._ladders:
            probe = self.inputs[row]
            self._ladders[row] = slopes(self._line(probe), self._magnitude(probe))
        return self._ladders[row]

    def _slopes_add_up(self, rows: Sequence[int], row: int, column: int, gap: float) -> bool:
        """Whether the slopes along the axes predict oblique ones, to well within `gap`.

        The median of three equal numbers has slope 0 along every axis, and yet a kink.
        """
        sharpest = {k: found for k in rows if (found := self._ladder(k).sharpest(column))}
        if len(sharpest) == 1:
            return True
        steps, estimates, errors = np.transpose(list(sharpest.values()))
        resolution = np.nan_to_num(gap, nan=np.inf) * sharpest[row][0] / 4
        random = np.random.default_rng(0)
        for signs in (1, (-1) ** np.arange(len(steps))):
            lengths = signs * steps * random.uniform(0.5, 1, len(steps))
            probes = [self.inputs[k] for k in sharpest]
            direction = [Probe(p.leaf, p.weights * n) for p, n in zip(probes, lengths, strict=True)]
            oblique = slopes(self._line(*direction), 0.0)
            expected, slack = lengths @ estimates, np.abs(lengths) @ errors
            if not oblique.confirms(column, expected, slack, resolution):
                return False
        return True

    def verdicts(self, size: float) -> np.ndarray:
        """For each slope, whether differences confirm it. `size` is that of the lower orders."""
        claims = self._claims()
        slack = 1e-10 * max(size, _largest_finite(claims["reverse"]))
        confirmed = np.zeros((len(claims), len(self.inputs), len(self.outputs)), bool)
        rows = [k for k, probe in enumerate(self.inputs) if np.isfinite(self._magnitude(probe))]
        for row in rows:
            probe = self.inputs[row]
            claimed = np.array([each[row] for each in claims.values()])
            glance = at_a_glance(self._line(probe), self._magnitude(probe), claimed, self.noise)
            confirmed[:, row] = self._ladder(row).conclusive() if glance is None else glance
            if glance is not None:
                continue
            for mode, column in itertools.product(claims, range(len(self.outputs))):
                claim = claims[mode][row, column]
                found = self._ladder(row).refutation(column, claim, slack)
                if not found:
                    continue
                undefined = np.isnan(claim) and self._is_slope_at_kink()
                if not undefined and self._slopes_add_up(rows, row, column, abs(claim - found[0])):
                    raise MismatchError(mode, probe, self.outputs[column], claim, *found)
                confirmed[:, row, column] = False
        return confirmed.ravel()


def _largest_finite(values: np.ndarray) -> float:
    return float(np.abs(values[np.isfinite(values)]).max(initial=0.0))
