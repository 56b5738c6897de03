"""Each library's way to do each job, and the measurement that compares them.

A contender is `prepare(job, terms, params, data)`. It places the arrays where the library wants
them and returns a call that does the job to the end, or None if the library cannot.
"""

import ctypes
import functools
import re
import statistics
import warnings
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import scipy.special

import autograd_core as ag
from benchmarks.timing import seconds_once, seconds_per_call

JOBS = ("gradient", "hvp", "jacobian", "hessian", "rows")


def namespace(module, **more):
    return SimpleNamespace(**{**vars(module), "fold": functools.reduce, **more})


def special(module):
    return {name: getattr(module, name) for name in ("expit", "gammaln", "log_ndtr")}


def python_scan(stack):
    def scan(step, carry, xs):
        ys = []
        for x in xs:
            carry, y = step(carry, x)
            ys.append(y)
        return carry, stack(ys)

    return scan


def transformed(job, terms, xp, library, data_count):
    """The job as a function of (params, *data), or (params, direction, *data) for hvp."""
    outputs = functools.partial(terms, xp)

    def loss(params, *data):
        return xp.sum(outputs(params, *data))

    def row_gradient(params, *row):
        return library.grad(loss)(params, *[each[None] for each in row])

    if job == "rows":
        return library.vmap(row_gradient, (None,) + (0,) * data_count)
    if job == "jacobian":
        return library.jacobian(outputs)
    return getattr(library, "value_and_grad" if job == "gradient" else job)(loss)


def arguments(job, params, data, place):
    direction = [tuple(place(np.cos(p)) for p in params)] if job == "hvp" else []
    return tuple(map(place, params)), *direction, *map(place, data)


def forward_over_reverse(library):
    def hvp(loss):
        def product(params, direction, *data):
            return library.jvp(lambda p: library.grad(loss)(p, *data), (params,), (direction,))[1]

        return product

    return hvp


def cheaper_jacobian(library, terms, params, data):
    """Forward mode for fewer parameters than outputs, otherwise reverse."""
    is_tall = np.size(terms(NUMPY, params, *data)) > sum(p.size for p in params)
    return library.jacfwd if is_tall else library.jacrev


_FROM_CORE = ("logsumexp", "log_softmax", "scan", "grad", "vmap")
NUMPY = namespace(np, **special(scipy.special), **{name: getattr(ag, name) for name in _FROM_CORE})


def ours(job, terms, params, data):
    function = ag.jit(transformed(job, terms, NUMPY, ag, len(data)))
    return functools.partial(function, *arguments(job, params, data, np.asarray))


def uncompiled(job, terms, params, data):
    function = transformed(job, terms, NUMPY, ag, len(data))
    return functools.partial(function, *arguments(job, params, data, np.asarray))


def jax_namespace():
    import jax
    import jax.scipy.special

    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_cpu_enable_async_dispatch", False)  # faster when each call is awaited
    xp = namespace(jax.numpy, **special(jax.scipy.special), grad=jax.grad, vmap=jax.vmap)
    xp.logsumexp, xp.log_softmax, xp.scan = jax.nn.logsumexp, jax.nn.log_softmax, jax.lax.scan
    xp.fold = lambda step, xs, start: xp.scan(lambda *a: (step(*a), None), start, xs)[0]
    return xp


def jax_jit(job, terms, params, data):
    import jax

    xp = jax_namespace()
    library = namespace(jax, hvp=forward_over_reverse(jax))
    if job == "jacobian":
        library.jacobian = cheaper_jacobian(jax, terms, params, data)
    function = jax.jit(transformed(job, terms, xp, library, len(data)))
    args = jax.block_until_ready(arguments(job, params, data, jax.device_put))

    def call():
        result = last = function(*args)
        while isinstance(last, tuple):  # one executable makes all the results, so wait for one
            last = last[-1]
        last.block_until_ready()
        return result

    return call


def pytorch(job, terms, params, data, compiled=False):
    import torch

    xp = namespace(torch, **special(torch.special), grad=torch.func.grad, vmap=torch.func.vmap)
    xp.scan, xp.maximum = python_scan(torch.stack), torch.clamp_min
    xp.logaddexp = lambda a, b: torch.logaddexp(a, a.new_full((), b))
    library = namespace(torch.func, hvp=forward_over_reverse(torch.func))
    library.value_and_grad = lambda f: lambda *args: torch.func.grad_and_value(f)(*args)[::-1]
    if job == "jacobian":
        library.jacobian = cheaper_jacobian(torch.func, terms, params, data)
    args = arguments(job, params, data, torch.tensor)
    if compiled or job not in ("gradient", "hvp"):
        function = transformed(job, terms, xp, library, len(data))
        if compiled:
            torch.compiler.reset()
        return functools.partial(torch.compile(function) if compiled else function, *args)

    # Eagerly, the tape is faster than torch.func.
    leaves, rest = [p.requires_grad_() for p in args[0]], args[len(args) - len(data) :]

    def call():
        loss = torch.sum(terms(xp, leaves, *rest))
        gradient = torch.autograd.grad(loss, leaves, create_graph=job == "hvp")
        if job == "gradient":
            return loss.detach(), gradient
        product = sum(torch.sum(g * v) for g, v in zip(gradient, args[1], strict=True))
        return torch.autograd.grad(product, leaves, materialize_grads=True)

    return call


def hips_autograd(job, terms, params, data):
    import autograd
    import autograd.numpy as anp
    import autograd.scipy.special as functions
    import autograd.scipy.stats

    if job != "gradient" or "vmap" in terms.__code__.co_names:
        return None
    xp = namespace(anp, expit=functions.expit, gammaln=functions.gammaln)
    xp.log_ndtr, xp.logsumexp = autograd.scipy.stats.norm.logcdf, functions.logsumexp
    xp.log_softmax = lambda a, axis: a - functions.logsumexp(a, axis=axis, keepdims=True)
    xp.scan = python_scan(anp.stack)
    return functools.partial(transformed(job, terms, xp, autograd, len(data)), params, *data)


PEERS = {
    "JAX": jax_jit,
    "PyTorch": pytorch,
    "torch.compile": functools.partial(pytorch, compiled=True),
    "HIPS": hips_autograd,
}


class Measured(NamedTuple):
    seconds: float
    first_call: float
    megabytes: float


def _status(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1e3


def extra_megabytes(call):
    """(call(), how far resident memory rose during it). It needs Linux."""
    ctypes.CDLL(None).malloc_trim(0)  # memory that was freed earlier would hide the rise
    Path("/proc/self/clear_refs").write_text("5")  # resets this process's peak
    before = _status("VmRSS")
    return call(), _status("VmHWM") - before


def leaves_of(result):
    if isinstance(result, tuple | list):
        return [leaf for each in result for leaf in leaves_of(each)]
    return [np.asarray(result)]


def require_equal(result, expected):
    for found, wanted in zip(leaves_of(result), leaves_of(expected), strict=True):
        tolerance = 1e-8 if found.dtype == np.float64 else 3e-3
        scale = np.max(np.abs(wanted))
        assert np.isfinite(scale), "the result is not finite"
        np.testing.assert_allclose(found, wanted, rtol=0, atol=tolerance * scale)


def compare(calls, budget=0.5):
    """Measure each named call, having checked that it gives what the first gives."""
    measured, expected = {}, None
    for name, call in calls.items():
        if call is None:
            continue
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            warnings.simplefilter("error", ag.CompileWarning)
            first_call, megabytes = extra_megabytes(functools.partial(seconds_once, call))
            result = call()
            require_equal(expected := result if expected is None else expected, result)
            # A peer that is far behind another cannot change the ratio, so it is timed briefly.
            best_peer = min([each.seconds for each in measured.values()][1:], default=np.inf)
            seconds = min(seconds_once(call) for _ in range(2 if first_call > 0.1 else 5))
            if seconds < 4 * best_peer:
                seconds = seconds_per_call(call, budget)
        measured[name] = Measured(seconds, first_call, megabytes)
    return measured


def warm_up(contenders):
    """Have each library load and start its compiler, which a process pays for only once."""
    for prepare in contenders:
        prepare("gradient", lambda xp, params: xp.tanh(params[0]), (np.ones(3),), ())()


def geometric_mean(ratios):
    return f"{statistics.geometric_mean(ratios):.2f}x"
