"""cond and while_loop, captured and compiled, against Python's own `if` and `while`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_core as ag
from autograd_core.compiler.cpu.tuning import Tuning
from autograd_core.compiler.ir.printing import show
from autograd_core.compiler.simplify import simplify
from autograd_core.transforms.capture import capture
from tests.compiler.native import assert_compiles_right, targeting

pytestmark = pytest.mark.filterwarnings("error")

POINTS = np.array([[0.7, 1.9], [2.6, 0.4], [1.1, 3.3]])


def root(a):
    return ag.while_loop(lambda x: abs(x * x - a) > 1e-3, lambda x: (x + a / x) / 2, a + 1)


def piecewise(p):
    small = ag.cond(p[0] < 1, lambda: np.sqrt(1 - p[0]) * p, lambda: np.log(p[0] - 1) * p**2)
    return ag.cond(p[1] > 1, lambda v: {"y": v @ v}, lambda v: {"y": np.sin(v[0])}, small)["y"]


def newton(p):
    return root(p[0] * p[1]) * p[0]


def counted(p):
    def step(state):
        state["x"][state["i"] % 2] *= 1 + state["rate"] * np.tanh(state["x"][0])
        return {**state, "i": state["i"] + 1}

    final = ag.while_loop(lambda s: s["x"].sum() < 6, step, {"i": 0, "x": p, "rate": p[1] / 4})
    return final["x"][0] * final["i"]


def loop_in_loop(p):
    return ag.while_loop(lambda x: x < 5, lambda x: x + root(x * p[1]), p[0]) ** 2


def branch_in_loop(p):
    def step(x):
        return x + ag.cond(np.sin(3 * x) > 0, lambda: np.sqrt(np.sin(3 * x)), lambda: p[1] * x)

    return ag.while_loop(lambda x: x < 6, step, p[0])


def loop_in_branch(p):
    # Newton's method never settles on the root of a negative number.
    return ag.cond(p[0] > 1, lambda: root(p[0] - 1) * p[1], lambda: p[0] ** 3)


def scan_in_loop(p):
    def step(x):
        return x + ag.scan(lambda c, y: (np.cos(c * y) + 1.5, None), x, p)[0]

    return ag.while_loop(lambda x: x < 4, step, p[0])


def both_in_scan(p):
    def step(c, y):
        return ag.cond(y > 1, lambda: root(c * y), lambda: c + y**2), c

    final, ys = ag.scan(step, p[0], p)
    return final * ys[1]


def descent(p):
    slope = ag.grad(lambda x: np.cosh(x - root(x * x + p[0]) / 4) - p[1] * x / 9)
    return ag.while_loop(lambda x: abs(slope(x)) > 1e-2, lambda x: x - slope(x), p[0] / 2)


def never_entered(p):
    def step(x):
        return x + np.linalg.cholesky(-np.diag(p))[0, 0] * np.sqrt(-p[0])

    return ag.while_loop(lambda x: x < 0, step, p[0] * p[1]) ** 2


SIMPLE = [piecewise, newton, counted]
PROGRAMS = [*SIMPLE, loop_in_loop, branch_in_loop, loop_in_branch, scan_in_loop, both_in_scan]


def forward(f):
    return lambda p: ag.jvp(f, (p,), (np.array([0.3, -0.8]),))[1]


def compiled(f, *args):
    fast = ag.jit(f)
    assert "NumPy" not in (report := fast.report(*args)) and report.startswith("native"), report
    return fast


def two_operands(p):
    a, b = p
    return ag.cond(a > 1, lambda: (a + b) * 2, lambda: a / b - 1)


@pytest.mark.parametrize("f", [*PROGRAMS, descent, two_operands])
def test_compiled_derivatives_are_those_of_the_python_loop(f):
    def everything(p):
        return *ag.value_and_grad(f)(p), forward(f)(p)

    fast = compiled(everything, POINTS[0])
    for p in POINTS:
        assert_allclose(np.hstack(fast(p)), np.hstack(everything(p)), rtol=1e-10)


@pytest.mark.parametrize("f", PROGRAMS)
def test_compiled_hessians(f):
    fast = compiled(ag.hessian(f), POINTS[0])
    for p in POINTS:
        assert_allclose(fast(p), ag.hessian(f)(p), rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("f", [piecewise, newton])
def test_third_order_in_mixed_modes(f):
    third = ag.grad(lambda p: forward(ag.grad(f))(p)[0])
    assert_allclose(compiled(third, POINTS[0])(POINTS[1]), third(POINTS[1]), rtol=1e-9)


@pytest.mark.parametrize("f", [*PROGRAMS, never_entered])
def test_lanes_take_their_own_paths(f):
    slopes = [ag.grad(f)(p) for p in POINTS]
    of_sum = ag.grad(lambda ps: ag.vmap(f)(ps).sum())
    assert_allclose(ag.vmap(f)(POINTS), [f(p) for p in POINTS])
    assert_allclose(ag.vmap(ag.grad(f))(POINTS), slopes)
    assert_allclose(of_sum(POINTS), slopes)
    assert_allclose(assert_compiles_right(of_sum, POINTS).run(POINTS)[0], slopes)


@pytest.mark.parametrize("f", SIMPLE)
def test_nested_batches_and_checkpoints(f):
    grid = np.stack([POINTS, POINTS[::-1] + 0.25])
    expected = [[ag.hessian(f)(p) for p in row] for row in grid]
    assert_allclose(ag.vmap(ag.vmap(ag.hessian(f)))(grid), expected, atol=1e-12)
    assert_allclose(ag.hessian(ag.checkpoint(f))(POINTS[0]), expected[0][0], atol=1e-12)


def test_the_tape_grows_to_any_length():
    def compound(rate, steps):
        def inner(x):
            return ag.while_loop(lambda s: s[0] < 2, lambda s: (s[0] + 1, s[1] * rate), (0, x))[1]

        return ag.while_loop(lambda s: s[0] < steps, lambda s: (s[0] + 1, inner(s[1])), (0, 1.0))[1]

    slope, rate = compiled(ag.grad(compound), 1.0, np.int64(3)), 1 + 1e-7
    for steps in [3, 0, 1_000_000, 70_000]:
        assert_allclose(slope(rate, np.int64(steps)), 2 * steps * rate ** (2 * steps - 1), 1e-8)


def test_large_bodies_run_from_python_as_compiled_steps():
    with targeting("host", Tuning(native_step_elements=0)):
        for f in (piecewise, loop_in_loop):
            assert "a Python" in assert_compiles_right(ag.grad(f), POINTS[0]).report()


def test_a_branch_not_taken_raises_nothing():
    def safe(K, table, i):
        factor = ag.cond(K[0, 0] > 0, lambda: np.linalg.cholesky(K)[0, 0], lambda: K[0, 0])
        return factor + ag.cond(i < len(table), lambda: np.asarray(table, like=K)[i], lambda: 0)

    Ks, table, rows = np.array([4, -1.0])[:, None, None] * np.eye(2), np.ones(3), np.array([7, 2])
    program = assert_compiles_right(safe, Ks[1], table, rows[0])
    assert program.run(Ks[0], table, rows[1]) == (3,)
    batched = ag.vmap(ag.value_and_grad(safe), (0, None, 0))
    for values, slopes in [batched(Ks, table, rows), ag.jit(batched)(Ks, table, rows)]:
        assert_array_equal(values, [2, 0])
        assert_array_equal(slopes[:, 0, 0], [0.25, 1])
    assert_compiles_right(batched, Ks[1:], table, rows[1:])


def test_a_finished_lane_raises_nothing():
    def total(x, i):
        return ag.while_loop(lambda s: s[0] < 3, lambda s: (s[0] + 1, s[1] + x[s[0]]), (i, 0.0))[1]

    batched = ag.vmap(ag.value_and_grad(total), (None, 0))
    program = assert_compiles_right(batched, np.arange(3.0), np.arange(5))
    assert_array_equal(program.run(np.arange(3.0), np.arange(5))[0], [3, 3, 2, 0, 0])


def test_errors_are_those_of_the_plain_function():
    def past_the_end(x):
        return ag.while_loop(lambda i: x[i] > 0, lambda i: i + 1, 0)

    def dividing(x):
        return ag.while_loop(lambda y: y != 5, lambda y: 1 / (y - 1), x)

    def in_branch(x):
        return ag.cond(x > -1, lambda: 1 / x, lambda: x)

    for f, good, bad, error in [
        (past_the_end, np.array([1.0, 0]), np.ones(2), IndexError),
        (dividing, 5.0, 2.0, ZeroDivisionError),
        (in_branch, -2.0, 0.0, ZeroDivisionError),
    ]:
        fast = compiled(f, good)
        assert fast(good) == f(good)
        with pytest.raises(error):
            fast(bad)


@pytest.mark.parametrize(
    "f",
    [
        lambda x, i: [ag.cond(i > 0, lambda: x[i], lambda: 0.0), x[0]][1],
        lambda x, i: ag.while_loop(lambda s: s[0] < 2, lambda s: (s[0] + 1, x[i]), (0.0, 0.0))[0],
        lambda x, i: ag.scan(lambda c, y: (c + y, x[i]), 0.0, x)[0],
    ],
)
def test_an_error_is_raised_even_if_its_result_is_unused(f):
    for job in (f, ag.grad(f)):
        fast, x = compiled(job, POINTS[0], np.int64(1)), np.array([1, np.inf])
        assert_array_equal(fast.if_compiled(x, np.int64(1)), job(x, np.int64(1)))
        with pytest.raises(IndexError):
            fast(x, np.int64(2))


def test_no_lanes():
    none = np.zeros((0, 2))
    assert_compiles_right(ag.vmap(ag.grad(loop_in_branch)), none)
    assert ag.vmap(loop_in_loop)(none).shape == (0,)


def test_pictures_name_the_loop_and_the_rule():
    @ag.custom_vjp
    def double(x):
        return 2 * x

    double.defvjp(lambda x: (2 * x, 2.0), lambda slope, g: (slope * g,))
    text = str(ag.explain(lambda x: double(ag.vmap(root)(x)).sum(), POINTS[0]))
    assert "= while(v₁, x)\n" in text and "= double(v₂)" in text


def test_a_stationary_element_inside_a_loop_or_branch():
    t = np.array([0.0, 4.0])

    def spread(d):
        total = ag.while_loop(lambda x: x < 3, lambda x: x + np.sqrt(d * t).sum(), d)
        return ag.cond(d > 0, lambda: total + np.sqrt(d * t).sum(), lambda: d)

    fast = compiled(ag.grad(spread), 1.0)
    assert_allclose([fast(1.0) for _ in range(80)], 3)


def test_effects_happen_as_in_python():
    log = []

    def looping(x):
        return ag.while_loop(lambda y: y < 3, lambda y: log.append("step") or y + 1, x)

    def writing(x):
        y = x.copy()
        ag.cond(x[0] > 0, lambda: y.__setitem__(0, 9.0), lambda: None)
        return y

    with pytest.warns(ag.CompileWarning):
        assert list(map(ag.jit(looping), [0.5, 0.5])) == [3.5, 3.5]
    assert log == ["step"] * 6
    with pytest.warns(ag.CompileWarning):
        assert [y[0] for y in map(ag.jit(writing), np.array([[-1.0], [1], [1]]))] == [-1, 9, 9]


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int64])
def test_a_counter_is_divided_natively(dtype):
    limits = np.iinfo(dtype)
    x = np.array([limits.min, limits.max, -7, -2, -1, 0, 1, 2, 7]).astype(dtype)
    program = assert_compiles_right(lambda x, y: (x // y, x % y, abs(x)), x[:, None], x, rtol=0)
    assert "NumPy" not in program.report()


def test_equal_loops_run_once():
    program = assert_compiles_right(lambda p: root(p[0]) + root(p[0]) * root(p[1]), POINTS[0])
    assert (
        program.report()
        == assert_compiles_right(lambda p: (x := root(p[0])) + x * root(p[1]), POINTS[0]).report()
    )


def test_a_branch_reuses_a_loop_that_has_run():
    def f(p):
        return ag.cond(root(2 * p[0]) < 2, lambda: root(2 * p[0]) * root(p[1]), lambda: p[1])

    simple = simplify(capture(lambda p: [f(p)], [((2,), np.dtype(float))]), Tuning())[0]
    assert show(simple).count("while(") == 2
    for p in POINTS:
        assert_compiles_right(ag.value_and_grad(f), p)


def test_a_branch_reuses_no_loop_of_the_other_side():
    def f(a):
        return ag.cond(a > 2, root, lambda a: ag.cond(a > 0, root, np.negative, a), a)

    assert compiled(f, np.float64(1))(np.float64(-2)) == 2


def test_dtypes_follow_the_steps_and_the_branches():
    def f(x):
        half = ag.while_loop(lambda s: s < x, lambda s: s + x / 2.5, 0)
        return half, ag.cond(x > 0, lambda: x, lambda: 0.0), ag.cond(x, lambda: 1, lambda: 2)

    x = np.float32(1)
    assert [np.result_type(each) for each in compiled(f, x)(x)] == [np.float32, np.float32, int]


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda x: ag.cond(x > 0, np.sin, np.cos, x), "one truth value"),
        (lambda x: ag.cond(x[0] > 0, np.sin, np.sum, x), "different shapes"),
        (lambda x: ag.cond(x[0] > 0, lambda: x, lambda: (x, x)), "different forms"),
        (lambda x: ag.cond(x[0] > 0, lambda: (x,), lambda: (x, x)), "different forms"),
        (lambda x: ag.while_loop(lambda y: y[0] < 9, lambda y: y[1:], x), "changed shape"),
    ],
)
def test_mistakes_are_named(f, message):
    with pytest.raises(ValueError, match=message):
        ag.vmap(f)(POINTS)


@pytest.mark.parametrize(
    "grown",
    [
        lambda k: 3**k,
        lambda k: 1 << k,
        lambda k: k * 2**59,
        lambda k: (k * 2**28) ** 2,
        lambda k: (big := k * 2**56) + big,
    ],
)
def test_pythons_integers_do_not_overflow(grown):
    def total(x):
        def step(carry):
            return carry[0] + 1, carry[1] + x * (grown(carry[0]) % 1001)

        return ag.while_loop(lambda carry: carry[0] < x, step, (0, 0.0))[1]

    points, fast = np.array([5.0, 70.0]), ag.jit(total)
    assert_compiles_right(total, points[0])
    assert_allclose([fast(x) for x in points], [total(x) for x in points])
    assert_allclose(ag.vmap(total)(points), [total(x) for x in points])
