"""Programs as their users would write them, for any array namespace `xp`.

Each is `terms(xp, params, *data)`, whose sum is the loss, with a maker of (params, data).
"""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

SIZES = ("small", "large")


class Program(NamedTuple):
    terms: Callable
    make: Callable
    sizes: dict  # for "small" and "large", the arguments of `make`
    more_jobs: dict  # for each size, the jobs besides value-and-gradient that fit in memory


PROGRAMS = {}


def program(make, small, large, on_small="hvp hessian", on_large="hvp"):
    def register(terms):
        sizes = {"small": small, "large": large}
        jobs = {"small": on_small.split(), "large": on_large.split()}
        PROGRAMS[terms.__name__] = Program(terms, make, sizes, jobs)
        return terms

    return register


def weights(rng, *shapes):
    return tuple(rng.normal(size=shape) / np.sqrt(shape[0]) for shape in shapes)


def layers(rng, *widths):
    return weights(rng, *[shape for m, n in pairwise(widths) for shape in ((m, n), (n,))])


def forward(activation, params, z):
    for W, b in zip(params[:-2:2], params[1:-2:2], strict=True):
        z = activation(z @ W + b)
    return z @ params[-2] + params[-1]


# Networks


def regression(rng, rows, *widths):
    data = rng.normal(size=(rows, widths[0])), rng.normal(size=(rows, widths[-1]))
    return layers(rng, *widths), data


def classification(rng, rows, *widths):
    labels = np.eye(widths[-1])[rng.integers(widths[-1], size=rows)]
    return layers(rng, *widths), (rng.normal(size=(rows, widths[0])), labels)


@program(regression, (100, 3, *[6] * 4, 1), (10_000, 10, *[32] * 6, 1), "hvp hessian rows")
def deep_tanh(xp, params, X, t):
    return 0.5 * (forward(xp.tanh, params, X) - t) ** 2


@program(regression, (200, 4, 16, 16, 1), (5000, 32, 128, 128, 4), "rows jacobian")
def relu(xp, params, X, t):
    return (forward(lambda a: xp.maximum(a, 0.0), params, X) - t) ** 2


@program(regression, (100, 4, *[8] * 5, 1), (5000, 16, *[48] * 7, 1), "hvp rows")
def residual(xp, params, X, t):
    z = X @ params[0] + params[1]
    for k in range(2, len(params) - 2, 4):
        W1, b1, W2, b2 = params[k : k + 4]
        centred = z - xp.mean(z, axis=-1, keepdims=True)
        normed = centred / xp.sqrt(xp.mean(centred**2, axis=-1, keepdims=True) + 1e-5)
        a = normed @ W1 + b1
        z = z + (a * xp.expit(a)) @ W2 + b2
    return (z @ params[-2] + params[-1] - t) ** 2


# Likelihoods


@program(classification, (150, 4, 3), (50_000, 20, 10), "hvp hessian", "hvp rows")
def softmax(xp, params, X, labels):
    W, b = params
    return -xp.sum(labels * xp.log_softmax(X @ W + b, axis=1), axis=1)


def mixture(rng, rows, components, dimensions):
    shape = components, dimensions
    return weights(rng, (components,), shape, shape), (rng.normal(size=(rows, dimensions)),)


@program(mixture, (200, 3, 2), (20_000, 8, 5), "hessian rows")
def gaussian_mixture(xp, params, X):
    logits, means, log_scales = params
    z = (X[:, None, :] - means) * xp.exp(-log_scales)
    log_densities = -xp.sum(0.5 * z**2 + log_scales, axis=2)
    return -xp.logsumexp(log_densities + xp.log_softmax(logits, axis=0), axis=1)


def glm(draw_targets):
    def make(rng, rows, features):
        data = rng.normal(size=(rows, features)), *draw_targets(rng, rows)
        return (0.3 * weights(rng, (features,))[0], np.array([0.2])), data

    return make


def coin(rng, rows):
    return (rng.random(rows) < 0.6).astype(float)


@program(glm(lambda rng, n: [coin(rng, n)]), (200, 5), (200_000, 20), "hessian", "hvp hessian")
def logistic(xp, params, X, t):
    a = X @ params[0] + params[1]
    return xp.logaddexp(a, 0.0) - t * a


@program(glm(lambda rng, n: [1.0 * rng.poisson(3, n)]), (200, 4), (50_000, 10), "hessian", "rows")
def negative_binomial(xp, params, X, y):
    mean, r = xp.exp(X @ params[0]), xp.exp(params[1])
    counting = xp.gammaln(y + r) - xp.gammaln(r) - xp.gammaln(y + 1)
    return -(counting + r * xp.log(r / (r + mean)) + y * xp.log(mean / (r + mean)))


@program(
    glm(lambda rng, n: [rng.weibull(1.5, n) + 0.01, coin(rng, n)]),
    (200, 3),
    (100_000, 8),
    "hessian",
    "hessian",
)
def censored_weibull(xp, params, X, time, observed):
    scale, shape = xp.exp(X @ params[0]), xp.exp(params[1])
    log_hazard = xp.log(shape / scale) + (shape - 1) * xp.log(time / scale)
    return (time / scale) ** shape - observed * log_hazard


@program(glm(lambda rng, n: [coin(rng, n)]), (200, 5), (100_000, 10), "hessian", "hvp")
def probit(xp, params, X, t):
    return -xp.log_ndtr((2 * t - 1) * (X @ params[0] + params[1]))


def spectrum(rng, points, peaks):
    params = rng.uniform(1, 2, peaks), np.linspace(-2, 2, peaks), rng.uniform(0.3, 0.6, peaks)
    return params, (np.linspace(-3, 3, points), rng.random(points))


@program(spectrum, (250, 2), (50_000, 4), "jacobian", "jacobian")
def peak_residuals(xp, params, x, y):
    heights, centres, widths = params
    return xp.sum(heights * xp.exp(-(((x[:, None] - centres) / widths) ** 2)), axis=1) - y


# Broadcasts over three axes, and sums over pairs


def particles(rng, count):
    side = int(np.ceil(count ** (1 / 3)))
    lattice = np.indices((side,) * 3).reshape(3, -1).T[:count]
    return (1.1 * lattice + 0.05 * rng.normal(size=(count, 3)),), (np.eye(count),)


@program(particles, (13,), (600,))
def lennard_jones(xp, params, identity):
    (x,) = params
    squared = xp.sum((x[:, None, :] - x[None, :, :]) ** 2, axis=-1) + identity
    inverse_sixth = 1 / squared**3
    return 2 * (1 - identity) * (inverse_sixth**2 - inverse_sixth)


def centres(rng, rows, count, dimensions):
    params = rng.normal(size=(count, dimensions)), *weights(rng, (count,), (count,))
    return params, (rng.normal(size=(rows, dimensions)), rng.normal(size=rows))


@program(centres, (100, 10, 2), (10_000, 64, 6), "jacobian")
def radial_basis(xp, params, X, t):
    centres, log_widths, heights = params
    distances = xp.sum((X[:, None, :] - centres[None, :, :]) ** 2, axis=2)
    return (xp.exp(-distances * xp.exp(log_widths)) @ heights - t) ** 2


def sequences(rng, batch, length, width):
    data = rng.normal(size=(batch, length, width)), rng.normal(size=(batch, length, width))
    return weights(rng, *[(width, width)] * 3), data


@program(sequences, (4, 8, 8), (64, 48, 32), "rows")
def attention(xp, params, X, t):
    q, k, v = (X @ W for W in params)
    scores = xp.einsum("bid,bjd->bij", q, k) / X.shape[-1] ** 0.5
    return (xp.exp(xp.log_softmax(scores, axis=-1)) @ v - t) ** 2


# Stencils


def image(rng, side):
    return (rng.random((side, side)),), (rng.random((side, side)),)


@program(image, (16,), (700,))
def total_variation(xp, params, noisy):
    (u,) = params
    down, across = u[1:, :-1] - u[:-1, :-1], u[:-1, 1:] - u[:-1, :-1]
    return xp.sum(xp.sqrt(down**2 + across**2 + 1e-3)) + 5 * xp.sum((u - noisy) ** 2)


def rod(rng, points):
    return (rng.random(points),), (rng.random(points),)


@program(rod, (50,), (50_000,), "jacobian")
def heat_equation(xp, params, final):
    (u,) = params
    for _ in range(10):
        inner = u[1:-1] + 0.2 * (u[2:] - 2 * u[1:-1] + u[:-2]) + 0.01 * u[1:-1] * (1 - u[1:-1])
        u = xp.concatenate([u[:1], inner, u[-1:]])
    return (u - final) ** 2


@program(lambda rng, size: ((rng.random(size),), ()), (10,), (500_000,))
def rosenbrock(xp, params):
    (x,) = params
    return 100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2


# Gathers


def ratings(rng, count, users, items, rank):
    params = rng.normal(size=(users, rank)) / rank, rng.normal(size=(items, rank))
    who, what = rng.integers(users, size=count), rng.integers(items, size=count)
    return (*params, rng.normal(size=items)), (who, what, rng.normal(size=count))


@program(ratings, (200, 20, 15, 4), (100_000, 2000, 1000, 16), "hvp")
def embeddings(xp, params, user, item, rating):
    users, items, bias = params
    return (xp.sum(users[user] * items[item], axis=1) + bias[item] - rating) ** 2


def groups(rng, rows, count):
    params = rng.normal(size=count), rng.normal(size=count), np.array([0.1])
    return params, (rng.integers(count, size=rows), rng.normal(size=rows), rng.normal(size=rows))


@program(groups, (200, 8), (200_000, 500))
def random_effects(xp, params, group, x, y):
    intercepts, slopes, log_scale = params
    z = (y - intercepts[group] - slopes[group] * x) * xp.exp(-log_scale)
    return 2.5 * xp.log1p(z**2 / 4) + log_scale


# Loops


def trajectory(rng, steps):
    return (np.array([1.1, 0.4, 0.1, 0.4]),), (rng.uniform(1, 3, (steps, 2)),)


@program(trajectory, (20,), (1000,), "hessian", "")
def unrolled_pendulum(xp, params, observed):
    """A Python `for` loop, except in JAX: XLA's time on that grows exponentially, so it scans."""
    gravity, friction, angle, speed = (params[0][k] for k in range(4))

    def step(state, seen):
        angle, speed, total = state
        speed = speed - 0.05 * (gravity * xp.sin(angle) + friction * speed)
        angle = angle + 0.05 * speed
        return angle, speed, total + (angle - seen) ** 2

    return xp.fold(step, observed[:, 0], (angle, speed, 0 * angle))[2]


@program(trajectory, (50,), (1000,), "hessian jacobian", "")
def scanned_ode(xp, params, observed):
    (p,), h = params, 0.02

    def slope(y):
        return xp.stack([p[0] * y[0] - p[1] * y[0] * y[1], p[2] * y[0] * y[1] - p[3] * y[1]])

    def runge_kutta(y, _):
        k1 = slope(y)
        k2 = slope(y + h / 2 * k1)
        k3 = slope(y + h / 2 * k2)
        k4 = slope(y + h * k3)
        y = y + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        return y, y

    return (xp.scan(runge_kutta, observed[0], observed)[1] - observed) ** 2


def series(rng, steps, batch, inputs, units):
    params = weights(rng, (inputs, units), (units, units), (units,), (units,))
    X, t = rng.normal(size=(steps, batch, inputs)), rng.normal(size=(steps, batch))
    return params, (X, t, np.zeros((batch, units)))


@program(series, (30, 4, 2, 8), (200, 32, 8, 64), "hvp")
def recurrent(xp, params, X, t, start):
    W, U, b, v = params

    def step(h, x):
        h = xp.tanh(x @ W + 0.8 * (h @ U) + b)
        return h, h @ v

    return (xp.scan(step, start, X)[1] - t) ** 2


# Derivatives inside the loss


def collocation(rng, points, *hidden):
    return layers(rng, 1, *hidden, 1), (np.linspace(0, 1, points),)


@program(collocation, (50, 10), (4000, 32, 32), "hvp jacobian")
def physics_informed(xp, params, x):
    def u(x):
        return x * (1 - x) * forward(xp.tanh, params, x[None])[0]

    return (xp.vmap(xp.grad(xp.grad(u)))(x) + np.pi**2 * xp.sin(np.pi * x)) ** 2


# Linear algebra


def kernel_data(rng, rows, dimensions):
    data = rng.normal(size=(rows, dimensions)), rng.normal(size=rows), np.eye(rows)
    return (np.zeros(dimensions), np.array([0.0, -1.0])), data


@program(kernel_data, (20, 2), (400, 4), "hessian")
def gaussian_process(xp, params, X, y, identity):
    log_lengths, (log_signal, log_noise) = params
    Z = X * xp.exp(-log_lengths)
    distances = xp.sum((Z[:, None] - Z[None]) ** 2, axis=-1)
    K = xp.exp(log_signal - 0.5 * distances) + xp.exp(log_noise) * identity
    return 0.5 * y @ xp.linalg.solve(K, y) + 0.5 * xp.linalg.slogdet(K)[1]


def factors(rng, rows, dimensions, rank):
    data = rng.normal(size=(rows, dimensions)), np.eye(dimensions)
    return weights(rng, (dimensions, rank), (dimensions,)), data


@program(factors, (100, 6, 2), (2000, 150, 10), "hvp")
def factor_analysis(xp, params, X, identity):
    loadings, log_noise = params
    root = xp.linalg.cholesky(loadings @ loadings.T + identity * xp.exp(log_noise))
    whitened = X @ xp.linalg.inv(root).T
    return 0.5 * xp.sum(whitened**2) + len(X) * xp.sum(xp.log(xp.diag(root)))


def problem(name, size, dtype):
    """A program's parameters and data, the same on every run."""
    program = PROGRAMS[name]
    params, data = program.make(np.random.default_rng(0), *program.sizes[size])
    cast = [np.ascontiguousarray(a, dtype if a.dtype.kind == "f" else None) for a in params + data]
    return tuple(cast[: len(params)]), tuple(cast[len(params) :])
