"""Signals during native code: Ctrl-C stops it soon, and other handlers leave it right."""

import contextlib
import itertools
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.special

import autograd_core as ag
from autograd_core.compiler.cpu.tuning import Tuning
from autograd_core.compiler.run import executable
from tests.compiler.native import assert_compiles_right, program_for, targeting
from tests.compiler.test_kernels import PROGRAMS


def pairs(x):
    return np.sum(np.exp(-((x[:, None] - x) ** 2)))


def quadruples(x):
    return np.sum(np.exp(-(x[:, None, None, None] * x[:, None, None] + x[:, None] * x)))


def logistic_map(x):
    return ag.scan(lambda c, step: (3.9 * c * (1 - c) + step, None), 0.3, x)[0]


def nested_scans(x):
    return ag.scan(lambda c, _: ag.scan(lambda d, y: (np.sin(d + y), None), c, x), 0.3, x)[0]


def endless(x):
    def inner(y):
        return ag.while_loop(lambda z: z < y + 1000, lambda z: z + 1, y) - 1000

    return ag.while_loop(lambda y: y < 1, inner, x[0])


def many_stages(x):
    total = 1.0
    for _ in range(300):
        total = np.mean(scipy.special.jv(30.5, 20 * x + total))
    return total


def zeros(length):
    return np.broadcast_to(0.0, length)


# Each would take many seconds, or hours.
LONG = {
    "many tiles": (pairs, np.linspace(0, 1, 300_000)),
    "huge tiles": (quadruples, np.linspace(0, 1, 2000)),
    "one scan": (logistic_map, zeros(10**10)),
    "nested scans": (nested_scans, np.ones(50_000)),
    "endless loop": (endless, np.zeros(1)),
    "many stages": (many_stages, np.ones(10_000)),
}


@contextlib.contextmanager
def signalled(handler, *delays):
    previous = signal.signal(signal.SIGINT, handler)
    timers = [threading.Timer(delay, signal.raise_signal, [signal.SIGINT]) for delay in delays]
    try:
        for timer in timers:
            timer.start()
        yield
    finally:
        for timer in timers:
            timer.cancel()
            timer.join()
        signal.signal(signal.SIGINT, previous)


def seconds_to_stop(program, x):
    start = time.perf_counter()
    with pytest.raises(KeyboardInterrupt), signalled(signal.default_int_handler, 0.05):
        program.run(x)
    return time.perf_counter() - start


@pytest.mark.parametrize("one_thread", [False, True])
@pytest.mark.parametrize("name", LONG)
def test_ctrl_c_stops_a_long_call_within_a_second(name, one_thread, monkeypatch):
    if one_thread:
        monkeypatch.setattr(executable, "thread_count", lambda: 1)
    function, x = LONG[name]
    program = program_for(function, x)
    assert "NumPy" not in program.report()
    assert seconds_to_stop(program, x) < 1


def test_ctrl_c_is_seen_while_the_caller_only_waits_for_a_worker():
    # Two chunks: the caller's ends at once on its NaNs, and the worker's is slow.
    x = np.repeat([np.nan, 10.0], 4000)
    with targeting("host", Tuning(most_chunks=2)):
        program = program_for(lambda x: np.sum(scipy.special.jv(30.5, x[:, None] + x[-4000:])), x)
    assert "2 chunks" in program.report()
    assert seconds_to_stop(program, x) < 1


@pytest.fixture(scope="module")
def half_a_second():
    """A program that runs for at least that long, its argument, and its undisturbed result."""
    for doublings in itertools.count():
        x = np.linspace(0, 1, 8000 << doublings)
        program = program_for(pairs, x)
        start = time.perf_counter()
        result = program.run(x)
        if time.perf_counter() - start > 0.5:
            return program, x, result


def test_other_threads_and_later_calls_are_unharmed(half_a_second):
    program, x, result = half_a_second
    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(program.run, x)
        seconds_to_stop(program, x)
        assert other.result() == result
    assert program.run(x) == result


def test_a_handler_that_returns_runs_during_the_call_and_leaves_it_right(half_a_second):
    program, x, result = half_a_second
    small = np.linspace(0, 1, 500)
    inner, seen = program_for(pairs, small), []

    def handler(number, frame):
        seen.append((time.perf_counter(), *inner.run(small)))

    with signalled(handler, 0.01):
        assert program.run(x) == result
        end = time.perf_counter()
    ((when, value),) = seen
    assert when < end - 0.02
    np.testing.assert_allclose(value, pairs(small))


@pytest.mark.parametrize("name", PROGRAMS)
def test_checks_in_every_loop_change_no_result(name):
    x = np.random.default_rng(0).normal(size=(403, 19))
    with targeting("host", Tuning(interrupt_cycles=100)):
        assert_compiles_right(PROGRAMS[name], x, rtol=1e-9)
