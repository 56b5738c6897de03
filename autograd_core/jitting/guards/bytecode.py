"""The names that each line of a function mentions."""

import dis
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import lru_cache
from types import CodeType
from typing import NamedTuple

_GLOBALS = {"LOAD_GLOBAL", "STORE_GLOBAL", "DELETE_GLOBAL", "LOAD_NAME"}
_ATTRIBUTES = {
    "LOAD_ATTR",
    "LOAD_METHOD",
    "LOAD_SUPER_ATTR",
    "STORE_ATTR",
    "DELETE_ATTR",
    "IMPORT_FROM",
}
_BY_STRING = {"getattr", "hasattr", "setattr", "attrgetter", "methodcaller", "__getattribute__"}


class Line(NamedTuple):
    code: CodeType
    number: int


class Reach(IntEnum):
    """Which attributes a line may read."""

    NAMED = 0
    STORED = 1  # through vars(x) or x.__dict__
    ANY = 2  # through getattr with a name that it computes


@dataclass
class Mentions:
    """What one line mentions."""

    # "x" for a global or a closed-over variable, ".x" for an attribute, "import x" for a module.
    labels: list[str] = field(default_factory=list)
    globals: list[str] = field(default_factory=list)
    locals: list[str] = field(default_factory=list)
    assigned: list[str] = field(default_factory=list)
    reach: Reach = Reach.NAMED


def with_nested(code: CodeType) -> Iterator[CodeType]:
    """`code`, and that of the functions and comprehensions defined inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from with_nested(constant)


@lru_cache(maxsize=4096)
def mentions_by_line(code: CodeType) -> dict[int, Mentions]:
    found: dict[int, Mentions] = defaultdict(Mentions)
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for index, step in enumerate(steps):
        name = step.argval
        line = found[(step.positions and step.positions.lineno) or code.co_firstlineno]
        if step.opname in _ATTRIBUTES:
            line.labels.append(f".{name}")
        elif step.opname in _GLOBALS:
            line.labels.append(name)
            line.globals.append(name)
        elif step.opname.endswith("_DEREF"):
            line.labels.append(name)
            line.locals.append(name)
        elif step.opname == "IMPORT_NAME":
            line.labels.append(f"import {'.' * steps[index - 2].argval}{name}")
        else:
            if "LOAD_FAST" in step.opname:
                line.locals += name if isinstance(name, tuple) else [name]
            elif step.opname == "LOAD_CONST" and isinstance(name, str) and "{" in name:
                line.labels += re.findall(r"\.[^\W\d]\w*", name)  # as in "{0.scale}".format(x)
            continue
        if step.opname.startswith(("STORE", "DELETE")):
            line.assigned.append(line.labels[-1])
        if name in ("vars", "__dict__"):
            line.reach = max(line.reach, Reach.STORED)
        elif name in _BY_STRING:
            if literal := _second_argument(steps[index + 1 : index + 8]):
                line.labels.append(f".{literal}")
            else:
                line.reach = Reach.ANY
    return dict(found)


def _second_argument(steps: Sequence[dis.Instruction]) -> str | None:
    """The "c" in the arguments of `getattr(a.b, "c")`; None for anything less plain."""
    if not steps or steps[0].opname not in ("LOAD_FAST", "LOAD_FAST_BORROW", "LOAD_DEREF"):
        return None
    rest = [step for step in steps[1:] if step.opname != "LOAD_ATTR"]
    if len(rest) < 2 or rest[0].opname != "LOAD_CONST" or not isinstance(rest[0].argval, str):
        return None
    after = rest[2:] if rest[1].opname == "LOAD_CONST" else rest[1:]  # a default may follow
    return rest[0].argval if after and after[0].opname in ("PRECALL", "CALL") else None
