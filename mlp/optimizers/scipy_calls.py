"""Calls written for SciPy's `minimize`: each works, or gets an error that says what to write."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from mlp.optimizers.methods import METHODS

P = ParamSpec("P")
R = TypeVar("R")

_POSITIONAL = ("args", "method", "jac", "hess", "hessp", "bounds", "constraints", "tol", "callback")
_METHODS = {
    **dict.fromkeys(["bfgs", "l-bfgs-b", "cg", "tnc", "slsqp", "trust-constr"], "auto"),
    **dict.fromkeys(
        ["newton-cg", "dogleg", "trust-ncg", "trust-exact", "trust-krylov"], "trust-newton"
    ),
}
_WITHOUT_DERIVATIVES = ("nelder-mead", "powell", "cobyla", "cobyqa")
_OPTIONS = {"maxiter": "max_iter", "gtol": "tol"}
# These tune what is exact or automatic here, or only print.
_NEEDLESS = (
    "ftol",
    "xtol",
    "xrtol",
    "eps",
    "finite_diff_rel_step",
    "maxcor",
    "maxls",
    "disp",
    "iprint",
)


def taking_scipys_call(minimize: Callable[P, R]) -> Callable[P, R]:
    @functools.wraps(minimize)
    def wrapper(*given: Any, **keywords: Any) -> R:
        if len(given) > 2 and not isinstance(given[2], str | None):
            given, keywords = given[:2], dict(zip(_POSITIONAL, given[2:], strict=False), **keywords)
        if "fun" in keywords:
            keywords["f"] = keywords.pop("fun")
        if len(given) > 2:
            given = (*given[:2], _method(given[2]), *given[3:])
        elif "method" in keywords:
            keywords["method"] = _method(keywords["method"])
        _translate(keywords)
        return minimize(*given, **keywords)

    return wrapper


def _method(name: object) -> object:
    if not isinstance(name, str) or name in METHODS:
        return "auto" if name is None else name
    if name.lower() in _WITHOUT_DERIVATIVES:
        raise ValueError(
            f'method "{name}" uses no derivatives. Leave method out to use exact ones, or call '
            "scipy.optimize.minimize for a function that has none."
        )
    return _METHODS.get(name.lower(), name)


def _translate(keywords: dict[str, Any]) -> None:
    if keywords.pop("constraints", None):
        raise TypeError(
            "minimize takes bounds, but no other constraints. For those, call "
            "scipy.optimize.minimize(f, x0, jac=ag.grad(f), constraints=...)."
        )
    if keywords.pop("jac", None) is True:
        raise TypeError("Drop jac=True, and let the function return only its value.")
    keywords.pop("hess", None)
    keywords.pop("hessp", None)
    for name, value in (keywords.pop("options", None) or {}).items():
        if name in _OPTIONS and value is not None:
            keywords[_OPTIONS[name]] = int(value) if name == "maxiter" else value
        elif name not in (*_NEEDLESS, *_OPTIONS):
            raise TypeError(
                f"options has {name!r}, which minimize does not use. Write max_iter= to limit the "
                "work, and tol= to stop at a gradient."
            )
