"""What the passes make of a function, without running it."""

import doctest
import re
from pathlib import Path

import numpy as np
import pytest
import scipy.special

import autograd_core as ag
from autograd_core.compiler.cpu.target import Target
from autograd_core.compiler.cpu.ufunc_loops import inner_loop
from autograd_core.compiler.emit import emit
from autograd_core.compiler.ir.plans import Stage
from autograd_core.compiler.ir.printing import show
from autograd_core.compiler.ir.tasks import NumPyCall, Scan
from autograd_core.compiler.lower import lower
from autograd_core.compiler.plan import plan
from autograd_core.compiler.simplify import simplify
from autograd_core.graph.tree import flatten
from autograd_core.transforms.faults import capture_checked
from tests.compiler.test_kernels import PROGRAMS, network_gradient

AVX2 = Target("haswell", "+avx2,+fma")
N = 100_000


def lowered(function, *shapes):
    """The simplified graph and its tasks."""
    kinds = [(shape, np.dtype(float)) for shape in shapes]
    graph, _ = capture_checked(lambda *args: flatten(function(*args))[0], kinds, compiling=True)
    simple, _ = simplify(graph, AVX2.tuning)
    return simple, lower(simple, [np.empty(shape).strides for shape in shapes], AVX2.tuning)


def planned(function, *shapes, target=AVX2):
    return plan(lowered(function, *shapes)[1], target)


def over_rows(plan):
    return [step for step in plan.steps if isinstance(step, Stage) and step.rows > N / 2]


def temporaries(steps):
    return {view.buffer for step in steps for view in step.writes if view.buffer.temporary}


def network(rows, target=AVX2):
    shapes = (rows, 9), (9, 40), (40,), (40, 3), (rows, 3)
    return planned(network_gradient, *shapes, target=target)


def test_a_networks_gradient_is_one_stage_with_no_temporary_of_all_rows():
    plan = network(N)
    assert len(over_rows(plan)) == 1
    assert max(max(buffer.shape, default=0) for buffer in temporaries(plan.steps)) < 1000
    assert plan.workspace_bytes == network(10 * N).workspace_bytes


def test_a_sum_over_rows_ends_a_stage():
    assert len(over_rows(planned(lambda x: x - x.mean(0), (N, 4)))) == 2
    assert len(over_rows(planned(lambda x: x - x.mean(1, keepdims=True), (N, 4)))) == 1


def test_slices_and_concatenations_need_no_temporary():
    _, tasks = lowered(lambda x: np.concatenate([np.sin(x.T[::2]), np.exp(x.T[1:])]), (50, 6))
    assert (len(tasks), temporaries(tasks)) == (2, set())


def test_common_subexpressions_are_computed_once():
    simple, _ = lowered(lambda x: np.exp(x) * 1 + np.exp(x), (5,))
    assert [node.primitive.name for node in simple.nodes if node.inputs] == ["exp", "add"]


def test_a_scan_drops_the_carries_that_nothing_reads():
    def total(x):
        return ag.scan(lambda c, y: ((c[0] + y, np.tanh(c[1] + y)), None), (0.0, 0.0), x)[0][0]

    _, tasks = lowered(total, (50,))
    assert sum(isinstance(task, Scan) for task in tasks) == 1
    assert "add" in show(tasks) and "tanh" not in show(tasks)


def test_a_products_block_of_sums_fills_the_registers():
    (stage,) = planned(np.matmul, (N, 64), (64, 64)).steps[-1:]
    (loops,) = [stage.loops[nest] for nest in stage.nests if nest.reduced]
    assert max(loop.lanes for loop in loops) == 4
    assert 8 <= np.prod([loop.copies for loop in loops]) < AVX2.registers


def test_a_larger_cache_gives_a_longer_tile():
    larger = AVX2._replace(tuning=AVX2.tuning._replace(cache_bytes=(1 << 20, 1 << 24)))
    assert over_rows(network(N, larger))[0].tile > over_rows(network(N))[0].tile


def test_numpy_runs_only_what_has_no_native_form():
    steps = planned(lambda A: np.exp(np.sort(A * 2)), (5, 50)).steps
    assert [type(step) for step in steps] == [Stage, NumPyCall, Stage]


def test_short_loops_never_check_for_interrupts():
    (source,) = emit(planned(lambda x: np.exp(x).sum(), (20,)), AVX2.tuning).values()
    assert "interrupted" not in source.text


def test_code_knows_a_ufuncs_loop_by_name():
    (source,) = emit(planned(np.arctan, (20,)), AVX2.tuning).values()
    text = "\n".join([source.text, *source.shared.values()])
    assert "@ufunc.arctan.float64" in text and "inttoptr" not in text
    symbols = {inner_loop(ufunc, np.dtype(float)) for ufunc in (np.log1p, scipy.special.log1p)}
    assert len(symbols - {None}) == 2


@pytest.mark.parametrize("name", PROGRAMS)
def test_every_form_prints_all_its_operations(name):
    simple, tasks = lowered(PROGRAMS[name], (300, 19))
    operations = {x.primitive.name for x in simple.nodes if x.primitive.elementwise}
    for text in show(simple), show(tasks), show(plan(tasks, AVX2)):
        assert "arg0" in text or "x0" in text
        assert all(operation in text for operation in operations)


def test_the_manual_shows_what_the_passes_print():
    page = (Path(__file__).parents[2] / "docs" / "architecture.md").read_text(encoding="utf-8")
    session = "\n".join(re.findall(r"^```pycon\n(.*?)^```$", page, re.MULTILINE | re.DOTALL))
    test = doctest.DocTestParser().get_doctest(session, {"np": np, "ag": ag}, "manual", None, 0)
    failed, attempted = doctest.DocTestRunner().run(test)
    assert attempted and not failed


def test_a_runge_kutta_step_of_a_stencil_is_one_pass():
    def final(x):
        def slope(y):
            return np.concatenate([x[:1], x[1:] * y[:-1]])

        def step(y, _):
            return y + 0.1 * slope(y + 0.05 * slope(y + 0.05 * slope(y))), None

        return ag.scan(step, x, length=10)[0]

    (scan,) = [
        x for stage in planned(final, (10_000,)).steps for x in stage.tasks if isinstance(x, Scan)
    ]
    assert len(scan.tasks) == 1
