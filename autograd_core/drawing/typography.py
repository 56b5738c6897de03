"""Names and numbers as a textbook prints them, in Unicode and in LaTeX."""

import re
import unicodedata
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache
from typing import SupportsFloat, TypeVar

import numpy as np
import numpy.typing as npt

from autograd_core.graph.node import Shape

Item = TypeVar("Item")

_GREEK_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
)
_GREEK = dict(zip(_GREEK_NAMES.split(), "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ", strict=True))
_ACCENTS = {"hat": "\u0302", "bar": "\u0304", "tilde": "\u0303"}
_SYMBOL = re.compile(rf"([^\W\d_]|{'|'.join(_GREEK)})(?:_({'|'.join(_ACCENTS)}))?(?:_?([0-9]+))?")
_LOWERED, _RAISED = "₀₁₂₃₄₅₆₇₈₉", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻ᵀ"
_ON_THE_LINE = str.maketrans(_LOWERED + _RAISED, "0123456789" + "0123456789-T")
_LONGEST_NAME = 200
_LONGEST_VECTOR = 6


def subscript(number: int | str) -> str:
    return str(number).translate(str.maketrans("0123456789", _LOWERED))


def superscript(number: int) -> str:
    return str(number).translate(str.maketrans("0123456789-T", _RAISED))


def printable(text: str) -> str:
    """`text` with escapes for the characters that cannot be seen, or that XML forbids."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


@lru_cache(maxsize=4096, typed=True)
def symbol(name: object) -> str:
    """A name as it is shown. Whatever is not a letter with an accent or a number stays as typed.

    >>> [symbol(name) for name in ["theta_5", "o11", "y_hat", "layer_1"]]
    ['θ₅', 'o₁₁', 'ŷ', 'layer_1']
    """
    name = str(name)
    match = _SYMBOL.fullmatch(name)
    if match is None:
        return printable(name[:_LONGEST_NAME]) + "…" * (len(name) > _LONGEST_NAME)
    letter, accent, digits = match.groups("")
    accented = _GREEK.get(letter, letter) + _ACCENTS.get(accent, "")
    return unicodedata.normalize("NFC", accented) + subscript(digits)


def is_symbol(name: object) -> bool:
    """Whether a name is typeset as mathematics, and not shown as typed."""
    return bool(_SYMBOL.fullmatch(str(name)))


def direct(slope: str) -> str:
    """The name of a slope along one arrow, where other paths join the same two values."""
    return f"({slope})_direct"


def derivative(of: str, by: str) -> str:
    """The name of a partial derivative.

    >>> derivative("f", "x"), derivative("∂f/∂x", "x"), derivative("∂f/∂x", "u")
    ('∂f/∂x', '∂²f/∂x²', '∂²f/∂u∂x')
    """
    repeated = re.fullmatch(rf"∂([²³⁴⁵⁶⁷⁸]?)([^∂]+)/∂{re.escape(by)}\1", of)
    if repeated:
        order = superscript(int(repeated[1].translate(_ON_THE_LINE) or 1) + 1)
        return f"∂{order}{repeated[2]}/∂{by}{order}"
    if (first := re.fullmatch(r"∂([^∂²³⁴⁵⁶⁷⁸⁹(][^∂]*)/(∂[^∂]+)", of)) and "∂" not in by:
        return f"∂²{first[1]}/∂{by}{first[2]}"
    of, by = (f"({name})" if name.startswith("∂") else name for name in (of, by))
    return f"∂{of}/∂{by}"


def number(value: SupportsFloat | complex, digits: int = 3) -> str:
    """A number rounded to significant digits.

    >>> [number(x) for x in (-0.15703, 1234.5, 1.5e-7, -0.0, np.inf, 2 - 0.5j)]
    ['−0.157', '1230', '1.5e−7', '0', '∞', '(2 − 0.5i)']
    """
    if isinstance(value, complex | np.complexfloating):
        if not (value.real and value.imag):
            return f"{number(value.imag, digits)}i" if value.imag else number(value.real, digits)
        sign = "−" if value.imag < 0 else "+"
        return f"({number(value.real, digits)} {sign} {number(abs(float(value.imag)), digits)}i)"
    value = float(value) + 0.0
    if value != value:
        return "NaN"
    text = f"{value:.{digits}g}"
    if "e+" in text and abs(float(text)) < 100_000:
        text = f"{float(text):.0f}"
    return re.sub(r"e\+?(-?)0*", r"e\1", text).replace("-", "−").replace("inf", "∞")


def factor(value: SupportsFloat | complex) -> str:
    """A number that follows an operator, and so needs parentheses if it is negative."""
    return f"({text})" if (text := number(value))[0] == "−" else text


def dimensions(shape: Shape) -> str:
    return " × ".join(map(str, shape)) if len(shape) > 1 else str(shape)


def rms(value: npt.ArrayLike) -> float:
    """The root mean square, without overflow or underflow in the squares."""
    sizes = np.abs(np.asarray(value) * np.float64(1))
    peak = sizes.max(initial=0.0)
    return float(peak * np.sqrt(np.mean((sizes / peak) ** 2)) if 0 < peak < np.inf else peak)


def magnitude(value: npt.ArrayLike) -> str:
    """A number, or for an array its RMS or its count of elements that are not finite."""
    value = np.asarray(value)
    if value.size <= 1:
        return number(value.item()) if value.size else "empty"
    for test, kind in (np.isnan, "NaN"), (np.isinf, "infinite"):
        if count := np.count_nonzero(test(value)):
            return f"all {kind}" if count == value.size else f"{count:,} of {value.size:,} {kind}"
    return f"rms {number(rms(value))}"


def described(value: npt.ArrayLike) -> str:
    """A number or a short vector in full, or else an array's shape and `magnitude`."""
    value = np.asarray(value)
    if value.size == 1:
        return magnitude(value)
    if value.ndim == 1 and value.size <= _LONGEST_VECTOR:
        return f"[{', '.join(map(number, value))}]"
    return f"[shape {dimensions(value.shape)}, {magnitude(value)}]"


def abridged(items: Sequence[Item], most: int, write: Callable[[Item], str] = str) -> list[str]:
    """At most `most` items: the first and the last ones, around an ellipsis."""
    if len(items) <= most:
        return list(map(write, items))
    first, last = items[: most // 2], items[len(items) - (most - 1) // 2 :]
    return [*map(write, first), "…", *map(write, last)]


_COMMANDS = {
    **{letter: rf"\{name} " for name, letter in _GREEK.items()},
    **{letter: "\\" + letter for letter in "{}&%#$_"},
    **{"∂": r"\partial ", "·": r"\cdot ", "×": r"\times ", "∞": r"\infty ", "…": r"\dots "},
    **{
        "−": "-",
        "\\": r"\backslash ",
        "^": r"{}^\wedge ",
        "~": r"\sim ",
        "<": r"\lt ",
        ">": r"\gt ",
    },
}
_TOKENS = (
    r"(?<![A-Za-z0-9])(?P<name>{names})(?![A-Za-z0-9{lowered}])"
    r"|(?P<exponent>(?<=\d)e−?\d+)|(?P<word>[A-Za-z][A-Za-z]+)"
    r"|(?P<lowered>[{lowered}]+)|(?P<raised>[{raised}]+)|(?P<accented>.[{accents}])"
    r"|\^(?P<power>{names}|[\d.]+|[^\W\d_][{lowered}]*(?![\w(]))"
    r"|(?P<space>(?<=[\w,]) (?=\w))|."
)


def _as_typed(name: str) -> str:
    r"""Special characters go between the \text groups, inside which renderers disagree on them."""
    pieces = re.findall(r"([{}&%#$_\\^~<>])|([^{}&%#$_\\^~<>]+)", name)
    written = [f"{{{_COMMANDS[sign]}}}" if sign else rf"\text{{{text}}}" for sign, text in pieces]
    return unicodedata.normalize("NFC", "".join(written))


def latex(text: str, plain_names: Collection[str] = ()) -> str:
    r"""The LaTeX, for math mode, of a name, number or formula in this module's spelling.

    >>> print(latex("θ₂·tanh(ŷ)"))
    \theta _{2}\cdot \mathrm{tanh}(\hat{y})
    >>> print(latex("2·pre-tax²", ["pre-tax"]))
    2\cdot \text{pre-tax}{}^{2}
    """

    def token(match: re.Match[str]) -> str:
        text = match[0]
        match match.lastgroup:
            case "name":
                return _as_typed(text)
            case "accented":
                accent = next(name for name, mark in _ACCENTS.items() if mark == text[1])
                return rf"\{accent}{{{latex(text[0])}}}"
            case "exponent":
                return rf"{{\times}}10^{{{latex(text[1:])}}}"
            case "word":
                return rf"\mathrm{{{text}}}"
            case "lowered":
                return f"_{{{text.translate(_ON_THE_LINE)}}}"
            case "raised":
                return f"{{}}^{{{text.translate(_ON_THE_LINE)}}}"
            case "power":
                return f"{{}}^{{{latex(text[1:], plain_names)}}}"
            case "space":
                return r"\ "
        return _COMMANDS.get(text, text)

    text, *known = (unicodedata.normalize("NFD", each) for each in (text, *plain_names))
    present = sorted((name for name in known if name in text), key=len, reverse=True)
    names = "|".join(map(re.escape, present))
    tokens = _TOKENS.format(
        names=names or "(?!)", lowered=_LOWERED, raised=_RAISED, accents="".join(_ACCENTS.values())
    )
    return re.sub(tokens, token, text)
