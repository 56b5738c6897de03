"""An oracle that shares no code with the product: backpropagation by hand, and complex steps."""

from dataclasses import dataclass

import numpy as np

import mlp

STEP = 1e-30


def logistic(a):
    return 1 / (1 + np.exp(-a))


def softmax(a):
    return np.exp(a) / np.sum(np.exp(a), axis=-1, keepdims=True)


def cauchy(a, t):
    return np.sum(np.log(1 + (a - t) ** 2), axis=1)


# Each activation, and the step back through it from z = h(a) and ∂E/∂z.
ACTIVATIONS = {
    "tanh": (np.tanh, lambda a, z, g: g * (1 - z**2)),
    "logistic": (logistic, lambda a, z, g: g * z * (1 - z)),
    "relu": (lambda a: a * (a.real > 0), lambda a, z, g: g * (a.real > 0)),
    "softplus": (lambda a: np.log(1 + np.exp(a)), lambda a, z, g: g * logistic(a)),
    "identity": (lambda a: a, lambda a, z, g: g),
    np.sin: (np.sin, lambda a, z, g: g * np.cos(a)),
    softmax: (softmax, lambda a, z, g: z * (g - np.sum(g * z, axis=1, keepdims=True))),
}

# The output y, each element's error, and that error's slope in a.
LIKELIHOODS = {
    "gaussian": (lambda a: a, lambda y, t: (y - t) ** 2 / 2, np.subtract),
    "bernoulli": (logistic, lambda y, t: -t * np.log(y) - (1 - t) * np.log(1 - y), np.subtract),
    "categorical": (softmax, lambda y, t: -t * np.log(y), np.subtract),
    "poisson": (np.exp, lambda y, t: y - t * np.log(y), np.subtract),
    cauchy: (
        lambda a: a,
        lambda y, t: np.log(1 + (y - t) ** 2),
        lambda y, t: 2 * (y - t) / (1 + (y - t) ** 2),
    ),
}


def complex_step(function, x):
    """The Jacobian, exact to rounding, with x's axis last."""
    columns = [np.imag(function(x + 1j * STEP * unit)) / STEP for unit in np.eye(len(x))]
    return np.stack(columns, axis=-1)


@dataclass
class Problem:
    """A random network and data set, with the oracle's answers and the product's Objective."""

    sizes: tuple
    activation: object = "tanh"
    likelihood: object = "gaussian"
    skip: bool = False
    density: float = 1.0
    weighted: bool = False
    n_rows: int = 23

    def __post_init__(self):
        rng = np.random.default_rng(0)
        shapes = list(zip(self.sizes, self.sizes[1:], strict=False))
        if self.skip:
            shapes[-1] = (self.sizes[-2] + self.sizes[0], self.sizes[-1])
        self.masks = [rng.random(shape) < self.density for shape in shapes]
        self.w = 0.6 * rng.normal(size=sum(mask.sum() + mask.shape[1] for mask in self.masks))
        self.X = rng.normal(size=(self.n_rows, self.sizes[0]))
        shape = (self.n_rows, self.sizes[-1])
        self.t = {
            "bernoulli": rng.integers(2, size=shape),
            "categorical": np.eye(shape[1])[rng.integers(shape[1], size=self.n_rows)],
            "poisson": rng.poisson(2.0, size=shape),
        }.get(self.likelihood, rng.normal(size=shape))
        self.options = {}
        if self.weighted:
            self.options["sample_weight"] = rng.integers(4, size=self.n_rows) / 2
            self.options["weight_decay"] = rng.random(len(self.w))
            if self.likelihood == "gaussian":
                self.options["noise_precision"] = 1 + rng.random(shape[1])
        self.decay = self.options.get("weight_decay", np.zeros(len(self.w)))
        self.factor = np.outer(
            self.options.get("sample_weight", np.ones(self.n_rows)),
            self.options.get("noise_precision", 1.0),
        )
        self.net = mlp.Network(self.sizes, self.activation, self.likelihood, self.skip, self.masks)

    def objective(self):
        return mlp.Objective(self.net, self.X, self.t, **self.options)

    def forward(self, w):
        """Each layer's W, inputs and activations."""
        layers, z, rest = [], self.X, w
        for mask in self.masks:
            if layers:
                z = ACTIVATIONS[self.activation][0](layers[-1][2])
            if self.skip and mask is self.masks[-1]:
                z = np.hstack([z, self.X])
            W = np.zeros(mask.shape, w.dtype)
            W[mask], b, rest = np.split(rest, [mask.sum(), mask.sum() + mask.shape[1]])
            layers.append((W, z, z @ W + b))
        return layers

    def logits(self, w):
        return self.forward(w)[-1][2]

    def outputs(self, w):
        return LIKELIHOODS[self.likelihood][0](self.logits(w))

    def row_errors(self, w):
        terms = LIKELIHOODS[self.likelihood][1](self.outputs(w), self.t)
        return np.sum(self.factor * terms, axis=1)

    def value(self, w):
        return np.sum(self.row_errors(w)) + np.sum(self.decay * w**2) / 2

    def output_deltas(self, a):
        output, _, slope = LIKELIHOODS[self.likelihood]
        return self.factor * slope(output(a), self.t)

    def gradient(self, w):
        layers = self.forward(w)
        delta, parts = self.output_deltas(layers[-1][2]), []
        for index in reversed(range(len(layers))):
            W, z, _ = layers[index]
            parts = [(z.T @ delta)[self.masks[index]], delta.sum(axis=0), *parts]
            if index:
                width, back = self.sizes[index], ACTIVATIONS[self.activation][1]
                delta = back(layers[index - 1][2], z[:, :width], delta @ W[:width].T)
        return np.concatenate(parts) + self.decay * w

    def hessian(self, w):
        return complex_step(self.gradient, w)

    def gauss_newton(self, w):
        a, J = self.logits(w), complex_step(self.logits, w)
        curvature = complex_step(lambda shift: self.output_deltas(a + shift), np.zeros(a.shape[1]))
        return np.einsum("nki,nkl,nlj->ij", J, curvature, J, optimize=True) + np.diag(self.decay)


def assert_close(actual, expected, tolerance=1e-11):
    """Equal shapes, and equal values relative to the largest."""
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * np.max(np.abs(expected)))
