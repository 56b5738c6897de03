"""Fits under their defaults, with errors and checks, against SciPy's.

Run as `python -m benchmarks.fits`, or name some of `repeated`, `fresh` and `compiling`.
"""

import subprocess
import sys
import time

import numpy as np
import scipy.optimize

import autograd_core as ag
import mlp
from benchmarks.timing import pretty, print_header, print_row

RANDOM = np.random.default_rng(0)
PEAKS = np.c_[np.linspace(1, 3, 10), np.linspace(5, 95, 10), np.full(10, 2.0)].ravel()


def decay(t, height, rate, floor):
    return height * np.exp(-rate * t) + floor


def peaks(t, *p):
    return sum(p[k] * np.exp(-0.5 * ((t - p[k + 1]) / p[k + 2]) ** 2) for k in range(0, 30, 3))


def growth(t, rate, limit, start):
    def step(size, _):
        size = size + 0.01 * rate * size * (1 - size / limit)
        return size, size

    return ag.scan(step, start, t)[1]


def regression_nll(p, x, y):
    return np.sum(np.log(p[2]) + (y - p[0] - p[1] * x) ** 2 / (2 * p[2] ** 2))


def samples(model, t, truth, count):
    return [model(t, *truth) + 0.05 * RANDOM.normal(size=len(t)) for _ in range(count)]


CURVES = {
    "40 points, 3 parameters": (decay, np.linspace(0, 5, 40), [3, 0.8, 0.5], [1.0, 1.0, 0.0], 300),
    "200,000 points": (decay, np.linspace(0, 5, 200_000), [3, 0.8, 0.5], [1.0, 1.0, 0.0], 4),
    "ten peaks, 10,000 points": (peaks, np.linspace(0, 100, 10_000), PEAKS, PEAKS + 0.3, 4),
}


def race(label, ours, theirs, data):
    """The best of six passes over the data sets, in turn with the peer, and our first pass."""
    passes = [], []
    for _ in range(6):
        for fit, times in zip((ours, theirs), passes, strict=True):
            began = time.perf_counter()
            for each in data:
                fit(each)
            times.append((time.perf_counter() - began) / len(data))
    (x, errors), (peer_x, peer_errors) = ours(data[0]), theirs(data[0])
    np.testing.assert_allclose((x - peer_x) / errors, 0, atol=1e-2)
    np.testing.assert_allclose(errors, errors if peer_errors is None else peer_errors, rtol=1e-3)
    mine, peers = map(min, passes)
    first = f"{len(data)} in {pretty(len(data) * passes[0][0])}"
    print_row(label, pretty(mine), pretty(peers), f"{peers / mine:.1f}x", first)


def race_curve(label, model, t, truth, start, count):
    def by(curve_fit, **options):
        def fit(y):
            popt, pcov = curve_fit(model, t, y, start, **options)
            return popt, np.sqrt(np.diag(pcov))

        return fit

    def in_a_closure(y):
        fit = mlp.least_squares(lambda p: model(t, *p) - y, start)
        return fit.x, fit.stderr

    data = samples(model, t, truth, count)
    race(f"{label}: `curve_fit`", by(mlp.curve_fit), by(scipy.optimize.curve_fit), data)
    race(f"{label}: `least_squares` of a lambda", in_a_closure, by(scipy.optimize.curve_fit), data)
    if count > 100:
        limits = {"bounds": ([0, 0, -1], [10, 5, 2])}
        race(
            f"{label}: bounds",
            by(mlp.curve_fit, **limits),
            by(scipy.optimize.curve_fit, **limits),
            data[:100],
        )


def repeated():
    print_header("repeated on new data", "ours", "SciPy", "ratio", "our first fits")
    for label, curve in CURVES.items():
        race_curve(label, *curve)
    x, start, limits = RANDOM.normal(size=200), [0, 0, 1], [(None, None)] * 2 + [(1e-6, None)]

    def ours(y):
        fit = mlp.maximum_likelihood(regression_nll, start, (x, y))
        return fit.x, fit.stderr

    def theirs(y):
        found = scipy.optimize.minimize(regression_nll, start, (x, y), "L-BFGS-B", bounds=limits)
        return found.x, None

    data = [1 + 2 * x + 0.5 * RANDOM.normal(size=200) for _ in range(100)]
    race("likelihood, 200 rows; L-BFGS-B, without errors", ours, theirs, data)


ONE_FIT = """
import numpy as np
from {} import curve_fit
t = np.linspace(0, 5, 40)
y = 3 * np.exp(-0.8 * t) + 0.5 + 0.05 * np.sin(40 * t * t)
popt, pcov = curve_fit(lambda t, a, b, c: a * np.exp(-b * t) + c, t, y, [1, 1, 0])
"""


def fresh():
    def seconds(package):
        began = time.perf_counter()
        subprocess.run([sys.executable, "-c", ONE_FIT.format(package)], check=True)
        return time.perf_counter() - began

    ours, theirs = np.min([[seconds("mlp"), seconds("scipy.optimize")] for _ in range(4)], axis=0)
    print_header("in a fresh process", "ours", "SciPy", "ratio")
    print_row("imports and one small fit", pretty(ours), pretty(theirs), f"{theirs / ours:.1f}x")


CHOICES = {
    "40 points, once": (*CURVES["40 points, 3 parameters"][:4], 1),
    "40 points, 40 times": (*CURVES["40 points, 3 parameters"][:4], 40),
    "40 points, 500 times": (*CURVES["40 points, 3 parameters"][:4], 500),
    "200,000 points, once": (*CURVES["200,000 points"][:4], 1),
    "200,000 points, 5 times": (*CURVES["200,000 points"][:4], 5),
    "ten peaks, once": (*CURVES["ten peaks, 10,000 points"][:4], 1),
    "a scan of 1,000 steps, once": (growth, np.zeros(1000), [1, 3, 0.1], [0.7, 2, 0.2], 1),
}


def time_choice(label, compile):
    model, t, truth, start, count = CHOICES[label]
    data, curve_fit = samples(model, t, truth, count), mlp.curve_fit
    began = time.process_time()
    assert all(curve_fit(model, t, y, start, compile=compile).success for y in data)
    print(time.process_time() - began)


def compiling():
    print_header(
        "in a fresh process", "default", "`compile=True`", "`False`", "default over the better"
    )
    for label in CHOICES:
        scripts = [
            f"import benchmarks.fits as b; b.time_choice({label!r}, {c})"
            for c in (None, True, False)
        ]
        times = [float(subprocess.check_output([sys.executable, "-c", each])) for each in scripts]
        print_row(label, *map(pretty, times), f"{times[0] / min(times[1:]):.1f}")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["repeated", "fresh", "compiling"]:
        {"repeated": repeated, "fresh": fresh, "compiling": compiling}[part]()
        print()
