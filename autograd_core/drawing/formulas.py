"""How each operation is written in a formula."""

import string
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from autograd_core.drawing.subject import plain
from autograd_core.drawing.typography import abridged, number, superscript
from autograd_core.graph.node import Node, Shape
from autograd_core.ops.slicing import coverage
from autograd_core.typing import ArrayLike

# From loosest to tightest. A quotient, like a matrix product, is set apart within a product.
SUM, NEGATED, QUOTIENT, PRODUCT, POWER, ATOM = range(6)
_MOST_OPERANDS = 7
_LONGEST_LITERAL = 3
_TYPED_DIGITS = 6


class Formula(NamedTuple):
    text: str
    precedence: int = ATOM

    def at(self, precedence: int) -> str:
        """The text, in parentheses if it binds less tightly than `precedence`."""
        return self.text if self.precedence >= precedence else f"({self.text})"


Spelling = Callable[..., Formula]


def named(label: str) -> Formula:
    return Formula(label, QUOTIENT if label.startswith("∂") else ATOM)


def numeral(value: ArrayLike) -> Formula:
    """A number in full if it is short enough to have been typed, such as 0.9999; else rounded."""
    z = complex(np.asarray(value).item())
    is_typed = complex(f"{z:.{_TYPED_DIGITS}g}") == z
    text = number(z, _TYPED_DIGITS) if is_typed else number(z)
    return Formula(text, NEGATED if text[0] == "−" else PRODUCT if text[-1] == "i" else ATOM)


def literal(node: Node) -> Formula | None:
    """A constant as it is written inline, or None for an array of data that needs a box."""
    value = np.asarray(plain(node.value))
    if value.dtype == bool:
        return Formula("mask" if value.ndim else str(value))
    if value.ndim == 0:
        return numeral(value)
    if value.size <= _LONGEST_LITERAL and value.size in value.shape:
        return Formula(f"[{', '.join(map(number, value.flat))}]")
    return None


def call(function: str, *operands: Formula | str) -> Formula:
    texts = [each if isinstance(each, str) else each.text for each in operands]
    return Formula(f"{function}({', '.join(abridged(texts, _MOST_OPERANDS))})")


def unchanged(node: Node, *operands: Formula) -> Formula:
    return operands[-1]


def _infix(sign: str, x: Formula, y: Formula, precedence: int) -> Formula:
    """A product or quotient. Its first factor's minus sign needs no parentheses."""
    right = y.at(PRODUCT if precedence == PRODUCT else POWER)
    if x.precedence == NEGATED:
        return Formula(f"{x.text}{sign}{right}", NEGATED)
    return Formula(f"{x.at(PRODUCT)}{sign}{right}", precedence)


def _add(node: Node, x: Formula, y: Formula) -> Formula:
    term = f"− {y.text[1:]}" if y.precedence == NEGATED else f"+ {y.at(NEGATED)}"
    return Formula(f"{x.text} {term}", SUM)


def _power(node: Node, x: Formula, y: Formula) -> Formula:
    exponent = node.inputs[1]
    if exponent.trace is None and not exponent.name and y.text.lstrip("−").isdecimal():
        power = complex(plain(exponent.value)).real
        if power.is_integer():
            return Formula(x.at(ATOM) + superscript(int(power)), POWER)
    return Formula(f"{x.at(ATOM)}^{y.at(ATOM)}", POWER)


def _axes(node: Node) -> list[str]:
    axes = node.params["axes"]
    if len(axes) == node.inputs[0].ndim:
        return []
    return [f"axis={axes[0] if len(axes) == 1 else axes}"]


def reduction(function: str, node: Node, x: Formula) -> Formula:
    return call(function, x, *_axes(node))


def _range(entry: int | range, size: int) -> str:
    if not isinstance(entry, range):
        return str(entry)
    if len(entry) == size and abs(entry.step) == 1:
        return ":" if entry.step == 1 else "::-1"
    stop = entry.stop if 0 <= entry.stop < size else ""
    return f"{entry.start}:{stop}" + (f":{entry.step}" if entry.step != 1 else "")


def _key(key: Sequence[int | range], shape: Shape) -> str:
    entries = [_range(entry, size) for entry, size in zip(key, shape, strict=True)]
    while len(entries) > 1 and entries[-1] == ":":
        entries.pop()
    return f"[{', '.join(entries)}]"


def _indexed(node: Node, x: Formula, key: str) -> Formula:
    """x[key]. A reshape is hidden elsewhere, but here the key would mislead without it."""
    operand = node.inputs[0]
    if operand.primitive.name == "reshape" and not operand.name:
        key = (".flat" if operand.ndim == 1 else f".reshape{operand.shape}") + key
    return Formula(x.at(ATOM) + key)


def _slice(node: Node, x: Formula) -> Formula:
    return _indexed(node, x, _key(node.params["key"], node.inputs[0].shape))


def _embed(node: Node, *pieces: Formula) -> Formula:
    places = list(zip(pieces, node.params["keys"], strict=True))
    if coverage(node.shape, node.params["keys"])[1]:
        places.sort(key=lambda place: [getattr(entry, "start", entry) for entry in place[1]])
        return call("join", *[piece for piece, _ in places])
    return call("place", *[f"{piece.text} at {_key(key, node.shape)}" for piece, key in places])


def _overwrite(node: Node, x: Formula, piece: Formula) -> Formula:
    return call("set", x.at(ATOM) + _key(node.params["key"], node.shape), piece)


def _transposed(x: Formula) -> Formula:
    return Formula(x.at(ATOM) + "ᵀ", POWER)


def _transpose(node: Node, x: Formula) -> Formula:
    return _transposed(x) if node.ndim == 2 else call("transpose", x, str(node.params["order"]))


def _contract(node: Node, a: Formula, b: Formula) -> Formula:
    of_a, of_b, of_out = node.params["labels"]
    inner = [label for label in of_a if label not in of_out]
    kept = tuple(label for label in of_a + of_b if label not in inner)
    if len(of_a) <= 2 and len(of_b) <= 2 and len(inner) <= 1 and kept == of_out:
        if inner:
            a = a if of_a[-1] in inner else _transposed(a)
            b = b if of_b[0] in inner else _transposed(b)
            return _infix(" @ ", a, b, QUOTIENT)
        if len(of_a) == len(of_b) == 1:
            return call("outer", a, b)
    letters = dict(zip(dict.fromkeys(of_a + of_b), string.ascii_letters * 3, strict=False))
    terms = ["".join(letters[label] for label in term) for term in (of_a, of_b, of_out)]
    return call("einsum", "{},{}→{}".format(*terms), a, b)


def _gather(node: Node, x: Formula) -> Formula:
    return _indexed(node, x, f"[{':, ' * node.params['axis']}index]")


def _result(node: Node, bundle: Formula) -> Formula:
    source = node.inputs[0]
    shown = [k for k, x in enumerate(source.value) if not _steers(source, x.dtype)]
    index = shown.index(node.params["index"])
    return bundle if len(shown) == 1 else Formula(f"{bundle.text}[{index}]")


def _steers(node: Node, dtype: np.dtype) -> bool:
    """Whether it is one of the flags and masks that a while loop carries for its own use."""
    return node.primitive.name == "while" and dtype.kind == "b"


def _while(node: Node, *operands: Formula) -> Formula:
    pairs = zip(node.inputs, operands, strict=False)
    return call("while", *[formula for x, formula in pairs if not _steers(node, x.dtype)])


def _by_name(node: Node, *operands: Formula) -> Formula:
    """Any other primitive, users' own included, as a call with its simple parameters."""
    if "axes" in node.params and len(operands) == 1:
        return reduction(node.primitive.name, node, *operands)
    options = [
        f"{key}={value}" for key, value in node.params.items() if isinstance(value, int | float)
    ]
    return call(node.primitive.name, *operands, *options)


def _function(name: str) -> Spelling:
    return lambda node, *operands: call(name, *operands)


_SPELLINGS: dict[str, Spelling] = {
    "add": _add,
    "subtract": lambda node, x, y: Formula(f"{x.text} − {y.at(QUOTIENT)}", SUM),
    "negative": lambda node, x: Formula(f"−{x.at(PRODUCT)}", NEGATED),
    "multiply": lambda node, x, y: _infix("·", x, y, PRODUCT),
    "divide": lambda node, x, y: _infix("/", x, y, QUOTIENT),
    "square": lambda node, x: Formula(f"{x.at(ATOM)}²", POWER),
    "power": _power,
    "absolute": lambda node, x: Formula(f"|{x.text}|"),
    "real": _function("Re"),
    "imag": _function("Im"),
    "conjugate": _function("conj"),
    "logistic": _function("σ"),
    "maximum": _function("max"),
    "minimum": _function("min"),
    "contract": _contract,
    "slice": _slice,
    "embed": _embed,
    "overwrite": _overwrite,
    "transpose": _transpose,
    "gather": _gather,
    "scatter_add": lambda node, x: call("place", f"{x.text} at index"),
    "result": _result,
    "while": _while,
    "custom_vjp": lambda node, *operands: call(node.params["name"], *operands),
    **dict.fromkeys(["reshape", "broadcast", "astype", "identity", "mask"], unchanged),
}


def spelling_of(node: Node) -> Spelling:
    return _SPELLINGS.get(node.primitive.name, _by_name)


def is_number(node: Node, value: float) -> bool:
    """Whether `node` is the literal `value`."""
    is_literal = node.trace is None and not node.shape and not node.name
    return is_literal and bool(plain(node.value) == value)
