"""What each line of a function mentions.

An expression's instructions are found by their places in the source, which nest as the
expressions do in every version of Python. Where that fails, the operand is UNKNOWN.
"""

import dis
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from types import CodeType
from typing import NamedTuple

from autograd_core.guards.writers import MUTATORS

ON_ENTRY = -1  # as a line number
MOST_ARGUMENTS = 255  # stands for the number that a `*` hides
_ATTRIBUTES = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM")
_STORES = ("STORE_ATTR", "STORE_SUBSCR", "STORE_SLICE", "DELETE_ATTR", "DELETE_SUBSCR")
_ENDS_BLOCK = re.compile("RAISE|RETURN|YIELD|STORE|POP|JUMP|FOR_ITER")
_TRUTHS = ("True", "False", "True_", "False_")


class Operand(NamedTuple):
    """`variable.a.b`; if `is_inside`, something computed from that, such as an item."""

    variable: str
    attributes: tuple[str, ...] = ()
    is_inside: bool = False


UNKNOWN = Operand("", (), True)


class Call(NamedTuple):
    function: Operand
    arguments: list[Operand]
    subject: list[Operand]  # those of the first argument, and perhaps more
    literal: str | None  # the second argument, if that is a plain string
    keywords: tuple[str, ...] = ()
    positional: int | None = None  # at most so many arguments; None if keywords are hidden too
    is_dropped: bool = False  # its result
    method: str = ""  # the attribute that is called, if it is one
    is_raised: bool = False  # its result, as part of an error's message

    @property
    def has_room_for_output(self) -> bool:
        is_long = self.keywords or self.positional not in (0, 1)
        return bool(self.arguments and (self.is_dropped or is_long))


@dataclass
class Mentions:
    attributes: set[str] = field(default_factory=set)
    strings: list[str] = field(default_factory=list)
    variables: set[str] = field(default_factory=set)  # that it loads
    globals: set[str] = field(default_factory=set)
    cells: set[str] = field(default_factory=set)
    imports: list[str] = field(default_factory=list)
    assigned: set[str] = field(default_factory=set)  # globals and cells
    rebound: set[str] = field(default_factory=set)  # variables that change before the line ends
    written: list[tuple[Operand, str]] = field(default_factory=list)  # with the method, if any
    compared: list[Operand] = field(default_factory=list)  # by `is`
    read_whole: list[Operand] = field(default_factory=list)  # by `==` or an f-string
    compares_truth: bool = False  # by `is True` or `is False`
    calls: list[Call] = field(default_factory=list)
    branch: tuple[int, int] | None = None  # where the first one starts; what follows may not run
    surely_stores: bool = False
    enters_try: bool = False
    matches_class: bool = False

    @property
    def may_write(self) -> bool:
        return bool(self.written or self.assigned or any(x.has_room_for_output for x in self.calls))


class _Step(NamedTuple):
    instruction: dis.Instruction
    start: tuple[int, int]
    end: tuple[int, int]

    @property
    def name(self) -> str:
        return self.instruction.opname

    @property
    def variables(self) -> tuple[str, ...]:
        is_variable = any(kind in self.name for kind in ("_FAST", "_GLOBAL", "_NAME", "DEREF"))
        value = self.instruction.argval if is_variable and "IMPORT" not in self.name else ()
        return (value,) if isinstance(value, str) else value


def _steps(code: CodeType) -> list[_Step]:
    steps: list[_Step] = []
    instructions = list(dis.get_instructions(code))
    for k, each in enumerate(instructions):
        if each.opname == "KW_NAMES":  # later versions load the keywords as a constant of the call
            keywords = code.co_consts[each.arg or 0]
            each = instructions[k + 1]._replace(opname="LOAD_CONST", argval=keywords)
        elif each.opname == "CALL_KW":  # a method's keywords are placed at its name
            steps[-1] = _placed(steps[-1].instruction._replace(positions=each.positions), code)
        if each.opname not in ("EXTENDED_ARG", "PUSH_NULL", "PRECALL", "COPY", "SWAP"):
            steps.append(_placed(each, code))
    return steps


def _placed(instruction: dis.Instruction, code: CodeType) -> _Step:
    line, last_line, column, last_column = instruction.positions or (None,) * 4
    line = line or code.co_firstlineno
    return _Step(instruction, (line, column or 0), (last_line or line, last_column or 0))


def _parts(steps: Sequence[_Step], index: int) -> list[_Step]:
    """The steps that compute the operands of the one at `index`."""
    whole, first = steps[index], index
    while first and whole.start <= steps[first - 1].start and steps[first - 1].end <= whole.end:
        first -= 1
    # From Python 3.13, one instruction may load the first variable along with an earlier one.
    joint, parts = steps[first - 1], list(steps[first:index])
    has_first = parts and parts[0].start == whole.start and parts[0].variables
    if len(joint.variables) == 2 and "LOAD_FAST" in joint.name and not has_first:
        second = joint.instruction._replace(opname="LOAD_FAST", argval=joint.variables[1])
        is_leftmost = not any("JUMP" in each.name for each in parts)  # unlike c in `a if c else b`
        place = whole.start if is_leftmost else whole.end
        parts.insert(0, _Step(second, place, place))
    return parts


def _operands(parts: Sequence[_Step]) -> list[Operand]:
    """Each variable that the steps load, with what they then take from it."""
    found = []
    for k, step in enumerate(parts):
        if "LOAD" in step.name and step.variables:
            chain = [later for later in parts[k + 1 :] if later.start == step.start]
            plain = next((n for n, x in enumerate(chain) if x.name not in _ATTRIBUTES), len(chain))
            names = tuple(each.instruction.argval for each in chain[:plain])
            found.append(Operand(step.variables[0], names, plain < len(chain)))
            found += [Operand(name, (), True) for name in step.variables[1:]]
    return found


def _target(parts: Sequence[_Step], whole: _Step) -> Operand:
    """The leftmost operand of `whole`."""
    starts_it = parts and parts[0].start == whole.start and "LOAD" in parts[0].name
    return _operands(parts)[0] if starts_it and parts[0].variables else UNKNOWN


def _outermost(parts: Sequence[_Step]) -> list[_Step]:
    """The steps whose results no other uses: one for each argument that does not branch."""
    found: list[_Step] = []
    for step in reversed(parts):
        if not (found and found[-1].start <= step.start and step.end <= found[-1].end):
            found.append(step)
    return found[::-1]


def _call(steps: Sequence[_Step], index: int) -> Call:
    whole, parts = steps[index], _parts(steps, index)
    keywords = [each.instruction.argval for each in parts if each[1:] == whole[1:]]
    parts = [each for each in parts if each[1:] != whole[1:]]
    arguments = [each for each in parts if each.start != whole.start]
    given = _operands(arguments)
    first, second, *_ = *_outermost(arguments), whole, whole
    leftmost = _target(arguments, min(arguments, key=lambda each: each.start, default=whole))
    subject = given if leftmost.is_inside else [leftmost]
    is_literal = second.name == "LOAD_CONST" and len(first.variables) < 2
    literal = second.instruction.argval if is_literal else None
    ends_with = keywords[-1:] == [None]  # Python's own call of __exit__
    is_dropped = steps[index + 1].name == "POP_TOP" and not ends_with
    names = next((each for each in keywords if type(each) is tuple), ())
    count: int | None = (whole.instruction.arg or 0) - len(names)
    if whole.name == "CALL_FUNCTION_EX":  # with `*` or `**`
        count = None if any(each.name.endswith("_MAP") for each in parts) else MOST_ARGUMENTS
    last = next((each for each in reversed(parts) if each.start == whole.start), whole)
    method = last.instruction.argval if last.name in _ATTRIBUTES else ""
    later = (steps[k].name for k in range(index, len(steps)))
    is_raised = next(filter(_ENDS_BLOCK.match, later), "") == "RAISE_VARARGS"
    return Call(
        _target(parts, whole), given, subject, literal, names, count, is_dropped, method, is_raised
    )


def _lines_before_try(code: CodeType, steps: Sequence[_Step]) -> set[int]:
    """Where to stop so that no `except` or `finally` runs: at each `try:`, or else on entry."""
    index_at = {step.instruction.offset: k for k, step in enumerate(steps)}
    firsts: dict[int, int] = {}
    for entry in dis.Bytecode(code).exception_entries:  # type: ignore[attr-defined]
        handler = [step.name for step in steps[index_at.get(entry.target, 0) :][:2]]
        if handler[0] == "PUSH_EXC_INFO" and handler[1] != "WITH_EXCEPT_START":
            firsts.setdefault(entry.target, index_at.get(entry.start, 0))
    before = [steps[first - 1] for first in firsts.values()]
    return {step.start[0] if step.name == "NOP" else ON_ENTRY for step in before}


def _is_in_place(step: _Step) -> bool:
    return step.name == "BINARY_OP" and step.instruction.argrepr.endswith("=")


def _written(steps: Sequence[_Step], index: int) -> list[tuple[Operand, str]]:
    step = steps[index]
    method = step.instruction.argval if step.name in _ATTRIBUTES else ""
    if method in MUTATORS or (step.name in _STORES and not _is_in_place(steps[index - 1])):
        return [(_target(_parts(steps, index), step), method)]
    if not _is_in_place(step):
        return []
    target = _target(_parts(steps, index), step)  # `a.b += c` may change a.b, and does change a
    owner = [(Operand(target.variable, target.attributes[:-1]), "")]
    return [(target, "+="), *owner * bool(target.attributes or target.is_inside)]


@lru_cache(maxsize=4096)
def mentions_by_line(code: CodeType) -> dict[int, Mentions]:
    found: dict[int, Mentions] = defaultdict(Mentions)
    stored: dict[int, set[str]] = defaultdict(set)
    steps = _steps(code)
    for number in _lines_before_try(code, steps):
        found[number].enters_try = True
    for index, step in enumerate(steps):
        line, name, value = found[step.start[0]], step.name, step.instruction.argval
        is_store = name.startswith(("STORE", "DELETE"))
        # From Python 3.13, one instruction may store a variable and load another.
        loaded = step.variables[is_store:] if "LOAD" in name else ()
        stored[step.start[0]].update(step.variables[: -1 if loaded else None] if is_store else ())
        line.variables.update(loaded)
        line.rebound |= stored[step.start[0]].intersection(loaded)
        line.written += _written(steps, index)
        line.branch = line.branch or (step.start if "JUMP" in name and "_IF_" in name else None)
        line.surely_stores |= is_store and (not line.branch or step.start < line.branch)
        line.matches_class |= name == "MATCH_CLASS"
        if step.variables and "FAST" not in name:
            (line.cells if "DEREF" in name else line.globals).add(value)
            is_own = "NAME" in name or value in code.co_cellvars
            line.assigned.update([value] if is_store and not is_own else [])
        elif name in _ATTRIBUTES or name.endswith("_ATTR"):
            line.attributes.add(value)
        elif name == "IS_OP" and steps[index - 1].instruction.argval is not None:
            line.compared += _operands(_parts(steps, index))
            line.compares_truth |= str(steps[index - 1].instruction.argval) in _TRUTHS
        elif name.startswith("FORMAT") or (name == "COMPARE_OP" and value in ("==", "!=")):
            line.read_whole += _operands(_parts(steps, index))
        elif name.startswith("CALL") and "INTRINSIC" not in name:
            line.calls.append(_call(steps, index))
        elif name == "IMPORT_NAME":
            line.imports.append("." * steps[index - 2].instruction.argval + value)
        elif name == "LOAD_CONST" and isinstance(value, str):
            line.strings.append(value)
    return dict(found)
