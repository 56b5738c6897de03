"""Makes the data that a function closes over into arguments, so its compiled code serves new data.

`jit` treats closed-over arrays as constants. But fits are often made in a loop, with a new
`lambda p: model(p, x) - y` each time, and only the code is the same from one to the next.
"""

import dis
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import fields
from functools import lru_cache, partial
from types import CellType, CodeType, FunctionType, MethodType
from typing import NamedTuple

import autograd_core as ag
from autograd_core.typing import Function

# A copy of a function that uses any of these would not act as the original does.
_REBINDING = {"STORE_GLOBAL", "DELETE_GLOBAL", "STORE_DEREF", "DELETE_DEREF"}
_REFLECTING = {"globals", "eval", "exec"}
_CONTAINERS = list, tuple, dict
_DEEPEST, _LONGEST = 3, 64  # of containers whose items become inputs


class _Globals(dict[str, object]):
    """A namespace whose `inputs` are found by the function, but are no state for `jit` to watch."""

    inputs: dict[str, object]

    def __missing__(self, name: str) -> object:
        return self.inputs[name]


class _Template:
    """What all the functions with the same code share."""

    def __init__(self, code: CodeType, module: tuple[str, str]) -> None:
        steps = list(_instructions(code))
        read = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
        outer = {*read, *code.co_freevars}
        rebinds = any(
            step.opname in _REBINDING and ("GLOBAL" in step.opname or step.argval in outer)
            for step in steps
        )
        self.can_be_copied = not rebinds and read.isdisjoint(_REFLECTING)
        self.names = tuple(sorted(read))
        cells = tuple(CellType(None) for _ in code.co_freevars)
        self.blank = FunctionType(
            code, {"__name__": module[0], "__file__": module[1]}, closure=cells
        )


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _instructions(inner)


_template = lru_cache(maxsize=256)(_Template)


class _Closure(NamedTuple):
    template: _Template
    cells: list[object]
    names: dict[str, object]
    defaults: tuple[object, ...] | None
    keywords: dict[str, object] | None

    def __call__(self, *args: object, **keywords: object) -> object:
        blank = self.template.blank
        inputs = {name: value for name, value in self.names.items() if _holds_tensor(value)}
        others = {name: value for name, value in self.names.items() if name not in inputs}
        namespace = _Globals(blank.__globals__ | others)
        namespace.inputs = inputs
        cells = tuple(CellType(value) for value in self.cells)
        function = FunctionType(blank.__code__, namespace, None, self.defaults, cells)
        return function(*args, **(self.keywords or {}) | keywords)


def _holds_tensor(value: object) -> bool:
    return any(isinstance(leaf, ag.Tensor) for leaf in ag.tree.flatten(value)[0])


class _Partial(NamedTuple):
    function: Function
    args: tuple[object, ...]
    keywords: dict[str, object]

    def __call__(self, *args: object, **keywords: object) -> object:
        return self.function(*self.args, *args, **self.keywords | keywords)


def converted(function: object) -> tuple[object, Hashable]:
    """The same function as a tree that holds its data, and a key that its relatives share.

    A callable named tuple is taken to wrap the function in its first field.

    >>> first, second = (converted((lambda y: lambda x: x - y)(y)) for y in (1.0, 2.0))
    >>> first[0](5.0), second[0](5.0), first[1] is second[1]
    (4.0, 3.0, True)
    """
    if isinstance(function, tuple) and type(function).__module__.startswith("mlp."):
        inner, key = converted(function[0])
        return tuple.__new__(type(function), (inner, *function[1:])), key
    if type(function) is partial:
        return converted(_Partial(function.func, function.args, function.keywords))
    if type(function) is MethodType and _are_small([function.__self__]):
        return converted(_Partial(function.__func__, (function.__self__,), {}))
    if type(function) is not FunctionType:
        return function, type(function).__qualname__
    space = function.__globals__
    template = _template(function.__code__, (space.get("__name__"), space.get("__file__")))
    try:
        cells = [cell.cell_contents for cell in function.__closure__ or ()]
    except ValueError:  # a variable that is not yet assigned
        return function, template
    names = {name: space[name] for name in template.names if name in space}
    closure = _Closure(template, cells, names, function.__defaults__, function.__kwdefaults__)
    is_worth_it = template.can_be_copied and _are_small(cells) and _are_small(names.values())
    return (closure if is_worth_it else function), template


def _are_small(values: Iterable[object], depth: int = _DEEPEST) -> bool:
    """Whether these are quickly taken apart, as a long list or one that holds itself is not."""
    for value in values:
        if hasattr(type(value), "__dataclass_fields__"):
            value = [getattr(value, field.name, None) for field in fields(value)]  # type: ignore[arg-type]
        if isinstance(value, _CONTAINERS):
            items = value.values() if isinstance(value, dict) else value
            if not (depth and len(items) <= _LONGEST and _are_small(items, depth - 1)):
                return False
    return True
