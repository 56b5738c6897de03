"""How far code is trusted, judged by the file that it comes from."""

import os
import re
import sys
from collections.abc import Mapping
from enum import Enum, auto
from functools import cache, lru_cache
from importlib.machinery import EXTENSION_SUFFIXES
from types import BuiltinFunctionType, FunctionType, ModuleType

from autograd_core.graph.callers import is_tensor_aware as is_tensor_aware


class Trust(Enum):
    FOLLOWED = auto()  # the user's Python, and that of any package not named below
    OWN = auto()
    PURE = auto()  # its results depend on its arguments alone
    OBSERVED = auto()  # pure, if a plain call was seen to reach nothing that is untrusted
    INTERNAL = auto()  # harmless where a library uses it
    NONE = auto()


_LIBRARIES = {"autograd_core", "numpy", "scipy", "pandas", "sklearn", "xarray"}
_TRUST_BY_MODULE = {
    Trust.NONE: r"scipy\.special\._ufuncs$",  # its errstate, which compiled code cannot follow
    Trust.FOLLOWED: r"argparse$",  # its Namespace often holds a script's settings
    Trust.OWN: r"autograd_core(?!\.drawing)",
    Trust.PURE: r"numpy(?!\.(random|testing|ctypeslib|f2py|_core\.(memmap|records)"
    r"|lib\._?(npyio|format|datasource|utils)))|scipy$"
    r"|scipy\.(special|constants|_lib\._util|linalg(?!\.(_sketches|interpolative)))"
    r"|_?(builtins|abc|c?math|operator|functools|itertools|collections|copy|dataclasses|enum"
    r"|numbers|types|typing|weakref|weakrefset|bisect|fractions|__future__)\b",
    Trust.OBSERVED: r"numpy|scipy|pandas|sklearn|xarray|_?(contextlib|(py_)?warnings|datetime|heapq"
    r"|re|sre|string|statistics|json|struct|array|pathlib|textwrap|inspect|contextvars)\b",
    Trust.INTERNAL: r"_?(sys|thread|codecs|decimal|unicodedata|zoneinfo|pickle|gc|pyarrow)\b",
}
# Functions of those modules that have effects, or read what no guard can check.
UNTRUSTED_NAMES = {
    *("print", "input", "open", "breakpoint", "warn", "warn_explicit", "start_new_thread"),
    *("fromfile", "tofile", "dump", "now", "utcnow", "today"),
    *("seterr", "seterrcall", "geterr", "set_printoptions", "set_option"),
}
_INTERNAL_NAMES = {"eval", "exec", "compile", "globals", "locals", "__import__", "fspath"}
UNTRUSTED = "is random, has effects or cannot be watched."
_STANDARD_FOLDERS = (os.path.dirname(os.__file__), os.path.join(sys.base_exec_prefix, "DLLs"))
_IMMUTABLE_TYPE = 1 << 8


def trust_of_module(namespace: Mapping[str, object]) -> Trust:
    name = str(namespace.get("__name__"))
    is_built_in = getattr(namespace.get("__spec__"), "origin", None) in ("built-in", "frozen")
    file = os.__file__ if is_built_in else namespace.get("__file__")
    return _trust_of_file(name, file) if isinstance(file, str) else Trust.FOLLOWED


@cache
def _trust_of_file(module: str, file: str) -> Trust:
    package = module.partition(".")[0]
    folders = getattr(sys.modules.get(package), "__path__", ()) if package in _LIBRARIES else ()
    folders = _STANDARD_FOLDERS if package in sys.stdlib_module_names else tuple(folders)
    if not file.startswith(folders) and not file.endswith(tuple(EXTENSION_SUFFIXES)):
        return Trust.FOLLOWED
    found = (trust for trust, pattern in _TRUST_BY_MODULE.items() if re.match(pattern, module))
    return next(found, Trust.NONE)


def is_native(kind: type) -> bool:
    """Whether compiled code defines the class, so that its objects may hold hidden state."""
    makes_its_own = isinstance(vars(kind).get("__new__"), BuiltinFunctionType)
    return kind is not object and (makes_its_own or bool(kind.__flags__ & _IMMUTABLE_TYPE))


@lru_cache(maxsize=256)
def trust_of_class(kind: type) -> Trust:
    module = vars(sys.modules.get(kind.__module__, ModuleType("")))
    trust = trust_of_module(module)
    if is_native(kind):
        return Trust.NONE if trust is Trust.FOLLOWED else trust
    # A class made by exec or by a factory claims a module that does not hold it.
    return trust if module.get(kind.__name__) is kind else Trust.FOLLOWED


def trust_of_function(function: object) -> Trust:
    name = getattr(function, "__name__", "")
    if isinstance(function, FunctionType):
        trust = trust_of_module(function.__globals__)
        return Trust.NONE if trust is not Trust.FOLLOWED and name in UNTRUSTED_NAMES else trust
    if name in UNTRUSTED_NAMES or name in _INTERNAL_NAMES:
        return Trust.NONE if name in UNTRUSTED_NAMES else Trust.INTERNAL
    if module := sys.modules.get(getattr(function, "__module__", "")):
        trust = trust_of_module(vars(module))
        return Trust.NONE if trust is Trust.FOLLOWED else trust
    owner = getattr(function, "__objclass__", None) or getattr(function, "__self__", function)
    kind = owner if isinstance(owner, type) else type(owner)
    return trust_of_class(next((base for base in kind.__mro__ if is_native(base)), object))


def is_users_own(value: object) -> bool:
    """Whether a part of a library's object is one that the library's pickle would not cover."""
    if isinstance(value, ModuleType):
        return True
    named = value if isinstance(value, FunctionType | type) else type(value)
    trust = trust_of_class(named) if isinstance(named, type) else trust_of_function(named)
    file = getattr(sys.modules.get(named.__module__), "__file__", None) or ""
    return "<" in named.__qualname__ or (trust is Trust.FOLLOWED and "-packages" not in file)
