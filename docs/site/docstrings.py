"""Plain-text docstrings as reStructuredText. Nothing in a formula is taken for markup."""

import re
import textwrap
from collections.abc import Iterator

_CODE = re.compile(r"`([^`]+)`")
# Code that may name an entry of the reference. Where there is none, it stays plain code.
_LINKABLE = re.compile(r"(ag|mlp)\.[\w.]*\w|[A-Z]\w*[a-z]\w*")
# As in J_n and z_(l-1): after a lone letter, so that names such as max_iter are left alone.
_SUBSCRIPT = re.compile(r"(?<=(?<![A-Za-z_])[^\W\d_])_([a-z\d]{1,2}(?![a-z\d_])|\([\w+-]+\))")
_HEADING = re.compile(r"[A-Z]\w*:")
_ARGUMENT = re.compile(r"([*\w]+(?:, [*\w]+)*): (.*)", re.DOTALL)
_COLUMNS = re.compile(r"(\S.*?) {2,}(\S.*)", re.DOTALL)


def indented(text: str) -> str:
    return textwrap.indent(text, "   ")


def converted(docstring: str) -> str:
    """Prose, `code`, indented formulas, lists, arguments by name or in columns, and examples."""
    prose, prompt, examples = ("\n" + docstring).partition("\n>>>")
    blocks = [_block(text) for text in re.split(r"\n\s*\n", prose.strip("\n")) if text.strip()]
    if prompt:
        blocks.append(_verbatim(">>>" + examples, "pycon"))
    return "\n\n".join(blocks)


def _block(text: str) -> str:
    first, _, rest = text.partition("\n")
    if first.startswith(" "):
        return _verbatim(textwrap.dedent(text), "text")
    if _HEADING.fullmatch(first) and rest.startswith(" "):
        return f".. rubric:: {first[:-1]}\n\n{_definitions(textwrap.dedent(rest), _ARGUMENT)}"
    if _COLUMNS.fullmatch(first):
        return _definitions(text, _COLUMNS)
    if "\n- " in "\n" + text:
        introduction, *items = ("\n" + text).split("\n- ")
        return "\n".join([_prose(introduction), "", *(f"- {_prose(item)}" for item in items)])
    return _prose(text)


def _definitions(text: str, entry: re.Pattern[str]) -> str:
    def entries() -> Iterator[str]:
        for item in re.split(r"\n(?=\S)", text):
            if found := entry.fullmatch(item):
                yield f"``{found[1].replace('`', '')}``\n{indented(_prose(found[2]))}"
            else:
                yield _prose(item)

    return "\n\n".join(entries())


def _verbatim(text: str, language: str) -> str:
    return f".. code-block:: {language}\n\n{indented(text)}"


def _prose(text: str) -> str:
    pieces = _CODE.split(" ".join(text.split()))
    pieces[::2] = map(_formula, pieces[::2])
    pieces[1::2] = map(_code, pieces[1::2])
    return "".join(pieces).removesuffix("\\ ")


def _formula(text: str) -> str:
    pieces = _SUBSCRIPT.split(text)
    pieces[::2] = [re.sub(r"([^\w\s]|_)", r"\\\1", piece) for piece in pieces[::2]]
    pieces[1::2] = [rf"\ :sub:`{piece.strip('()')}`\ " for piece in pieces[1::2]]
    return "".join(pieces)


def _code(text: str) -> str:
    # An escaped space lets markup touch a letter, and is not shown.
    if _LINKABLE.fullmatch(text):
        target = re.sub(r"^ag\.", "autograd_core.", text)
        return rf"\ :py:obj:`{text} <{target}>`\ "
    return rf"\ ``{text.strip()}``\ "
