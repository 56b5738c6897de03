import os
import subprocess
import sys

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster

import autograd_core as ag
import mlp
from mlp.data import rows
from tests.models.backprop import Problem, assert_close

PROBLEM = Problem((3, 4, 1), weighted=True, n_rows=60)


def lazy_objective(X, t, problem=PROBLEM):
    return mlp.Objective(problem.net, X, t, **problem.options)


def with_unknown_lengths(array):
    lazy = da.from_array(array, chunks=(20, -1))
    return lazy[da.isfinite(lazy[:, 0])]


CHUNKINGS = {
    "uneven, empty and mismatched": lambda X, t: (
        da.from_array(X, chunks=((20, 0, 40), 2)),
        da.from_array(t[:, 0], chunks=7),
    ),
    "many chunks, targets in memory": lambda X, t: (da.from_array(X, chunks=(5, -1)), t),
    "only the targets lazy": lambda X, t: (X, da.from_array(t, chunks=20)),
    "unknown lengths": lambda X, t: (with_unknown_lengths(X), with_unknown_lengths(t)),
}


@pytest.mark.parametrize("chunk", CHUNKINGS.values(), ids=CHUNKINGS)
def test_local_scheduler_gives_the_results_of_data_in_memory(chunk):
    E, w = lazy_objective(*chunk(PROBLEM.X, PROBLEM.t)), PROBLEM.w
    assert_close(E(w), PROBLEM.value(w))
    assert_close(E.value_and_grad(w)[1], PROBLEM.gradient(w))
    assert_close(E.hvp(w, w), PROBLEM.hessian(w) @ w)
    assert_close(E.gauss_newton(w), PROBLEM.gauss_newton(w))
    assert_close(E.hessian(w), PROBLEM.hessian(w))
    assert_close(np.vstack([X for X, _, _ in rows.blocks(E.data, 8)]), PROBLEM.X)


def test_deep_classifier_with_integer_labels():
    problem = Problem((2, 3, 2, 3), likelihood="categorical", n_rows=60)
    X, labels = da.from_array(problem.X, chunks=20), da.from_array(problem.t.argmax(1), chunks=30)
    assert_close(lazy_objective(X, labels, problem).hessian(problem.w), problem.hessian(problem.w))


def test_chunks_of_many_lengths_are_evened_out():
    E = lazy_objective(da.from_array(PROBLEM.X, chunks=((9, 0, 21, 30), 3)), PROBLEM.t)
    assert E.X.chunks[0] == E.t.chunks[0] == E.sample_weight.chunks[0] == (20, 20, 20)
    assert_close(E(PROBLEM.w), PROBLEM.value(PROBLEM.w))


def test_results_with_a_row_for_each_row_are_lazy():
    X, w = da.from_array(PROBLEM.X, chunks=((20, 0, 40), 2)), PROBLEM.w.copy()
    outputs = [PROBLEM.net(w, X), PROBLEM.net(w, with_unknown_lengths(PROBLEM.X))]
    w[:] = 0
    for y in outputs:
        assert_close(y.compute(), PROBLEM.outputs(PROBLEM.w))
    E, in_memory = lazy_objective(X, PROBLEM.t), PROBLEM.objective()
    assert_close(E.row_gradients(PROBLEM.w).compute(), in_memory.row_gradients(PROBLEM.w))
    assert_close(E.jacobian(PROBLEM.w).compute(), in_memory.jacobian(PROBLEM.w))


def test_nan_in_one_chunk_gives_the_error_of_data_in_memory():
    X = PROBLEM.X.copy()
    X[47, 2] = np.nan
    for held in (X, da.from_array(X, chunks=20)):
        with pytest.raises(ValueError, match="X contains NaN in column 2"):
            lazy_objective(held, PROBLEM.t)


@pytest.mark.filterwarnings("error")
def test_users_activation_stays_compiled_and_is_never_stale():
    slope = [1.0]
    net = mlp.Network([1, 1, 1], activation=lambda a: slope[0] * a)
    E = mlp.Objective(net, da.ones(1), da.zeros(1))
    assert [E([1, 0, 1, 0]) for _ in range(12)] == [0.5] * 12
    slope[0] = 2.0
    assert E([1, 0, 1, 0]) == 2.0


def test_recording_a_graph_across_tasks_is_refused():
    E = lazy_objective(da.from_array(PROBLEM.X, chunks=20), PROBLEM.t)
    with pytest.raises(TypeError, match="value_and_grad"):
        ag.grad(E)(PROBLEM.w)


def test_data_in_memory_do_not_need_dask():
    script = "import sys, mlp; mlp.Objective(mlp.Network([1, 1]), [1], [1]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "mlp.objective" in modules
    assert "dask" not in modules


def test_fit_on_a_cluster_survives_the_death_of_a_worker():
    expected = mlp.minimize(PROBLEM.objective(), PROBLEM.w, method="lm", max_iter=6)
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1"}
    with LocalCluster(dashboard_address=None, **options) as cluster, Client(cluster) as client:
        E = lazy_objective(da.from_array(PROBLEM.X, chunks=(10, -1)), PROBLEM.t)
        holder = next(address for address, keys in client.has_what().items() if keys)
        victims = [client.run(os.getpid, workers=[holder])[holder]]

        def kill_once(*_):
            while victims:
                os.kill(victims.pop(), 9)

        actual = mlp.minimize(E, PROBLEM.w, method="lm", max_iter=6, callback=kill_once)
        assert holder not in client.has_what()
    assert_close(actual.x, expected.x, 1e-10)
