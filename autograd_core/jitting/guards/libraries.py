"""What is taken on trust about code that is not the user's."""

import re
import sys
from functools import cache, lru_cache
from types import (
    BuiltinFunctionType,
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

import numpy as np

# Their functions give results that depend on their arguments alone.
_PURE = re.compile(
    r"(autograd_core|numpy|scipy(\.(special|linalg|constants))|builtins|_?abc|c?math|_?operator"
    r"|_?functools|itertools|_?collections|contextlib|copy|dataclasses|enum|numbers|types|typing)"
    r"(\..*)?|scipy|sys"
)
# Using these draws random numbers, or reads or changes the world outside the program.
_EFFECTFUL = re.compile(
    r"(numpy\.random|_?random|secrets|uuid|time|os|posix|nt|_?io|shutil|subprocess|_?socket"
    r"|_?thread(ing)?|concurrent|multiprocessing"
    r"|logging|_?warnings|pdb|tqdm|matplotlib|IPython)(\..*)?"
)
# So do a library's functions and attributes with these names.
_EFFECTFUL_NAMES = re.compile(
    r"p?print|open|input|breakpoint|eval|exec|globals|__import__|import_module|std(in|out|err)|argv"
    r"|modules"
    r"|now|utcnow|today|exists|(load|save)(txt|z|z_compressed|mat)?|genfromtxt|(from|to)file"
    r"|(read|write)_\w+|to_csv"
)
# Too large to walk through. Any other package is treated as the user's own.
_THIRD_PARTY = {
    "IPython",
    "autograd_core",
    "dask",
    "jax",
    "matplotlib",
    "numpy",
    "pandas",
    "polars",
    "psutil",
    "scipy",
    "sklearn",
    "torch",
    "tqdm",
    "xarray",
}


def home_of(value: Any) -> str:
    """The name of the module that defines a function, a class, or an object's class."""
    if isinstance(value, ModuleType):
        return value.__name__
    if isinstance(value, FunctionType):
        return value.__globals__.get("__name__", "")
    if isinstance(value, BuiltinFunctionType):
        return value.__module__ or home_of(value.__self__)
    if type(value).__name__.endswith("cython_function_or_method"):
        return value.__module__ or ""
    kind = value if isinstance(value, type) else type(value)
    home = kind.__module__ or ""
    # Classes made by exec or by a factory claim a module that does not hold them.
    adopted = home in ("builtins", "types", "abc") and "__module__" in vars(kind)
    return "" if adopted and not hasattr(sys.modules[home], kind.__name__) else home


@cache
def is_library(module: str) -> bool:
    package = module.partition(".")[0]
    is_generated = package.startswith("namedtuple_")
    return is_generated or package in _THIRD_PARTY or package in sys.stdlib_module_names


def is_users(value: Any) -> bool:
    return not is_library(home_of(value)) or isinstance(value, SimpleNamespace)


@cache
def is_pure(module: str) -> bool:
    return bool(_PURE.fullmatch(module)) and not has_effects(module)


@cache
def has_effects(module: str) -> bool:
    return bool(_EFFECTFUL.fullmatch(module))


@lru_cache(maxsize=4096)
def names_an_effect(name: str) -> bool:
    return bool(_EFFECTFUL_NAMES.fullmatch(name))


def generator_in(value: Any) -> Any:
    """The holder of the state, if `value` is a seeded source of random numbers.

    Classes are known by name, because importing them would slow every start.
    """
    bases = {
        f"{str(base.__module__).split('.')[0]}.{base.__name__}" for base in type(value).__mro__
    }
    if "numpy.Generator" in bases:
        return value.bit_generator
    is_seeded = bases & {"numpy.RandomState", "numpy.BitGenerator", "random.Random"}
    return value if is_seeded and "random.SystemRandom" not in bases else None


def shared_generators() -> list[Any]:
    """Those that libraries draw from unless they are given one."""
    import random

    return [draw.__self__ for draw in (np.random.random, random.random)]  # type: ignore[attr-defined]


def extends_one(kind: type) -> bool:
    """Whether a user's class inherits a library's methods, which may read any attribute."""
    return any(is_library(home) and not is_pure(home) for home in map(home_of, kind.__mro__))


def has_hidden_state(kind: type) -> bool:
    """Whether a class extends a library's array or iterator, or an unknown extension's type."""
    for base in kind.__mro__:
        if is_library(home := home_of(base)):
            if "__array__" in vars(base) or "__next__" in vars(base):
                return True
        elif str(getattr(sys.modules.get(home), "__file__", "")).endswith((".so", ".pyd")):
            return True
    return False


def is_storage(descriptor: Any) -> bool:
    """Whether this is how Python stores a field, such as a named tuple's."""
    return (
        isinstance(descriptor, GetSetDescriptorType | MemberDescriptorType)
        or "tuplegetter" in type(descriptor).__name__
    )


def special_methods(kind: type) -> list[str]:
    """Those that the user's own classes give `kind`."""
    return [
        name
        for base in kind.__mro__
        if not is_library(home_of(base))
        for name, value in vars(base).items()
        if name.startswith("__") and callable(value)
    ]
