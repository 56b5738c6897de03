"""Feed-forward networks as functions of one flat weight vector."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from weakref import WeakValueDictionary

import numpy as np

import autograd_core as ag
from mlp.data.memory import require_memory
from mlp.data.missing import require_unmasked
from mlp.data.rows import block_rows_for, is_lazy, keeps_index, map_rows
from mlp.data.types import Array, ArrayLike, Table
from mlp.data.validation import as_floats, as_inputs, as_vector, read_only, require_finite
from mlp.model import symmetry
from mlp.model.activations import Activation, Transfer, as_activation, identity
from mlp.model.likelihoods import CATEGORICAL, Error, Likelihood, as_likelihood

# Equal networks are one object, so that they share compiled code: `jit` knows objects by identity.
_INSTANCES: WeakValueDictionary[tuple[object, ...], "Network"] = WeakValueDictionary()


class Network:
    """A multilayer perceptron: a_l = z_(l-1) W_l + b_l and z_l = h(a_l), from z_0 = X.

    `sizes` counts the inputs, the units of each hidden layer (there may be none) and the outputs.
    `activation` is h: "tanh", "logistic", "relu", "softplus", "identity" or a function.
    `likelihood` sets the output activation and the error: "gaussian", "bernoulli", "categorical",
    "poisson", a `Likelihood`, or a function error(a, t).
    `skip` joins the inputs to the outputs too; their weights are the last rows of the last W.
    `masks` holds, for each layer, None or a boolean array of W's shape that is False where a
    connection is absent. Absent weights are not part of the weight vector.

    A network is immutable and holds no weights.

    >>> net = Network([2, 3, 1])
    >>> w = net.init(seed=0)
    >>> w.shape, net(w, np.zeros((5, 2))).shape
    ((13,), (5, 1))
    """

    sizes: tuple[int, ...]
    activation: str | Transfer
    likelihood: Likelihood
    skip: bool
    masks: tuple[np.ndarray | None, ...] | None
    n_inputs: int
    n_outputs: int
    n_weights: int
    n_dense: int  # the number of weights that there would be without masks
    shapes: tuple[tuple[int, int], ...]  # of each layer's W
    units: Activation

    def __new__(
        cls,
        sizes: Sequence[int],
        activation: str | Transfer = "tanh",
        likelihood: str | Likelihood | Error = "gaussian",
        skip: bool = False,
        masks: Sequence[ArrayLike | None] | None = None,
    ) -> "Network":
        sizes = _as_sizes(sizes)
        likelihood = as_likelihood(likelihood)
        if likelihood == CATEGORICAL and sizes[-1] < 2:
            raise ValueError(
                "the categorical likelihood needs one output for each class, so at least 2; "
                "with a single output use likelihood='bernoulli'"
            )
        # Without a hidden layer there is nothing to skip.
        skip = bool(skip) and len(sizes) > 2
        fan_ins = [*sizes[:-2], sizes[-2] + (sizes[0] if skip else 0)]
        shapes = tuple(zip(fan_ins, sizes[1:], strict=True))
        masks = _as_masks(masks, shapes)
        absent = sum(int(np.sum(~mask)) for mask in masks or () if mask is not None)
        n_dense = sum((fan_in + 1) * fan_out for fan_in, fan_out in shapes)
        self = super().__new__(cls)
        vars(self).update(
            sizes=sizes,
            activation=activation,
            likelihood=likelihood,
            skip=skip,
            masks=masks,
            n_inputs=sizes[0],
            n_outputs=sizes[-1],
            n_weights=n_dense - absent,
            n_dense=n_dense,
            shapes=shapes,
            units=as_activation(activation, sizes[1:-1]),
        )
        return _INSTANCES.setdefault(self._description(), self)

    @keeps_index
    def __call__(self, w: ArrayLike, X: Table) -> np.ndarray:
        """The outputs y, of shape (N, K), after the likelihood's output activation."""
        return self._map(Network.outputs, w, X, sum(self.sizes))

    @keeps_index
    def hidden(self, w: ArrayLike, X: Table) -> list[np.ndarray]:
        """The outputs z of each hidden layer, each of shape (N, M)."""
        return [
            self._map(_hidden_layer, w, X, sum(self.sizes), layer)
            for layer in range(1, len(self.shapes))
        ]

    @keeps_index
    def jacobian(self, w: ArrayLike, X: Table, logits: bool = False) -> np.ndarray:
        """∂y_nk/∂w_i, of shape (N, K, P); with `logits`, that of the output activations a."""
        X = as_inputs(X, self.n_inputs)
        if not is_lazy(X):
            require_memory(len(X) * self.n_outputs * self.n_weights, "the Jacobian", "fewer rows")
        function = logit_jacobian if logits else output_jacobian
        return self._map(function, w, X, self.n_outputs * self.n_dense)

    def _map(
        self, function: ag.typing.Function, w: ArrayLike, X: Table, floats_per_row: int, *args: int
    ) -> np.ndarray:
        w, X = as_vector(w, "w", self.n_weights), as_inputs(X, self.n_inputs)
        return map_rows(_on_finite, (function, self, w, args), [X], block_rows_for(floats_per_row))

    def forward(
        self, layers: Sequence[tuple[Array, Array]], X: Array
    ) -> tuple[list[Array], np.ndarray]:
        """Every layer's inputs, and the output units' activations a, from unpacked weights."""
        X = z = ag.name(X, "X")
        inputs = []
        for layer, (W, b) in enumerate(layers, start=1):
            is_last = layer == len(layers)
            inputs.append(np.concatenate([z, X], axis=-1) if is_last and self.skip else z)
            is_output = is_last and self.likelihood.output is identity
            a = ag.name(inputs[-1] @ W + b, "y" if is_output else f"a{layer}")
            if not is_last:
                z = ag.name(_on_rows(self.units, a), f"z{layer}")
        return inputs, a

    def logits(self, w: ArrayLike, X: Array) -> np.ndarray:
        """The output units' activations a, for rows (N, D) or one row (D,). NaN is passed on."""
        if not isinstance(X, ag.Tensor):
            require_unmasked(X, "X")
        return self.forward(self.unpack(w), X)[1]

    def outputs(self, w: Array, X: Array) -> Array:
        """`net(w, X)` for rows of shape (N, D) that are known to be valid."""
        return ag.name(self.likelihood.output(self.logits(w, X)), "y")

    def init(self, seed: int | np.random.Generator | None = None) -> np.ndarray:
        """Random weights and biases, of variance 1 / fan-in (twice that for relu and softplus)."""
        rng = np.random.default_rng(seed)
        scales = []
        for layer, position in enumerate(self.positions, start=1):
            present = position >= 0
            gain = self.units.gain if layer < len(self.shapes) else 1.0
            scale = np.sqrt(gain / np.sum(present, axis=0))
            scales.append(np.broadcast_to(scale, present.shape)[present])
        return rng.normal(size=self.n_weights) * np.concatenate(scales)

    def unpack(self, w: ArrayLike) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each layer's (W, b), with W of shape (fan_in, fan_out) and zero where masked.

        >>> Network([2, 1]).unpack([1, 2, 3])
        [(array([[1.],
               [2.]]), array([3.]))]
        """
        w = as_vector(w, "w", self.n_weights)
        layers, start = [], 0
        for layer, (shape, mask) in enumerate(self._shapes_and_masks(), start=1):
            if mask is None:
                stop = start + shape[0] * shape[1]
                W = w[start:stop].reshape(shape)
            else:
                stop = start + int(np.sum(mask))
                W = np.where(mask, w[self.positions[layer - 1][:-1]], 0.0)
            start = stop + shape[1]
            layers.append((ag.name(W, f"W{layer}"), ag.name(w[stop:start], f"b{layer}")))
        return layers

    def pack(self, layers: Sequence[tuple[ArrayLike, ArrayLike]]) -> np.ndarray:
        """The weight vector for each layer's (W, b). Entries where a mask is False are left out."""
        if len(layers) != len(self.shapes):
            raise ValueError(
                f"layers must hold {len(self.shapes)} pairs (W, b); got {len(layers)} items"
            )
        parts = []
        for layer, (shape, mask) in enumerate(self._shapes_and_masks(), start=1):
            W, b = (as_floats(part, "layers") for part in layers[layer - 1])
            if (W.shape, b.shape) != (shape, shape[1:]):
                raise ValueError(
                    f"layer {layer} needs W of shape {shape} and b of shape {shape[1:]}; "
                    f"got {W.shape} and {b.shape}"
                )
            parts += [W.ravel() if mask is None else W[mask], b]
        return np.concatenate(parts)

    def symmetries(self, w: ArrayLike) -> Iterator[np.ndarray]:
        """The weight vectors that give the same function as w, lazily, starting with w.

        A layer of M units contributes its M! orders, times 2^M sign flips if h(-a) = c - h(a).

        >>> net = Network([1, 3, 1])
        >>> len(list(net.symmetries(net.init(seed=0))))
        48
        """
        return symmetry.symmetries(self.units, self.positions, as_vector(w, "w", self.n_weights))

    def canonical(self, w: ArrayLike) -> np.ndarray:
        """The one member of `symmetries(w)` that stands for them all.

        >>> net = Network([1, 2, 1])
        >>> len({tuple(net.canonical(w)) for w in net.symmetries(net.init(seed=0))})
        1
        """
        return symmetry.canonical(self.units, self.positions, as_vector(w, "w", self.n_weights))

    @cached_property
    def positions(self) -> tuple[np.ndarray, ...]:
        """Each layer's indices into w: W's with b's as one more row, and -1 where masked."""
        positions, start = [], 0
        for (fan_in, fan_out), mask in self._shapes_and_masks():
            present = np.ones((fan_in + 1, fan_out), dtype=bool)
            if mask is not None:
                present[:-1] = mask
            stop = start + int(np.sum(present))
            position = np.full(present.shape, -1)
            position[present] = np.arange(start, stop)
            positions.append(read_only(position))
            start = stop
        return tuple(positions)

    def _shapes_and_masks(self) -> Iterator[tuple[tuple[int, int], np.ndarray | None]]:
        return zip(self.shapes, self.masks or [None] * len(self.shapes), strict=True)

    def _description(self) -> tuple[object, ...]:
        # Functions count by identity: two that compare equal today may be changed apart.
        functions = self.units.function, self.likelihood.error, self.likelihood.output
        names = isinstance(self.activation, str), self.likelihood.name
        masks = (None if mask is None else mask.tobytes() for mask in self.masks or ())
        return type(self), self.sizes, self.skip, *map(id, functions), *names, *masks

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"a Network is immutable; build a new one to change {name!r}")

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.sizes, self.activation, self.likelihood, self.skip, self.masks)

    def __repr__(self) -> str:
        activation = getattr(self.activation, "__name__", repr(self.activation))
        options = ", skip=True" * self.skip + ", masks=[...]" * bool(self.masks)
        return (
            f"Network({list(self.sizes)}, activation={activation}, "
            f"likelihood={self.likelihood.name!r}{options})"
        )


@ag.jit
def logit_jacobian(net: Network, w: Array, X: Array) -> Array:
    """∂a_nk/∂w_i, of shape (N, K, P)."""
    return ag.vmap(lambda x: ag.jacobian(net.logits)(w, x))(X)


@ag.jit
def output_jacobian(net: Network, w: Array, X: Array) -> Array:
    """∂y_nk/∂w_i, of shape (N, K, P)."""
    return ag.vmap(lambda x: ag.jacobian(lambda w: net.outputs(w, x[None])[0])(w))(X)


def _on_rows(units: Activation, a: Array) -> Array:
    """A user's activation always gets a matrix, even when the network is given a single row."""
    return units.function(a) if units.elementwise or a.ndim > 1 else units.function(a[None])[0]


def _on_finite(
    function: ag.typing.Function, net: Network, w: Array, args: tuple[object, ...], X: Array
) -> Array:
    require_finite(X, "X")
    return function(net, w, X, *args)


def _hidden_layer(net: Network, w: Array, X: Array, layer: int) -> Array:
    return net.forward(net.unpack(w), X)[0][layer][:, : net.sizes[layer]]


def _as_sizes(sizes: Sequence[int]) -> tuple[int, ...]:
    counts = list(sizes) if np.iterable(sizes) else []
    if len(counts) < 2 or not all(isinstance(n, int | np.integer) and n > 0 for n in counts):
        raise ValueError(
            "sizes must be two or more positive integers, [inputs, hidden..., outputs]; "
            f"got {sizes!r}"
        )
    return tuple(map(int, counts))


def _as_masks(
    masks: Sequence[ArrayLike | None] | None, shapes: Sequence[tuple[int, int]]
) -> tuple[np.ndarray | None, ...] | None:
    if masks is None:
        return None
    if len(masks) != len(shapes):
        raise ValueError(
            f"masks must hold an array or None for each of the {len(shapes)} layers of weights; "
            f"got {len(masks)} items"
        )
    checked = []
    for index, (given, shape) in enumerate(zip(masks, shapes, strict=True)):
        mask = np.ones(shape, dtype=bool) if given is None else as_floats(given, f"masks[{index}]")
        if mask.shape != shape:
            raise ValueError(
                f"masks[{index}] must have shape (fan_in, fan_out) = {shape}; got {mask.shape}"
            )
        if not np.all((mask == 0) | (mask == 1)):
            raise ValueError(f"masks[{index}] must hold only True and False, or 1 and 0")
        checked.append(None if mask.all() else read_only(mask.astype(bool)))
    return tuple(checked) if any(mask is not None for mask in checked) else None
