"""signal, fft, interpolate, and the integrals of samples."""

import itertools
from functools import partial

import numpy as np
import pytest
import scipy.signal

import autograd_core as ag
from autograd_core.scipy import fft, interpolate, signal
from autograd_core.testing import check_grad
from tests.scipy_api.checks import assert_close, assert_same_values, assert_supported

RANDOM = np.random.default_rng(0)
X, H = RANDOM.normal(size=6), RANDOM.normal(size=3)
IMAGE, KERNEL = RANDOM.normal(size=(4, 3)), RANDOM.normal(size=(2, 3))
KNOTS, POLES = np.array([0.0, 0.7, 1.5, 2.0, 3.1, 4.0]), np.array([2.0, -0.6, 0.2])
POINTS = np.array([[-0.3, 0.9], [2.6, 4.4]])
MODES = "full", "same", "valid"

CASES = {
    "convolve": (lambda s, x, h: s.signal.convolve(x, h), X, H),
    "correlate": (lambda s, x, h: s.signal.correlate(x, h, "valid"), X, H),
    "fftconvolve": (lambda s, x, h: s.signal.fftconvolve(x, h, "same"), IMAGE, KERNEL),
    "convolve2d": (lambda s, x, h: s.signal.convolve2d(x, h, "same", "symm"), IMAGE, KERNEL),
    "lfilter": (lambda s, b, a, x, z: s.signal.lfilter(b, a, x, zi=z), H, POLES, X, H[:2]),
    "fft": (lambda s, x: s.fft.ifft(s.fft.rfft(x, workers=1), 5), X),
    "dct": (lambda s, x: (s.fft.dct(x), s.fft.idstn(x, 1)), IMAGE),
    "spline": (lambda s, x, y, t: s.interpolate.CubicSpline(x, y)(t), KNOTS, X, POINTS),
    "plain spline": (lambda s, t: s.interpolate.CubicSpline(KNOTS, X)(t, 1), POINTS),
    "simpson": (lambda s, y, x: s.integrate.simpson(y, x), X, KNOTS),
    "cumulative": (lambda s, y, x: s.integrate.cumulative_trapezoid(y, x, initial=0), X, KNOTS),
}


@pytest.mark.parametrize("name", CASES)
def test_a_function_is_supported(name):
    assert_supported(*CASES[name])


@pytest.mark.parametrize("mode", MODES)
def test_convolutions_agree_with_scipy_either_way_round(mode):
    def call(s, a, b):
        results = [s.signal.convolve(a, b, mode, method) for method in ("direct", "fft")]
        results += [
            s.signal.correlate(a, b, mode),
            s.signal.fftconvolve(a, b, mode, axes=-1 if a.ndim == 1 else None),
        ]
        if a.ndim == 2:
            results += [
                s.signal.convolve2d(a, b, mode, each, 1.5) for each in ("fill", "wrap", "symm")
            ]
            results += [
                s.signal.convolve2d(a, b, mode),
                s.signal.fftconvolve(a, b[:1], mode, axes=1),
            ]
        return results

    for a, b in (X, H), (X, 1j * X[:4]), (X[:5], H[:2]), (IMAGE, KERNEL), (IMAGE, KERNEL[:, :2]):
        assert_same_values(call, a, b)
        assert_same_values(call, b, a)


@pytest.mark.parametrize("mode", MODES)
def test_convolve_takes_the_axes_of_hips_autograd(mode):
    images, kernels = RANDOM.normal(size=(2, 3, 5, 4)), RANDOM.normal(size=(3, 2, 2, 3))
    for a, b, dots in (images, kernels, ([1], [0])), (kernels, images, ([0], [1])):
        options = {"axes": ([2, 3], [2, 3]), "dot_axes": dots, "mode": mode}
        rows, columns = np.moveaxis(a, dots[0], [1]), np.moveaxis(b, dots[1], [1])
        convolve = partial(scipy.signal.convolve, mode=mode)
        expected = np.array([[sum(map(convolve, x, y)) for y in columns] for x in rows])
        assert_close(signal.convolve(a, b, **options), expected, 1e-12)
    check_grad(lambda b: signal.convolve(kernels, b, **options), images)


def test_filters_along_any_axis_and_of_any_order():
    def call(s, b, a, x):
        orders = [(b, a), (b[:1], a), (b, a[:1]), (b[:1], a[:1]), (b, a[:2])]
        state = s.signal.lfilter(b, a, x, 0, zi=np.ones((2, 1)))
        return [s.signal.lfilter(*pair, x, axis) for pair in orders for axis in (0, 1)], state

    assert_same_values(call, H, POLES, IMAGE)


@pytest.mark.parametrize("name", ["dct", "idct", "dst", "idst"])
def test_every_type_and_norm_of_a_trigonometric_transform(name):
    options = list(itertools.product((1, 2, 3, 4), (None, "ortho", "forward"), (None, True, False)))

    def call(s, x):
        one, many = getattr(s.fft, name), getattr(s.fft, f"{name}n")
        return [one(x, k, 5, 0, norm, orthogonalize=o) for k, norm, o in options], many(x, 3, 2)

    assert_same_values(call, IMAGE)


@pytest.mark.parametrize("size", [2, 3, 4, 6])
@pytest.mark.parametrize(
    "ends",
    ["not-a-knot", "natural", "periodic", ((2, [1, 2]), "not-a-knot"), ("clamped", (2, [1, 2]))],
)
def test_splines_with_any_ends(size, ends):
    def call(s, x, y):
        y = np.concatenate([y[:, :-1], y[:, :1]], axis=1) if ends == "periodic" else y
        spline = s.interpolate.CubicSpline(x, y, 1, ends)
        values = (
            spline(POINTS),
            spline(0.3, 1),
            spline(POINTS, extrapolate=False)[:, 0, 1] if size > 2 else 0,
        )
        return (
            values,
            spline.derivative()(0.2),
            spline.antiderivative(2)(0.5),
            spline.integrate(-1, 9),
        )

    assert_same_values(call, KNOTS[:size], np.stack([X, X**2])[:, :size], tolerance=1e-9)


def test_knots_out_of_order_are_refused_under_jit_too():
    read = ag.jit(lambda x: interpolate.CubicSpline(x, X)(1.0))
    read(KNOTS)
    with pytest.raises(ValueError, match="strictly increasing"):
        read(KNOTS[::-1].copy())


@pytest.mark.parametrize("size", [1, 2, 3, 4, 5])
def test_integrals_of_any_number_of_samples(size):
    def call(s, y, x):
        rules = s.integrate.simpson, s.integrate.trapezoid, s.integrate.cumulative_trapezoid
        return [(rule(y, x, axis=0), rule(y.T, dx=0.5)) for rule in rules]

    assert_same_values(call, np.outer(X, H)[:size], np.array([0, 0.5, 0.5, 2, 3])[:size])


REFUSED = {
    "a[0] of zero": lambda x: signal.lfilter(H, [0.0, 1.0], x),
    "nothing to convolve": lambda x: signal.fftconvolve(x[:0], H),
    "no axes": lambda x: signal.fftconvolve(x, X, axes=[]),
    "an axis twice": lambda x: fft.dctn(x, axes=(0, 0)),
    "a negative length": lambda x: fft.dct(x, n=-1),
    "a missing value": lambda x: interpolate.CubicSpline(KNOTS, x * np.nan),
    "a transposed end condition": lambda x: interpolate.CubicSpline(
        KNOTS, x[:, None, None] * KERNEL, bc_type=((1, KERNEL.T), "natural")
    ),
}


@pytest.mark.parametrize("name", REFUSED)
def test_bad_input_is_refused(name):
    with pytest.raises(ValueError):
        REFUSED[name](ag.Tensor(X))


def test_a_missing_point_has_no_third_derivative():
    assert np.isnan(interpolate.CubicSpline(KNOTS, X)(ag.Tensor(np.nan), 3))
