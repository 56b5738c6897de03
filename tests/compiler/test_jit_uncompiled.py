"""Functions that jit cannot compile run as they are, once a call, after one warning."""

import contextlib
import datetime
import gc
import itertools
import logging
import math
import os
import random
import sqlite3
import sys
import time
import types
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from numpy.testing import assert_array_equal

import autograd_core as ag
from tests.compiler.calls import runs_natively

pytestmark = pytest.mark.filterwarnings("error")

X = np.array([0.5, -1.0, 2.0])


def warned(function, calls, naming):
    """The results of jit(function) for each tuple of arguments. It must warn once."""
    compiled = ag.jit(function)
    with pytest.warns(ag.CompileWarning) as caught:
        results = [compiled(*args) for args in calls]
    (warning,) = caught
    assert naming in str(warning.message).splitlines()[-1]
    assert warning.filename == __file__
    return results


def branches(x):
    if float(x[0]) > 0:
        return x
    return -2 * x


def handles_the_error(x):
    try:
        return float(x[0]) * x
    except Exception:
        return x


def swallows_everything(x):
    with contextlib.suppress(BaseException):
        time.sleep(0)
        return 2 * x
    return x


def asks_the_type(x):
    if type(x) is np.ndarray:
        return 2 * x
    return x


@pytest.mark.parametrize(
    ("function", "line"),
    [
        (branches, "if float(x[0])"),
        (handles_the_error, "float(x[0])"),
        (swallows_everything, "sleep"),
        (asks_the_type, "type(x)"),
        (lambda x: f"x is {x}", "x is"),
        (lambda x: np.unique(x), "unique"),
        (lambda x: math.exp(x[0]), "math.exp"),
        (lambda x: types.SimpleNamespace(total=x.sum()), "SimpleNamespace"),
    ],
)
def test_what_needs_values(function, line):
    calls = [(X,), (-X,), (X[:2],)]
    for result, args in zip(warned(function, calls, line), calls, strict=True):
        assert_array_equal(result, function(*args))


def test_a_masked_array_keeps_its_own_arithmetic():
    masked = np.ma.array(X, mask=[0, 1, 0])
    assert ag.jit(np.sum)(masked) == 2.5


def test_writes_to_arguments_reach_the_caller():
    def through_a_view(x):
        x[1:][0] += 1

    def to_a_container(state):
        state["x"] = state["x"] + 1

    x, state = np.zeros(2), {"x": np.zeros(2)}
    warned(through_a_view, [(x,)] * 3, "+= 1")
    warned(to_a_container, [(state,)] * 3, "to_a_container")
    assert (list(x), list(state["x"])) == ([0, 3], [3, 3])


def test_counters_count_each_call_once():
    count, box, array, ticks = 0, types.SimpleNamespace(n=0), np.zeros(1), itertools.count(1)

    def by_closure(x):
        nonlocal count
        count += 1
        return count * x

    def by_attribute(x):
        box.n += 1
        return box.n * x

    def by_array(x):
        array[0] += 1
        return array[0] * x

    for function in (by_closure, by_attribute, by_array):
        assert warned(function, [(1.0,)] * 50, "+= 1") == list(range(1, 51))
    assert warned(lambda x: next(ticks) * x, [(1.0,)] * 3, "next") == [1, 2, 3]


def test_what_is_stored_is_the_value():
    history, box = [], types.SimpleNamespace()

    def appends(x):
        history.append(2 * x)

    def assigns(x):
        box.last = 2 * x

    warned(appends, [(1.0,), (2.0,)], "append")
    warned(assigns, [(1.0,), (2.0,)], "box.last")
    assert (history, box.last) == ([2.0, 4.0], 4.0)


def test_an_effect_before_a_failure_happens_once():
    calls = []

    def f(x):
        calls.append(1)
        return x if x > 0 else -x

    warned(f, [(1.0,)] * 2, "append")
    assert calls == [1, 1]


def test_an_effect_that_happens_only_the_first_time():
    pending = [3.0]
    compiled = ag.jit(lambda x: x * (pending.pop() if pending else 1))
    assert [compiled(1.0) for _ in range(3)] == [3, 1, 1]
    assert runs_natively(compiled, 1.0)


def test_filling_a_cache_is_no_side_effect(programs):
    cache = {}

    def f(x):
        if len(x) not in cache:
            cache[len(x)] = np.arange(len(x))
        return cache[len(x)] * x

    compiled = ag.jit(f)
    for _ in range(2):
        assert_array_equal(compiled(X), [0, -1, 4])
    assert len(programs) == 1


def test_a_change_that_the_function_undoes_is_never_left_halfway():
    depth, stack = 0, []

    def f(x, branch):
        nonlocal depth
        depth += 1
        stack.append(depth)
        alias = stack
        x = x * depth * len(alias)
        depth -= 1
        stack.pop()
        return x if not branch or x > 0 else -x

    assert warned(f, [(-2.0, True)] * 3, "depth += 1") == [2] * 3
    assert (depth, stack) == (0, [])


@pytest.mark.parametrize(
    "source",
    [
        "try:\n  y = float(x)\n finally:\n  log.append(1)",
        "try: y = float(x)\n finally: log.append(1)",
        "try:\n  y = x; log.append(1)\n except:\n  log.append(2)",
        "with Counting():\n  y = float(x)",
        "with counting():\n  y = float(x)",
    ],
)
def test_cleaning_up_happens_once_a_call(source):
    log = []

    class Counting:
        def __enter__(self):
            pass

        def __exit__(self, *error):
            log.append(1)

    @contextlib.contextmanager
    def counting():
        with Counting():
            yield

    names = {"log": log, "Counting": Counting, "counting": counting}
    exec(f"def f(x):\n {source}\n return y", names)
    compiled = ag.jit(names["f"])
    with pytest.warns(ag.CompileWarning):
        assert ([compiled(2.0) for _ in range(4)], log) == ([2] * 4, [1] * 4)


def test_a_write_that_no_line_gives_away_happens_once_a_call():
    counter = np.zeros(1)
    compiled = ag.jit(lambda x: x * np.add(counter, 1, counter)[0])
    with pytest.warns(ag.CompileWarning):
        assert [compiled(1.0) for _ in range(5)] == [1, 2, 3, 4, 5]


def test_a_database_gets_a_row_for_each_call(tmp_path):
    def execute(statement):
        with contextlib.closing(sqlite3.connect(tmp_path / "rows.db")) as database, database:
            return database.execute(statement).fetchall()

    execute("create table calls(k)")
    warned(lambda x: execute("insert into calls values(1)") or x, [(1.0,)] * 10, "sqlite3")
    assert execute("select count(*) from calls") == [(10,)]


def test_a_function_compiles_once_its_own_error_is_mended(programs):
    settings = {}
    compiled = ag.jit(lambda x: settings["k"] * x)
    with pytest.raises(KeyError):
        compiled(1.0)
    settings["k"] = 2
    assert (compiled(1.0), len(programs)) == (2, 1)


def test_a_fault_in_the_compiler_costs_only_speed(monkeypatch):
    monkeypatch.setattr("autograd_core.compiler.program.Program", None)
    with pytest.warns(ag.CompileWarning, match="compiler failed"):
        assert ag.jit(np.negative)(1.0) == -1


def test_a_flag_is_set_again_after_it_is_cleared():
    box = types.SimpleNamespace(called=False)

    @ag.jit
    def f(x):
        box.called = True
        return x

    with pytest.warns(ag.CompileWarning, match="box.called"):
        for _ in range(3):
            box.called = False
            f(X)
            assert box.called


@pytest.mark.parametrize(
    "make",
    [
        lambda rng=None: (rng := np.random.default_rng(0), lambda x: x + rng.normal()),
        lambda rng=None: (rng := np.random.RandomState(0), lambda x: x + rng.normal()),
        lambda rng=None: (rng := random.Random(0), lambda x: x + rng.normalvariate()),
        lambda: (np.random.seed(0), lambda x: x + np.random.normal()),
        lambda norm=np.random.randn: (np.random.seed(0), lambda x: x + norm()),
        lambda: (random.seed(0), lambda x: x + random.normalvariate()),
        lambda: (np.random.seed(0), lambda x: x + scipy.stats.norm.rvs()),
    ],
)
def test_a_seeded_generator_gives_the_uncompiled_sequence(make):
    plain = make()[1]
    expected = [plain(1.0) for _ in range(3)]
    assert warned(make()[1], [(1.0,)] * 3, "norm") == expected


def test_a_generator_as_an_argument():
    def noisy(x, rng):
        return x + rng.normal()

    calls = [(0.0, np.random.default_rng(0))] * 3
    assert warned(noisy, calls, "rng.normal") == list(np.random.default_rng(0).normal(size=3))


@pytest.mark.parametrize("source", [np.random.default_rng, random.Random, random.SystemRandom])
def test_an_unseeded_coin_is_tossed_on_every_call(source):
    # Two captures would nearly always agree.
    assert any(warned(lambda x: source().random() < 0.99, [(1.0,)] * 20, "source"))


def test_a_fresh_generator_and_the_clock():
    assert len(set(warned(lambda x: np.random.default_rng().normal(), [(1.0,)] * 3, "rng"))) == 3
    assert len(set(warned(lambda x: time.perf_counter_ns(), [(1.0,)] * 3, "time"))) == 3


@pytest.mark.parametrize(
    "clock",
    [lambda: datetime.datetime.now(), lambda: pd.Timestamp.now(), lambda: np.datetime64("now")],
)
def test_a_librarys_clock(clock):
    with pytest.warns(ag.CompileWarning, match="now"):
        ag.jit(lambda x: x * bool(clock()))(1.0)


def test_files_and_the_environment(tmp_path, monkeypatch):
    path = tmp_path / "k.txt"
    readers = [
        ag.jit(lambda x: float(path.read_text()) * x),
        ag.jit(lambda x: np.loadtxt(path) * x),
        ag.jit(lambda x: np.fromfile(path, sep=" ")[0] * x),
        ag.jit(lambda x: pd.read_csv(path, header=None).iloc[0, 0] * x),
        ag.jit(lambda x: float(os.environ["JIT_TEST_K"]) * x),
    ]
    with pytest.warns(ag.CompileWarning):
        for k in (2, 3):
            path.write_text(str(k))
            monkeypatch.setenv("JIT_TEST_K", str(k))
            assert [read(1.0) for read in readers * 3] == [k] * 15


def test_output_appears_once_a_call(capsys, caplog):
    logger = logging.getLogger(__name__)
    warned(lambda x: print(x), [(1.0,), (2.0,)], "print")
    warned(lambda x: sys.stdout.write("."), [(1.0,), (2.0,)], "write")
    warned(lambda x: logger.error("%s", x), [(1.0,), (2.0,)], "logger")
    assert (capsys.readouterr().out, caplog.messages) == ("1.0\n2.0\n..", ["1.0", "2.0"])


def test_an_effect_that_is_not_reached_costs_nothing(programs, capsys):
    def f(x, verbose):
        if verbose:
            print("called")
        if len(x) > 3:
            warnings.warn("long", stacklevel=2)
        return x

    ag.jit(f)(X, False)
    assert len(programs) == 1
    warned(f, [(X, True), (X, False), (X, True)], "print")
    assert (len(programs), capsys.readouterr().out) == (2, "called\n" * 2)


def test_the_functions_own_error_is_the_one_seen():
    with pytest.raises(ValueError, match="operands could not be broadcast") as caught:
        ag.jit(lambda x: x + np.ones(2))(X)
    assert caught.value.__context__ is None


def test_the_collectors_callbacks_are_not_part_of_the_function(programs):
    gc.callbacks.append(lambda *_: time.perf_counter())
    try:
        ag.jit(lambda x: len([[x] for _ in range(5000)]) * x)(X)
    finally:
        gc.callbacks.pop()
    assert len(programs) == 1
    assert gc.isenabled()


def test_a_debuggers_trace_function_is_put_back():
    before = sys.gettrace()
    warned(branches, [(X,)], "float")
    ag.jit(lambda x: x + 1)(X)
    assert sys.gettrace() is before
