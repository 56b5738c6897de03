"""Whether the optimisers have run a function natively."""

from itertools import count
from types import FunctionType

from mlp.optimizers.closures import converted
from mlp.optimizers.compiling import _kept_for

_numbers = count()


def fresh(f):
    """A copy of `f` that no earlier fit has seen."""
    code = f.__code__.replace(co_name=f"copy_{next(_numbers)}")
    return FunctionType(code, f.__globals__, None, f.__defaults__, f.__closure__)


def versions(f):
    programs = _kept_for(converted(f)[1]).compiled.values()
    return [version for compiled in programs for version in compiled._versions]


def native_calls(f):
    return sum(version.calls[0] for version in versions(f))
