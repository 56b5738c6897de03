"""What the source of a comparison says becomes of its outcome, which may be a plain array."""

import linecache
import re
from functools import lru_cache

import numpy as np

from autograd_core.graph.node import Comparison
from autograd_core.transforms.ties import is_equality, outcome, tied

_TESTS = r"\b(?:if|elif|while|cond|and|or)\b"
_NOT_CODE = r"""#.*|(?<!f)"[^"{}\n]*"|(?<!f)'[^'{}\n]*'"""
_CHECK = r"\s*(assert\b|if\b.*:\s*raise\b)"
_EQUALITY = r"\([^(),*]*[=!]=[^()*]*\)"
_COUNT = rf"\b(sum|mean|count_nonzero){_EQUALITY}|\W{_EQUALITY}(\.astype\(\w+\))?\.(sum|mean)\("
_NEARBY_LINES = 20  # in which an outcome that has been given a name is looked for


def _source(comparison: Comparison) -> str:
    """From its line on. Where there is none to be had, it may well be a test."""
    file, line, _ = comparison.place
    return "".join(linecache.getlines(file)[line - 1 : line + _NEARBY_LINES]) or "if"


@lru_cache
def _statement(source: str) -> str:
    """The first line, with the later tests of a name that it assigns."""
    line, _, rest = re.sub(_NOT_CODE, "", source).partition("\n")
    name = re.match(r"\s*(\w+) = ", line)
    return " ".join([line, *(re.findall(rf"{_TESTS}[^:\n]*\b{name[1]}\b.*", rest) if name else [])])


def chooses_nothing(comparison: Comparison) -> bool:
    """Whether its outcome is only counted, or its other outcome only raises."""
    source = _source(comparison)
    if comparison.place.is_statement and re.match(_CHECK, source):
        return True
    line = _statement(source)
    is_count = len(re.findall(_COUNT, line)) == len(re.findall("[=!]=", line)) > 0
    return is_count and is_equality(comparison) and not re.search(_TESTS, line)


def is_combined(comparison: Comparison) -> bool:
    return bool(re.search(r"[&|]|logical_", _statement(_source(comparison))))


def may_decide_a_test(comparison: Comparison) -> bool:
    """Whether Python tests its known outcome, in a way that the tie can decide."""
    line = _statement(_source(comparison))
    if is_equality(comparison) and not np.all(at := tied(comparison)):
        # One element off the tie settles all(x == 0) and any(x != 0).
        asked = set(re.findall(r"\b(all|any|array_equal)\(", line))
        if asked and ("any" not in asked if outcome(comparison)[at][0] else asked == {"any"}):
            return False
    return bool(re.search(_TESTS, line))
