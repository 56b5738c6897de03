"""The limit on BLAS's threads is applied, and lifted again."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.linalg  # noqa: F401  (loads SciPy's BLAS)
from threadpoolctl import ThreadpoolController

import autograd_core as ag
import mlp
from autograd_core import blas
from tests.compiler.native import program_for

BLAS = ThreadpoolController().select(user_api="blas")


def threads(owner=""):
    return {pool["num_threads"] for pool in BLAS.info() if owner in pool["filepath"]}


@pytest.fixture(autouse=True)
def _three_threads_before_and_after():
    with BLAS.limit(limits=3):
        if threads() != {3}:
            pytest.skip("needs a BLAS whose threads can be set")
        yield
        assert threads() == {3}


def test_the_limit_lasts_until_the_last_overlapping_block_ends():
    first, second = ag.one_blas_thread(), ag.one_blas_thread()
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    assert threads() == {1}
    second.__exit__(None, None, None)


def test_each_library_is_limited_for_as_long_as_a_block_asks():
    if not threads("scipy.libs"):
        pytest.skip("needs the BLAS of SciPy's wheel")
    with ag.one_blas_thread(only_scipy=True):
        with ag.one_blas_thread():
            assert threads() == {1}
        assert (threads("scipy.libs"), threads("numpy.libs")) == ({1}, {3})


def test_a_library_with_a_setting_for_each_thread_is_limited_and_restored_in_each(monkeypatch):
    class PerThread(threading.local):
        filepath, num_threads = "mkl", 4

        def set_num_threads(self, count):
            self.num_threads = count

    def limited():
        with ag.one_blas_thread():
            inside = library.num_threads
        return inside, library.num_threads

    library = PerThread()
    monkeypatch.setattr(blas, "_libraries", lambda *_: {library: blas._is_per_thread(library)})
    with ag.one_blas_thread(), ThreadPoolExecutor(1) as pool:
        assert pool.submit(limited).result() == (1, 4)
    assert library.num_threads == 4


def test_a_program_with_a_modest_factorisation_limits_blas_until_it_ends_or_fails():
    seen = []

    @ag.primitive(slopes=lambda out, A: 1.0)
    def observed(A):
        seen.append(threads())
        return A

    A, X = np.eye(100), np.ones((2000, 100))
    program = program_for(lambda A, X: np.sum(np.tanh(X @ np.linalg.cholesky(observed(A)))), A, X)
    np.testing.assert_allclose(program.run(A, X), [X.size * np.tanh(1)])
    assert (seen[-1], threads()) == ({1}, {3})
    with pytest.raises(np.linalg.LinAlgError):
        program.run(-A, X)


def test_overlapping_fits_leave_the_threads_as_they_found_them():
    X = np.linspace(-1, 1, 40)[:, None]
    together = threading.Barrier(4)

    def fit(seed):
        together.wait()
        model = mlp.MLPRegressor(random_state=seed, n_starts=1 + seed)
        return model.fit(X, X[:, 0] ** 2).score(X, X[:, 0] ** 2)

    with ThreadPoolExecutor(4) as pool:
        assert min(pool.map(fit, range(4))) > 0.9


def test_a_block_in_another_thread_may_be_the_last_to_end():
    block = ag.one_blas_thread()
    with ThreadPoolExecutor(1) as pool:
        with ag.one_blas_thread():
            pool.submit(block.__enter__).result()
        assert threads() == {1}
        pool.submit(block.__exit__, None, None, None).result()
        assert threads() == {3}
