"""The methods by name, the options that each one uses, and how they hand over to each other."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial
from numbers import Integral, Real
from typing import NamedTuple

import numpy as np

from mlp.optimizers.descent import adam, sequential_descent, steepest_descent
from mlp.optimizers.lbfgs import lbfgs
from mlp.optimizers.marquardt import levenberg_marquardt
from mlp.optimizers.newton import newton, polish
from mlp.optimizers.problem import Point
from mlp.optimizers.run import Run
from mlp.optimizers.trust_region import balanced_trust_newton, trust_newton


class Stage(NamedTuple):
    name: str
    steps: Callable[[Run], None]
    most: float = math.inf  # the steps that it may take before the next stage takes over


class Method(NamedTuple):
    steps: Callable[..., None]
    max_iter: int
    options: tuple[str, ...] = ()


_RATE = ("learning_rate", "schedule", "average")
_MOMENTUM = ("momentum", "nesterov")
_BATCHES = ("batch_size", "seed", "shuffle")

METHODS = {
    "lm": Method(levenberg_marquardt, 1000),
    "lbfgs": Method(lbfgs, 10_000, ("bounds",)),
    "newton": Method(newton, 100),
    "trust-newton": Method(trust_newton, 1000),
    "gd": Method(steepest_descent, 1000, (*_RATE, *_MOMENTUM)),
    "sgd": Method(sequential_descent, 100, (*_RATE, *_MOMENTUM, *_BATCHES)),
    "adam": Method(adam, 1000, (*_RATE, *_BATCHES, "beta_1", "beta_2", "epsilon")),
}

# Up to so many parameters the Hessian is cheap enough to take over from a slow method.
_CHEAP_HESSIAN = 100
# Steps that the first method, and then each stage on the Hessian, may take before the next's turn.
_FIRST_TURN, _HESSIAN_TURN = 200, 100

# What takes over, in this order, from a method that stops short of a minimum.
FINISH = (
    Stage("trust-newton", trust_newton),
    Stage("trust-newton", balanced_trust_newton),
    Stage("trust-newton", polish),
)


def sparse_stage(most: float = math.inf) -> Stage:
    from mlp.optimizers.sparse import sparse_marquardt  # SciPy's sparse solvers are slow to import

    return Stage("lm", sparse_marquardt, most)


def automatic_stages(name: str, parameters: int, is_sparse: bool) -> list[Stage]:
    """The method `name`, helped out by the exact Hessian when it is slow or stops short."""
    first = Stage(name, METHODS[name].steps)
    short_finish = [stage._replace(most=_HESSIAN_TURN) for stage in FINISH]
    if is_sparse:
        return [first._replace(most=_FIRST_TURN), sparse_stage(_FIRST_TURN), first, *short_finish]
    if name == "lm" or parameters > _CHEAP_HESSIAN:
        return [first, *short_finish]
    # Newton steps crawl along kinks, so the first method gets a second turn.
    return [first._replace(most=_FIRST_TURN), *short_finish, first, *FINISH]


def follow_stages(run: Run, stages: Sequence[Stage]) -> None:
    """Follow each stage in turn while the run is short of a minimum and free to go on."""
    for name, steps, most in stages:
        verdict = run.follow(name, steps, most)
        for resumed in itertools.count():
            if verdict.lower is None:
                break
            # Values that keep finding what the derivatives miss suggest that those are wrong.
            if resumed == 1 and run.is_contradicted():
                return
            point = run.problem.point(run.clip(verdict.lower))
            if not point.is_finite or run.nit >= run.max_iter:
                break
            verdict = run.follow(name, partial(_resume, point=point, steps=steps), most)
        if verdict.status not in ("stalled", "saddle", "levelled off"):
            return


def _resume(run: Run, point: Point, steps: Callable[[Run], None]) -> None:
    run.advance(point)
    steps(run)


def check_options(method: str, options: dict[str, object]) -> None:
    """Raise an error that names the method or option at fault, if there is one."""
    if method != "auto" and method not in METHODS:
        raise ValueError(f"unknown method {method!r}; choose auto, {', '.join(METHODS)}")
    for option in options:
        users = [name for name, known in METHODS.items() if option in known.options]
        if not users:
            hint = "; write max_iter" * (option == "maxiter")
            raise TypeError(f"minimize() got an unexpected keyword argument {option!r}{hint}")
        if method not in users and (method, option) != ("auto", "bounds"):
            raise ValueError(
                f'method "{method}" does not use {option}; it belongs to {", ".join(users)}'
            )
    rate = options.get("learning_rate", 1.0)
    if not callable(rate) and not (isinstance(rate, Real) and 0 < float(rate) < math.inf):
        raise ValueError(f"learning_rate must be a positive number or a function; got {rate!r}")
    check_count("batch_size", options.get("batch_size", 1), least=1)


def check_count(name: str, count: object, least: int) -> None:
    if not isinstance(count, Integral) or isinstance(count, bool | np.bool_) or int(count) < least:
        raise ValueError(f"{name} must be an integer of at least {least}; got {count!r}")
