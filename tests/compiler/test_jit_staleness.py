"""Whatever a function reads may change between calls; jit must follow."""

import abc
import contextlib
import enum
import functools
import operator
import sys
import threading
import time
import types
import warnings
from collections import OrderedDict, defaultdict, deque
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import scipy.constants
import scipy.sparse
import sklearn
from numpy.testing import assert_array_equal

import autograd_core as ag
from autograd_core.jitting.attempts import FIRST_PAUSE, MOST_WASTED

pytestmark = pytest.mark.filterwarnings("error")

X = np.array([0.5, -1.0, 2.0])
CASES = []


def case(make):
    """Register a maker of (function, a change that alters its result)."""
    CASES.append(make)
    return make


def module_of(source):
    module = types.ModuleType("notebook")
    exec(source, vars(module))
    return module


class Box:
    def __init__(self, **attributes):
        vars(self).update(attributes)


@case
def global_variable():
    m = module_of("k = 2\ndef f(x): return k * x")
    return m.f, lambda: setattr(m, "k", 3)


@case
def global_in_a_comprehension_of_a_helper():
    m = module_of("k = 2\ndef g(x): return sum([k * x for _ in 'ab'])\ndef f(x): return g(x)")
    return m.f, lambda: setattr(m, "k", 3)


@case
def attribute_read_by_a_format_string():
    box = Box(scale=2)
    return lambda x: float("{.scale}".format(box)) * x, lambda: setattr(box, "scale", 3)  # noqa: UP032


@case
def attribute_whose_absence_a_try_catches():
    m = module_of("def f(x):\n try: return box.k * x\n except AttributeError: return x")
    m.box = Box()
    return m.f, lambda: setattr(m.box, "k", 3)


@case
def attribute_whose_absence_is_suppressed():
    box = Box()

    def f(x):
        with contextlib.suppress(AttributeError):
            return box.k * x
        return x

    return f, lambda: setattr(box, "k", 3)


@case
def class_registered_with_an_abstract_one():
    kind = abc.ABCMeta("Kind", (), {})
    return lambda x: (2 if isinstance(1, kind) else 3) * x, lambda: kind.register(int)


@case
def base_of_a_view():
    view = np.ones(2)[:1]
    return lambda x: view.base[1] * x, lambda: view.base.put(1, 3)


@case
def array_made_read_only():
    array = np.ones(2)
    return lambda x: (2 + array.flags.writeable) * x, lambda: array.setflags(write=False)


@case
def reassigned_class():
    m = module_of("class A: k = 2\nclass B: k = 3\no = A()\ndef f(x): return o.k * x")
    return m.f, lambda: setattr(m.o, "__class__", m.B)


@case
def redefined_helper():
    m = module_of("def g(x): return x\ndef f(x): return g(x)")
    return m.f, lambda: exec("def g(x): return -x", vars(m))


@case
def reloaded_code():
    m = module_of("def f(x): return x\ndef g(x): return -x")
    return m.f, lambda: setattr(m.f, "__code__", m.g.__code__)


@case
def shadowed_builtin():
    m = module_of("def f(x): return abs(x)")
    return m.f, lambda: setattr(m, "abs", operator.neg)


@case
def class_defined_by_exec():
    m = module_of("class C:\n k = 2\nc = C()\ndef f(x): return c.k * x")
    return m.f, lambda: setattr(m.C, "k", 3)


@case
def attribute_of_a_module():
    settings = module_of("k = 2")
    return lambda x: settings.k * x, lambda: setattr(settings, "k", 3)


@case
def module_imported_inside():
    def f(x):
        from tests.compiler import test_jit_staleness as this

        return this.Box.imported * x

    Box.imported = 2
    sys.modules.setdefault("tests.compiler.test_jit_staleness", sys.modules[__name__])
    return f, lambda: setattr(Box, "imported", 3)


@case
def closure_under_transforms():
    k = 2.0

    def change():
        nonlocal k
        k = 3.0

    return ag.vmap(ag.grad(ag.checkpoint(lambda x: k * x * x))), change


@case
def sign_of_zero():
    box = Box(zero=0.0)
    return lambda x: x * np.copysign(1, box.zero), lambda: setattr(box, "zero", -0.0)


@case
def nested_attribute_and_item():
    box = Box(inner=[{"k": Box(k=2)}])
    return lambda x: box.inner[0]["k"].k * x, lambda: setattr(box.inner[0]["k"], "k", 3)


@case
def computed_attribute():
    box, index = Box(k1=2), 1
    return lambda x: getattr(box, f"k{index}") * x, lambda: setattr(box, "k1", 3)


@case
def attribute_that_was_absent():
    box = Box()
    return lambda x: getattr(box, "k", 2) * x, lambda: setattr(box, "k", 3)


@case
def all_attributes():
    box = types.SimpleNamespace(a=1, b=1)
    return lambda x: sum(vars(box).values()) * x, lambda: setattr(box, "b", 3)


@case
def dict_item():
    table = {"k": 2}
    return lambda x: table["k"] * x, lambda: table.update(k=3)


@case
def item_as_an_attribute():
    class Settings(dict):
        def __getattr__(self, name):
            return self[name]

    table = Settings(k=2)
    return lambda x: table.k * x, lambda: table.update(k=3)


@case
def attribute_getter():
    box, get = Box(k=2), operator.attrgetter("k")
    return lambda x: get(box) * x, lambda: setattr(box, "k", 3)


@case
def default_of_a_dict():
    table = defaultdict(int)
    return lambda x: table.get("k", 2) * x, lambda: table.update(k=3)


@case
def appended_item():
    items = deque(range(20))
    return lambda x: sum(items) * x, lambda: items.append(5)


@case
def set_member():
    flags = set()
    return lambda x: -x if "negate" in flags else x, lambda: flags.add("negate")


@case
def bound_builtin_method():
    table = {"k": 2}
    get = table.get
    return lambda x: get("k") * x, lambda: table.update(k=3)


def array_case(array):
    return lambda x: array.sum() * x, lambda: array.__setitem__((-1,) * array.ndim, 5)


@case
def small_array():
    return array_case(np.zeros(3))


@case
def large_array():
    return array_case(np.zeros((700, 700)))


@case
def fortran_array():
    return array_case(np.zeros((3, 4), order="F"))


@case
def strided_array():
    return array_case(np.zeros((30, 40))[::2, ::3])


@case
def array_without_axes():
    return array_case(np.zeros(()))


@case
def array_of_objects():
    return array_case(np.zeros(3, object))


@case
def array_written_through_a_view():
    base = np.ones(6)
    view = base[:3]
    view.flags.writeable = False
    return lambda x: view * x, lambda: base.fill(2)


@case
def series():
    column = pd.Series([1.0, 2.0, 3.0])
    return lambda x: column.to_numpy() * x, lambda: column.__setitem__(0, 5.0)


@case
def sparse_matrix():
    matrix = scipy.sparse.csr_array(np.eye(3))
    return lambda x: matrix.toarray() @ x, lambda: matrix.data.fill(2)


@case
def default_argument():
    weights = np.ones(3)
    return lambda x, *, w=weights: w * x, lambda: weights.fill(2)


@case
def partial_argument():
    weights = np.ones(3)
    return functools.partial(np.multiply, weights), lambda: weights.fill(2)


@case
def property_through_super():
    class Base:
        __slots__ = ("k",)

        @property
        def scale(self):
            return self.k

    class Model(Base):
        def __call__(self, x):
            return super().scale * x

    model = Model()
    model.k = 2
    return model, lambda: setattr(model, "k", 3)


@case
def method_hidden_by_an_attribute():
    class Model:
        def act(self, x):
            return x

    model = Model()
    return lambda x: model.act(x), lambda: setattr(model, "act", np.negative)


@case
def class_method_and_constructor():
    k = [2]

    class Model:
        def __init__(self):
            self.k = k[0]

        @classmethod
        def make(cls):
            return cls()

    return lambda x: Model.make().k * x, lambda: k.insert(0, 3)


@case
def special_method():
    class Model:
        def __mul__(self, x):
            return x

    model = Model()
    return lambda x: model * x, lambda: setattr(Model, "__mul__", lambda self, x: -x)


@case
def dataclass_taken_apart_by_a_transform():
    @dataclass
    class Point:
        a: float

    point = Point(2.0)
    slope = ag.grad(lambda p: p.a**2)
    return lambda x: slope(point).a * x, lambda: setattr(point, "a", 3.0)


@case
def function_attribute():
    def f(x):
        return f.k * x

    f.k = 2
    return f, lambda: setattr(f, "k", 3)


@case
def library_decorator():
    box = Box(k=2)

    @contextlib.contextmanager
    def scale():
        yield box.k

    @np.errstate(all="ignore")
    def f(x):
        with scale() as k:
            return k * x

    return f, lambda: setattr(box, "k", 3)


@case
def inner_jit_on_constants():
    box = Box(k=2)
    inner = ag.jit(lambda x: box.k * x)
    inner(X)
    return lambda x: inner(X) * x, lambda: setattr(box, "k", 3)


@case
def cached_property_that_is_reset():
    class Model:
        @functools.cached_property
        def k(self):
            return 2

    model = Model()
    return lambda x: model.k * x, lambda: setattr(model, "k", 3)


@case
def memoised_function_that_is_cleared():
    box = Box(k=2)
    scale = functools.cache(lambda: box.k)
    scale()
    return lambda x: scale() * x, lambda: (setattr(box, "k", 3), scale.cache_clear())


@case
def enum_member():
    sign = enum.Enum("Sign", {"PLUS": 1, "MINUS": -1})
    box = Box(sign=sign.PLUS)
    return (
        lambda x: x if box.sign is sign.PLUS else box.sign.value * x,
        lambda: setattr(box, "sign", sign.MINUS),
    )


@case
def slope_of_a_primitive():
    box = Box(k=2)
    scaled = ag.primitive(slopes=lambda y, x: box.k)(lambda x: box.k * x)
    return ag.grad(lambda x: np.sum(scaled(x) ** 2)), lambda: setattr(box, "k", 3)


@case
def attribute_taken_by_a_pattern():
    class Point:
        __match_args__ = ("k",)

    def f(x):
        match point:
            case Point(k):
                return k * x

    point = Point()
    point.k = 2
    return f, lambda: setattr(point, "k", 3)


@case
def variable_read_by_a_class_body():
    items = [2]

    def f(x):
        class Local:
            k = items[0]

        return Local.k * x

    return f, lambda: items.insert(0, 3)


@case
def users_module_named_like_a_standard_one():
    m = types.ModuleType("statistics")
    exec("k = 2\ndef g(x): return k * x", vars(m))
    return m.g, lambda: setattr(m, "k", 3)


@case
def order_of_an_ordered_dict():
    table = OrderedDict(a=2, b=3)
    return lambda x: next(iter(table.values())) * x, lambda: table.move_to_end("a")


@case
def one_attribute_swapped_for_another():
    box = Box(other=1)
    return lambda x: getattr(box, "k", 2) * x, lambda: setattr(box, "__dict__", {"k": 3})


@case
def branch_not_taken_at_first():
    box = Box(on=False, k=3)
    return lambda x: box.k * x if box.on else x, lambda: setattr(box, "on", True)


@pytest.mark.parametrize("make", CASES, ids=lambda make: make.__name__)
def test_a_change_is_seen_and_nothing_else_compiles(make, programs):
    function, change = make()
    compiled = ag.jit(function)
    before = compiled(X)
    assert_array_equal(before, function(X))
    assert_array_equal(compiled(X), before)
    count = len(programs)
    assert_array_equal(compiled(X), before)
    assert len(programs) == count > 0
    change()
    assert_array_equal(compiled(X), function(X))
    assert not np.array_equal(compiled(X), before)


def test_a_patched_library_is_seen(monkeypatch):
    compiled = ag.jit(lambda x: scipy.constants.g * np.abs(x))
    compiled(X)
    monkeypatch.setattr(scipy.constants, "g", 2.0)
    assert_array_equal(compiled(X), 2 * abs(X))
    monkeypatch.setattr(np, "abs", np.negative)
    assert_array_equal(compiled(X), -2 * X)


@pytest.mark.parametrize(
    ("read", "changed"),
    [
        (lambda: float(np.array2string(np.array(1 / 3))), lambda: np.printoptions(precision=2)),
        (lambda: len(np.geterr()["over"]), lambda: np.errstate(over="ignore")),
        (
            lambda: len(pd.Series([1 / 3]).to_string()),
            lambda: pd.option_context("display.precision", 2),
        ),
        (
            lambda: sklearn.get_config()["working_memory"],
            lambda: sklearn.config_context(working_memory=2),
        ),
    ],
)
def test_a_librarys_options_are_seen(read, changed):
    compiled = ag.jit(lambda x: read() * x)
    for context in (contextlib.nullcontext(), changed()):
        with context, warnings.catch_warnings(action="ignore", category=ag.CompileWarning):
            for _ in range(3):
                assert_array_equal(compiled(X), read() * X)


def test_nothing_that_another_thread_writes_meanwhile_is_lost():
    items, count = [], 0

    def f(x):
        for _ in range(1000):
            x *= 1 + 0 * len(items) * count
        return x

    def work():
        nonlocal count
        for count in range(1, 201):
            items.append(count)
            time.sleep(1e-4)

    worker = threading.Thread(target=work)
    worker.start()
    while worker.is_alive():
        with warnings.catch_warnings(action="ignore", category=ag.CompileWarning):
            assert ag.jit(f)(2.0) == 2
    assert (items, count) == (list(range(1, 201)), 200)


def test_what_a_static_argument_holds_is_watched():
    compiled, box = ag.jit(lambda x, box, f: f(box.w * x)), Box(w=np.ones(3))
    assert_array_equal(compiled(X, box, np.abs), np.abs(X))
    box.w[:] = 2
    assert_array_equal(compiled(X, box, np.abs), 2 * np.abs(X))
    assert_array_equal(compiled(X, Box(w=1), np.negative), -X)


def test_what_is_not_read_may_change_freely(programs):
    box = Box(k=2.5, history=[])
    compiled = ag.jit(lambda x: box.k * x)
    for step in range(5):
        box.history.append(compiled(X))
        box.k = 2.5 + 0 * step
    assert len(programs) == 1


def test_a_value_that_changes_every_call_pauses_compiling_until_it_settles(programs):
    box = Box(k=0)
    compiled = ag.jit(lambda x: box.k * x)
    with pytest.warns(ag.CompileWarning, match="changes with every call") as caught:
        for box.k in range(FIRST_PAUSE):
            assert compiled(1.0) == box.k
    assert (len(caught), len(programs)) == (1, MOST_WASTED + 1)
    for _ in range(2 * FIRST_PAUSE):
        assert compiled(1.0) == box.k
    assert len(programs) == MOST_WASTED + 2
    box.k = -1
    assert (compiled(1.0), len(programs)) == (-1, MOST_WASTED + 3)


def test_many_models_may_each_be_called_once():
    compiled = ag.jit(lambda model, x: model.k * x)
    for k in range(2 * MOST_WASTED):
        assert compiled(Box(k=k), 1.0) == k


FRAME_READS = {
    "item": (lambda t: t["a"], False),
    "attribute": (lambda t: t.a * len(t), False),
    "list": (lambda t: t[["a"]].sum(axis=1), False),
    "axes": (lambda t: t["a"] * len(t.columns) + t.index[-1], False),
    "method": (lambda t: t["a"] + t.sum(axis=1), True),
    "accessor": (lambda t: t.iloc[:, 1] + t["a"], True),
    "rows": (lambda t: t[t["a"] > -9].sum(axis=1), True),
    "numpy": (lambda t: np.asarray(t)[:, 1] + t["a"], True),
    "concat": (lambda t: pd.concat([t, t], axis=1).sum(axis=1), True),
}


@pytest.mark.parametrize(("read", "reads_all"), FRAME_READS.values(), ids=FRAME_READS)
def test_only_the_columns_that_are_read_are_compared(read, reads_all):
    values = np.arange(6.0).reshape(3, 2)
    table = pd.DataFrame(values, columns=["a", "b"], copy=False)

    def f(x):
        return np.sum(x * np.asarray(read(table)))

    compiled = ag.jit(f)
    changes = [
        lambda: values.__setitem__((0, 1), 7.0),
        lambda: values.__setitem__((0, 0), 5.0),
        lambda: setattr(table, "index", [4, 5, 6]),
        lambda: table.insert(0, "c", 1.0),
    ]
    for number, change in enumerate(changes):
        assert compiled(2.0) == compiled(2.0) == compiled.if_compiled(2.0) == f(2.0)
        change()
        assert (compiled.if_compiled(2.0) is None) == (reads_all or number > 0)


def test_a_frame_that_meets_a_tensor_is_compared_whole():
    table = pd.DataFrame({"a": [1.0, 2.0], "b": [3.0, 4.0]})
    compiled = ag.jit(lambda x: np.sum((x @ table).to_numpy()) + table["a"].sum())
    assert [compiled(np.ones(2)) for _ in range(3)] == [13] * 3
    table.loc[0, "b"] = 10.0
    assert compiled(np.ones(2)) == 20
