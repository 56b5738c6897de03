"""Arguments, results and the cache of ag.jit."""

import gc
import math
import pickle
import subprocess
import sys
import weakref
from collections import OrderedDict, namedtuple
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_core as ag
from autograd_core.jitting.versions import MOST_VERSIONS

pytestmark = pytest.mark.filterwarnings("error")

X = np.array([0.5, -1.0, 2.0])
Pair = namedtuple("Pair", "a b")


@dataclass
class Layer:
    weights: np.ndarray
    bias: float
    power: int = 1

    def apply(self, x):
        return (self.weights * x + self.bias) ** self.power


@ag.jit
def double(x):
    """Twice x."""
    return 2 * x


def test_arrays_and_floats_are_inputs_wherever_they_stand(programs):
    def f(tree, layer, *, scale):
        return scale * layer.apply(tree["x"][0]) + tree["pair"].a * tree["pair"].b

    compiled = ag.jit(f)
    for k in (1.0, 2.0, 3.0):
        args = {"x": [k * X], "pair": Pair(np.float64(k), np.int64(k))}, Layer(X + k, k)
        assert_allclose(compiled(*args, scale=k), f(*args, scale=k))
    assert len(programs) == 1


def test_static_values_that_compare_equal_are_told_apart():
    compiled = ag.jit(lambda x, k: (x * k, repr(k)))
    for k in (1, True, 1, 1000, False, 0):
        assert compiled(X, k)[1] == repr(k)


def unaligned():
    records = np.zeros(6, [("flag", "u1"), ("value", "f8")])
    records["value"] = np.arange(6)
    return records["value"].reshape(2, 3)


def test_every_layout_gives_the_uncompiled_result(tmp_path):
    def f(a):
        return np.sum(a * a, axis=0)

    a = np.arange(6.0).reshape(2, 3)
    np.save(tmp_path / "a.npy", a)
    layouts = [
        a,
        np.asfortranarray(a),
        a[::-1, ::-1],
        np.arange(12.0).reshape(2, 6)[:, ::2],
        np.broadcast_to(a[0], (2, 3)),
        a.astype(">f8"),
        a.astype(np.float32),
        a.astype(np.int64),
        a.astype(np.int32),
        a.reshape(3, 2),
        a[:0],
        unaligned(),
        np.load(tmp_path / "a.npy", mmap_mode="r"),
    ]
    compiled = ag.jit(f)
    for layout in layouts * 2:
        assert_array_equal(compiled(layout), f(layout), strict=True)


def test_kinds_of_scalar_keep_their_precision():
    def f(x, scale):
        return x * scale

    compiled, x = ag.jit(f), X.astype(np.float32)
    for scale in (2.0, np.float64(2), np.float32(2), np.array(2.0), 2, np.int8(2), np.True_) * 2:
        assert_array_equal(compiled(x, scale), f(x, scale), strict=True)


def test_containers_of_another_form_are_not_confused():
    compiled = ag.jit(lambda tree: tree)
    trees = [(X, 1.0), [X, 1.0], Pair(X, 1.0), {"a": X, "b": 1.0}, {"b": X, "a": 1.0}, (X,), None]
    for tree in [*trees, OrderedDict(a=X, b=1.0), Layer(X, 1.0), {}, ()] * 2:
        assert repr(compiled(tree)) == repr(tree)


def test_results_are_fresh_and_other_leaves_come_back_as_given():
    compiled = ag.jit(lambda x, rate: {"x": x, "ones": np.ones(2), "n": len(x), "rate": rate / 2})
    for _ in range(2):
        result = compiled(X, 3.0)
        assert repr(result) == repr({"x": X, "ones": np.ones(2), "n": 3, "rate": 1.5})
        result["x"][:] = result["ones"][:] = 7
    assert X[0] == 0.5


def test_a_data_frame_is_watched():
    table = pd.DataFrame({"a": [1.0, 2.0, 3.0]})
    compiled = ag.jit(lambda w, table: np.sum(w * table["a"].to_numpy()))
    assert compiled(X, table) == 4.5
    table.loc[0, "a"] = 3.0
    assert compiled(X, table) == 5.5


def test_it_inlines_under_transforms():
    assert ag.grad(double)(1.0) == 2
    assert_array_equal(ag.vmap(double)(X), 2 * X)
    assert_array_equal(ag.jit(lambda x: double(x) + double(X))(X), 4 * X)
    assert ag.grad(lambda a: ag.jit(lambda x: a * x)(3.0))(1.0) == 3


def test_a_closed_over_tensor_keeps_its_graph_and_its_current_value():
    a = ag.Tensor(2.0)
    scaled, by_value = ag.jit(lambda x: np.sum(a * x)), ag.jit(lambda x: a.value * x)
    scaled(X).backward()
    assert (a.grad, by_value(1.0)) == (1.5, 2)
    a.value = 5.0
    assert (scaled(X).value, by_value(1.0)) == (7.5, 5)


def test_methods():
    class Model:
        def __init__(self, scale):
            self.scale = scale

        @ag.jit
        def predict(self, x):
            return self.scale * x

    first, second = Model(2.0), Model(3.0)
    assert [first.predict(1.0), second.predict(1.0), Model.predict(first, 2.0)] == [2, 3, 4]
    assert first.predict.break_even(X) > 0
    assert "uncompiled" not in str(first.predict.report(X))


def test_it_looks_and_pickles_like_the_function():
    assert (double.__name__, double.__doc__) == ("double", "Twice x.")
    assert pickle.loads(pickle.dumps(double)) is double
    assert pickle.loads(pickle.dumps(ag.jit(np.square)))(3.0) == 9
    with pytest.raises(TypeError, match="takes a function"):
        ag.jit(3)


@ag.jit
@ag.grad
def slope(x):
    return x**3


@pytest.mark.parametrize("transform", [ag.grad, ag.jacobian, ag.elementwise_grad, ag.checkpoint])
def test_transformed_functions_pickle(transform):
    for function in (transform(np.sin), ag.jit(transform(slope)), slope):
        assert pickle.loads(pickle.dumps(function))(2.0) == function(2.0)
    mapped = ag.vmap(ag.grad(np.multiply, 1), in_axes=(0, None))
    assert_array_equal(pickle.loads(pickle.dumps(mapped))(X, 1.0), X)


def test_a_scripts_functions_pickle_and_go_to_joblibs_workers():
    script = """
import pickle, joblib, autograd_core as ag
@ag.jit
@ag.grad
def f(x, *, k=3): return x**k
@ag.jit
def g(x): return 2 * f(x)
assert pickle.loads(pickle.dumps(g))(1.0) == 6
assert joblib.Parallel(2)(joblib.delayed(h)(1.0) for h in (f, g)) == [3, 6]
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=100)


def test_a_result_that_would_be_a_series_is_one():
    column = pd.Series(X, index=list("abc"), name="x")
    compiled = ag.jit(lambda k: k * column)
    with pytest.warns(ag.CompileWarning, match="returns a Series"):
        for _ in range(3):
            pd.testing.assert_series_equal(compiled(2.0), 2 * column)


def test_report_and_break_even_of_what_cannot_compile():
    converting = ag.jit(lambda x: math.exp(x))
    assert converting.break_even(1.0) == math.inf
    assert "math.exp(x)" in converting.report(1.0)


def test_the_cache_is_bounded_and_keeps_what_is_in_use(programs):
    compiled = ag.jit(lambda x: x + 1)
    for size in range(2, MOST_VERSIONS + 10):
        compiled(np.ones(size))
        compiled(np.ones(1))
    gc.collect()
    assert len(programs) == MOST_VERSIONS + 9
    assert sum(program() is not None for program in programs) == MOST_VERSIONS


def test_arguments_are_not_kept_alive():
    compiled, x = ag.jit(lambda x: x + 1), np.ones(3)
    compiled(x)
    reference = weakref.ref(x)
    del x
    assert reference() is None


def test_a_long_list_runs_uncompiled():
    with pytest.warns(ag.CompileWarning, match="long lists"):
        assert ag.jit(sum)([1.0] * 10_000) == 10_000


def test_threads_share_one_compilation_for_each_shape(programs):
    compiled = ag.jit(lambda x: np.sum(x * x))
    arrays = [np.full(1 + k % 3, float(k)) for k in range(300)]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(compiled, arrays))
    assert results == [np.sum(x * x) for x in arrays]
    assert len(programs) == 3


def test_an_index_out_of_range_raises():
    take = ag.jit(lambda x, index: x[index])
    assert take(X, np.array([-1])) == 2
    with pytest.raises(IndexError):
        take(X, np.array([3]))
