"""Sums of squares that defeat careless optimisers (Moré, Garbow and Hillstrom, 1981).

Each entry is (residuals, start, the sums of squares at its known local minima).
"""

import numpy as np

_TEN, _TWENTY = np.arange(1, 11), np.arange(1, 21)


def _freudenstein_roth(x):
    first = -13 + x[0] + ((5 - x[1]) * x[1] - 2) * x[1]
    return np.stack([first, -29 + x[0] + ((x[1] + 1) * x[1] - 14) * x[1]])


def _powell_badly_scaled(x):
    return np.stack([1e4 * x[0] * x[1] - 1, np.exp(-x[0]) + np.exp(-x[1]) - 1.0001])


def _box(x, t=_TEN / 10):
    return np.exp(-t * x[0]) - np.exp(-t * x[1]) - x[2] * (np.exp(-t) - np.exp(-10 * t))


def _powell_singular(x):
    linear = [x[0] + 10 * x[1], 5**0.5 * (x[2] - x[3])]
    return np.stack([*linear, (x[1] - 2 * x[2]) ** 2, 10**0.5 * (x[0] - x[3]) ** 2])


def _wood(x):
    valleys = [10 * (x[1] - x[0] ** 2), 1 - x[0], 90**0.5 * (x[3] - x[2] ** 2), 1 - x[2]]
    return np.stack([*valleys, 10**0.5 * (x[1] + x[3] - 2), (x[1] - x[3]) / 10**0.5])


def _brown_dennis(x, t=_TWENTY / 5):
    return (x[0] + t * x[1] - np.exp(t)) ** 2 + (x[2] + x[3] * np.sin(t) - np.cos(t)) ** 2


def _watson(x):
    powers = (np.arange(1, 30) / 29)[:, None] ** np.arange(9)
    fitted = powers[:, :-1] @ (np.arange(1, 9) * x[1:]) - (powers @ x) ** 2 - 1
    return np.concatenate([fitted, np.stack([x[0], x[1] - x[0] ** 2 - 1])])


def _penalty(x):
    return np.concatenate([1e-5**0.5 * (x - 1), np.stack([np.sum(x**2) - 0.25])])


def _variably_dimensioned(x):
    total = np.sum(_TEN * (x - 1))
    return np.concatenate([x - 1, np.stack([total, total**2])])


PROBLEMS = {
    "Rosenbrock": (lambda x: np.stack([10 * (x[1] - x[0] ** 2), 1 - x[0]]), [-1.2, 1], [0]),
    "Freudenstein-Roth": (_freudenstein_roth, [0.5, -2], [0, 48.9842]),
    "Powell badly scaled": (_powell_badly_scaled, [0, 1], [0]),
    "Brown badly scaled": (
        lambda x: np.stack([x[0] - 1e6, x[1] - 2e-6, x[0] * x[1] - 2]),
        [1, 1],
        [0],
    ),
    "Beale": (lambda x: np.array([1.5, 2.25, 2.625]) - x[0] * (1 - x[1] ** _TEN[:3]), [1, 1], [0]),
    "Jennrich-Sampson": (
        lambda x: 2 + 2 * _TEN - np.exp(_TEN * x[0]) - np.exp(_TEN * x[1]),
        [0.3, 0.4],
        [124.362],
    ),
    "Box": (_box, [0, 10, 20], [0]),
    "Powell singular": (_powell_singular, [3, -1, 0, 1], [0]),
    "Wood": (_wood, [-3, -1, -3, -1], [0]),
    "Brown-Dennis": (_brown_dennis, [25, 5, -5, -1], [85822.2]),
    "Watson": (_watson, np.zeros(9), [1.39976e-6]),
    "Penalty": (_penalty, _TEN, [7.08765e-5]),
    "Variably dimensioned": (_variably_dimensioned, 1 - _TEN / 10, [0]),
}
