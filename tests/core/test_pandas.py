"""Where a Tensor meets pandas, the result is what pandas gives, or an error that names it."""

import copy
import operator
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import autograd_core as ag
import mlp
from autograd_core.graph.dispatch import REGISTRY, TAKE_LIKE, load_all, spelling
from autograd_core.graph.tree import flatten
from autograd_core.numpy_api.labelled import Labelled, labels_of
from autograd_core.testing import check_grad

_random = np.random.default_rng(0)
WHOLE = pd.DataFrame(_random.normal(size=(8, 3)), columns=["x", "y", "z"])
# Filtered and sorted, so that no label is its own position.
CLEAN = WHOLE.iloc[[6, 0, 4, 1, 3]]
GAPS = CLEAN.mask(np.eye(5, 3, dtype=bool))
W = np.array([0.7, -1.3, 0.4])


def _updated(w, d):
    r = w[0] * d.x
    same = r
    r += w[1] * d.y
    r[r > 0] = w[2]
    r.iloc[2] = 3 * w[0]
    return same.std()


def _array_updated(w, d):
    total = np.zeros(5, like=w)
    total += w[0] * d.x
    return total.var()


PROGRAMS = [
    lambda w, d: np.sum((w[0] + w[1] * d.x - d.y) ** 2),
    lambda w, d: ((d.y - np.exp(d.x * w[0]) / w[1]) ** 2).mean(),
    lambda w, d: (w[0] * d.x).std() + (d.y * w[1]).var() + (d.z / w[2]).var(ddof=2),
    lambda w, d: np.std(w[0] * d.x) + np.var(d.y * w[1]) + np.var(d.y * w[2], ddof=1),
    lambda w, d: (w[0] + d.x).prod() + np.max(w[1] * d.y) + (w[2] * d.z).min(),
    lambda w, d: (w[0] * d.x).median() + (-(w[1] * d.y)).abs().mean(),
    lambda w, d: (w[0] * d.x).cumsum().mean() + np.cumprod(d.y + w[1]).sum(),
    lambda w, d: (d * w).mean().std() + (w * d).sum(axis=1).var() + np.mean(d * w),
    lambda w, d: np.std(d * w, axis=0)["y"] + (d * w).max(axis="columns").loc[4],
    lambda w, d: (((d * w) - (d * w).mean()) / d.std()).var().sum(),
    lambda w, d: (d * w).T.sum().std() + (d * w)[["z", "x"]].x.var() + (d * w).iloc[3, 1],
    lambda w, d: (w[0] * d.x)[0] + (w[1] * d.x)[[3, 4]].std() + (w[2] * d.y)[2:].iloc[0],
    lambda w, d: (w[0] * d.x)[d.z > -1].std() + (w[1] * d.y).values[3],
    lambda w, d: np.nansum(np.where(d.x * w[0] > 0, w[1] * d.y, d.z * w[2])),
    lambda w, d: np.logaddexp(d.x, w[0]).var() + np.hypot(w[1] * d.x, d.y).sum(),
    lambda w, d: np.clip(w[0] * d.x, -0.2, d.y + 1).var() + (w[1] * d.z).clip(1, -0.1).sum(),
    lambda w, d: np.clip(d.x, w[1], w[2]).std() + np.round(w[0] * d.y).std(),
    lambda w, d: (w[0] * d.x > 0).mean() * w[1] + (d * w < 0).sum()["y"] * w[2],
    lambda w, d: (w @ d.fillna(0).T).std() + ((d.fillna(0) * w) @ w).var(),
    lambda w, d: np.dot(d.fillna(0), w).std() + (r := w[0] * d.x.fillna(0)) @ r,
    lambda w, d: np.nansum(w[0] * d.index - d.y) + np.mean(d.index * w[1]),
    lambda w, d: (w[0] * d.x.dropna().astype("Float64")).std() + (w[1] * (d.y > 0)).var(),
    lambda w, d: (w * d.dropna().convert_dtypes().assign(z=True)).mean().sum(),
    lambda w, d: np.log(w[0] * d.x).sum(),
    _array_updated,
]


def differences(f, w, step=1e-6):
    return [(f(w + step * e) - f(w - step * e)) / (2 * step) for e in np.eye(len(w))]


@pytest.mark.parametrize("program", [*PROGRAMS, _updated])
@pytest.mark.parametrize("data", [CLEAN, GAPS], ids=["clean", "gaps"])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_values_and_slopes_are_those_of_pandas(program, data):
    def f(w):
        return program(w, data)

    want = f(W), differences(f, W)
    variable = ag.Tensor(W)
    (result := f(variable)).backward()
    results = [ag.value_and_grad(f)(W), (result.value, variable.grad)]
    if program is not _updated:  # whose index depends on values
        value, slope = ag.vmap(ag.value_and_grad(f))(np.stack([W, W]))
        results.append((value[1], slope[1]))
    for value, slope in results:
        assert_allclose(value, want[0], rtol=1e-12)
        assert_allclose(slope, want[1], rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("program", PROGRAMS[:3] + PROGRAMS[7:8])
@pytest.mark.filterwarnings("error::autograd_core.CompileWarning")
def test_columns_of_one_frame_compile(program):
    for data in (CLEAN, GAPS):
        plain = ag.grad(lambda w, data=data: program(w, data))
        compiled = ag.jit(plain)
        for scale in (1, 2, 3):
            assert_allclose(compiled(scale * W), plain(scale * W), rtol=1e-10)


def test_a_step_of_scan_follows_pandas():
    def f(w):
        return ag.scan(lambda total, v: (total + (v * GAPS.x).std(), None), 0.0, w)[0]

    want = np.abs(W).sum() * GAPS.x.std()
    assert_allclose([ag.value_and_grad(f)(W)[0], ag.vmap(f)(W[None])[0]], want)


def test_the_differentiated_argument_keeps_its_labels():
    def f(p):
        return p["b"] * p.a**2 + p.var() + sum(p) * ("c" in p)

    p = pd.Series({"b": 2, "c": 4, "a": 3})
    assert_allclose(ag.grad(f)(p), [9, 2, 13])
    assert_allclose(np.diag(ag.hessian(f)(p)), [2 / 3, 2 / 3, 4 + 2 / 3])
    variable = pickle.loads(pickle.dumps(copy.copy(ag.Tensor(p))))
    f(variable).backward()
    assert_allclose(variable.grad, [9, 2, 13])
    variable.value -= 1
    assert variable["a"].value == 2
    assert_allclose(ag.grad(lambda d: d.mean()["y"])(GAPS), GAPS.notna() * [0, 0.25, 0])


REFUSED = [
    lambda w: w[0] * CLEAN.x - CLEAN.y.sort_index(),
    lambda w: WHOLE.y + w[0] * CLEAN.x,
    lambda w: np.maximum(w[0] * CLEAN.x, w[1] * CLEAN.y[::-1]),
    lambda w: (w[0] * CLEAN.x) @ CLEAN.y[::-1],
    lambda w: w * CLEAN - CLEAN.mean()[::-1],
    lambda w: w[0] * CLEAN.x * CLEAN,
    lambda w: w[:, None] * CLEAN.x,
    lambda w: operator.setitem(w[0] * CLEAN.x, slice(None), CLEAN.y[::-1]),
    lambda w: operator.iadd(CLEAN.x.copy(), w[0]),
    lambda w: (w[0] * CLEAN.x).rolling(2),
    lambda w: (w[0] * CLEAN.x).sum(min_count=9),
    lambda w: np.maximum.accumulate(w[0] * CLEAN.x),
    lambda w: w[0] * GAPS.x.astype("Float64"),
    lambda w: w * GAPS.convert_dtypes(),
    lambda w: w[0] * CLEAN.x.array,
    lambda w: CLEAN @ w,
    lambda w: CLEAN.mul(w[0]),
    lambda w: CLEAN.x.clip(w[0]),
]


@pytest.mark.parametrize("program", REFUSED)
def test_what_is_not_followed_raises_and_names_a_fix(program):
    for call in (ag.jacobian(program), ag.jacobian(ag.checkpoint(program))):
        with pytest.raises((TypeError, AttributeError), match=r"pandas.*(to_numpy|fillna|\+ t)"):
            call(W)


def test_other_libraries_of_labelled_data_are_refused():
    members = {"__module__": "xarray.core", "__len__": lambda _: 3, "__array__": lambda *_: W}
    data = type("DataArray", (), members)()
    with pytest.raises(ag.UnsupportedError, match=r"xarray.*to_numpy"):
        ag.Tensor(W) * data
    assert_allclose(np.dot(ag.Tensor(W), data).value, W @ W)


def test_a_result_that_stands_for_pandas_says_so():
    assert isinstance(ag.Tensor(W) * CLEAN, Labelled)
    assert not isinstance(np.dot(CLEAN, ag.Tensor(W)), Labelled)


def _described(result):
    leaves = flatten(result)[0]
    labels = [[list(axis) for axis in labels_of(leaf)] for leaf in leaves]
    return labels, [np.asarray(x.value if isinstance(x, ag.Tensor) else x) for x in leaves]


load_all()
# The others have several right answers, or no meaning for some of the arguments below.
_UNSPECIFIED = """partition empty_like geomspace interp tensorsolve convolve correlate cross
digitize polyfit"""
FUNCTIONS = [
    key
    for key in REGISTRY
    if callable(key) and not isinstance(key, np.ufunc) and key not in TAKE_LIKE
    if not key.__name__.endswith(tuple(_UNSPECIFIED.split()))
]
CALLS = [
    lambda f, x: f(x),
    lambda f, x: f(x, 1),
    lambda f, x: f(x, axis=0),
    lambda f, x: f(x, x),
    lambda f, x: f(x, [1, 0]),
    lambda f, x: f(np.ones(x.shape), 0.5, x),
]


@pytest.mark.parametrize("function", FUNCTIONS, ids=spelling)
@pytest.mark.filterwarnings("ignore")
def test_every_function_follows_pandas_or_raises(function):
    table = (CLEAN if "linalg" in function.__module__ else GAPS).iloc[1:4]
    for data in (table, table.y):
        for call in CALLS:
            try:
                want_labels, want = _described(call(function, data.copy()))
                call(function, ag.Tensor(data.to_numpy()))
            except Exception:  # these arguments do not suit this function
                continue
            try:
                labels, got = _described(call(function, ag.Tensor(data)))
            except (ag.UnsupportedError, ag.ConversionError):
                continue
            assert labels == want_labels
            for ours, theirs in zip(got, want, strict=True):
                if theirs.dtype.kind in "fiub":
                    assert_allclose(ours, theirs, atol=1e-12)


MASKED = np.ma.array([1.0, 2.0, 3.0], mask=[False, True, False])


@pytest.mark.parametrize(
    "program",
    [
        lambda t: t * MASKED,
        lambda t: MASKED * t,
        lambda t: t > MASKED,
        lambda t: t * [MASKED, MASKED],
        lambda t: t * [[1.0, np.ma.masked, 3.0]],
        lambda t: np.stack([t, MASKED]),
        lambda t: np.sum(t, initial=np.ma.masked),
        lambda t: ag.grad(np.sum)(MASKED),
        lambda t: ag.Tensor([MASKED]),
        lambda t: ag.logsumexp([MASKED]),
    ],
)
def test_a_masked_array_is_never_read_as_numbers(program):
    with pytest.raises(ag.UnsupportedError, match=r"mask.*compressed") as caught:
        program(ag.Tensor(W))
    assert "asarray" not in str(caught.value)


@pytest.mark.parametrize(
    "times", [pd.NaT, [1.0, pd.NaT], np.timedelta64("NaT", "s"), pd.Series([pd.NaT])]
)
def test_a_time_is_never_read_as_a_number(times):
    with pytest.raises(ag.UnsupportedError, match="timedelta64"):
        ag.Tensor(1.0) * times


def test_checkpoint_keeps_labels_both_ways():
    inside = ag.checkpoint(lambda r: (r.std(), r * 2))

    def f(w):
        spread, doubled = inside(w * GAPS.x)
        return spread + doubled.std()

    assert_allclose(ag.grad(f)(1.0), 3 * GAPS.x.std())


def test_a_masked_carry_is_refused():
    with pytest.raises(ag.UnsupportedError, match="mask"):
        ag.scan(lambda carry, x: (carry * x, None), MASKED, W)


SINE = ag.primitive(np.sin, slopes=lambda out, x: np.cos(x))
DOUBLINGS = {
    "aux": lambda r: ag.grad(lambda k: (k, k * r), has_aux=True)(2.0)[1],
    "vjp": lambda r: ag.vjp(lambda k: k * r, 2.0)[0],
    "jvp": lambda r: ag.jvp(lambda k: k * r, [1.0], [2.0])[1],
    "carry": lambda r: ag.scan(lambda c, _: (c * 2 * c.std() / r.std(), None), r, length=1)[0],
    "primitive": lambda r: 2 * np.arcsin(SINE(r / 9)).to_numpy() * 9 + 0 * SINE(r),
}


@pytest.mark.parametrize("doubled", DOUBLINGS.values(), ids=DOUBLINGS)
def test_transforms_keep_the_labels_of_values(doubled):
    pd.testing.assert_series_equal(doubled(CLEAN.x), 2 * CLEAN.x)
    slope = ag.grad(lambda w: doubled(w * CLEAN.x).std())
    assert_allclose([slope(1.0), *ag.vmap(slope)(np.ones(1))], 2 * CLEAN.x.std())


@pytest.mark.parametrize(
    "pairing",
    [
        ag.vmap(np.multiply),
        lambda a, b: ag.scan(lambda total, x: (total + x[0] * x[1], None), 0.0, (a, b)),
        lambda a, b: ag.scan(lambda carry, _: (b, None), a, length=1),
        lambda a, b: ag.jvp(np.sin, [a], [b]),
        lambda a, b: ag.vjp(np.sin, a)[1](b),
        ag.hvp(lambda x: np.sum(x**3)),
        ag.primitive(lambda a, b: a * b, slopes=lambda out, a, b: (b, a)),
        ag.primitive(lambda a, b: a @ b, vjp=lambda g, out, a, b: (g * b, g * a)),
        lambda a, b: setattr(ag.Tensor(a), "value", b),
        lambda a, b: (2 * ag.Tensor(a)).backward(b),
    ],
)
def test_transforms_never_pair_series_in_different_orders(pairing):
    pairing(CLEAN.x, CLEAN.y)
    with pytest.raises(ag.UnsupportedError, match="align"):
        pairing(CLEAN.x, CLEAN.y.sort_index())


@pytest.mark.parametrize("data", [CLEAN.x, CLEAN], ids=["series", "frame"])
def test_gradients_have_the_labels_of_their_arguments(data):
    def f(p):
        return np.sum((p**2).to_numpy())

    vector, unravel = ag.tree.ravel(data)
    for found in (
        ag.grad(f)(data),
        ag.vjp(f, data)[1](1.0)[0],
        ag.hvp(f)(data, data),
        ag.elementwise_grad(np.square)(data),
        unravel(2 * vector),
    ):
        assert type(found) is type(data) and found.equals(2 * data)
    assert_allclose(ag.grad(lambda w: np.sum((ag.grad(f)(w * data) ** 2).sum()))(1.0), 8 * f(data))


@pytest.mark.parametrize(
    "mapping", [ag.vmap, lambda f: lambda d: ag.scan(lambda c, x: (c, f(x)), None, d)[1]]
)
def test_the_slices_of_a_frame_are_series(mapping):
    def f(row):
        return row.std() * row["y"] + row.z

    mapped, want = mapping(f), GAPS.apply(f, axis=1)
    slope = ag.grad(lambda w: np.nansum(mapping(f)(w * GAPS)))
    for _ in range(3):  # vmap would by now reuse its graph
        assert_allclose(mapped(GAPS), want)
    assert_allclose(mapped(GAPS[["z", "x", "y"]]), want)
    assert_allclose(ag.vmap(slope)(np.ones(1)), (2 * want - GAPS.z).sum())
    assert_allclose(ag.vmap(lambda column: column.var(), in_axes=1)(GAPS), GAPS.var())
    with pytest.raises(ag.UnsupportedError, match="align"):
        ag.grad(lambda w: mapping(lambda row: row @ CLEAN.mean()[::-1])(w * CLEAN).sum())(1.0)


SINGLE = CLEAN.astype(np.float32)


@pytest.mark.parametrize(
    "f",
    [
        lambda k: k * SINGLE.x,
        lambda k: (SINGLE.x / k + np.float64(1)) ** k,
        lambda k: np.subtract(k, SINGLE)["y"],
        lambda k: np.hypot(k, SINGLE.x),
        lambda k: k * SINGLE.x + SINGLE.y,
        lambda k: (k * SINGLE.x).clip(SINGLE.y).cumsum()[1:],
        lambda k: (k * CLEAN).loc[4],
        lambda k: (k * CLEAN).sum(),
        lambda k: np.float32(2) * (k * CLEAN.x > 0) + k.astype(np.float32) * (CLEAN.x > 0),
    ],
)
def test_names_and_precisions_are_those_of_pandas(f):
    want = f(np.float64(2))
    pd.testing.assert_series_equal(ag.vjp(f, np.float64(2))[0], want)
    assert f(ag.Tensor(2.0)).name == want.name


def test_a_fit_keeps_its_digits_on_single_precision_columns():
    years = np.linspace(1980, 2020, 5000)
    level = years / 2 + np.random.default_rng(0).normal(-890, 0.1, len(years))
    frame = pd.DataFrame({"year": years, "level": level}, dtype=np.float32)
    fit = mlp.least_squares(lambda p: p[0] * frame.year + p[1] - frame.level, [1, 1])
    assert fit.success
    assert_allclose(fit.x, np.polyfit(*frame.to_numpy(float).T, 1), rtol=1e-7)


def test_check_grad_keeps_labels():
    checked = check_grad(lambda p: p["a"] * p / p.std(), pd.Series({"a": 1.0, "b": 3.0}))
    assert checked.confirmed and not checked.inconclusive


def test_a_missing_method_cannot_be_swallowed():
    def f(w):
        r = w * CLEAN.x
        return (r.rolling(2).mean() if hasattr(r, "rolling") else r).sum()

    with pytest.raises(AttributeError, match="rolling"):
        ag.grad(f)(1.0)
