"""The API reference: a page for each public module, from its signatures and docstrings."""

import contextlib
import functools
import importlib
import inspect
import pkgutil
import re
import sys
from collections.abc import Iterator
from types import ModuleType

from docs.site.docstrings import converted, indented

# Modules in their `__all__` are public too, and so are those named after NumPy's or SciPy's.
ROOTS = ["autograd_core", "autograd_core.testing", "mlp"]
MIRRORED = re.compile(r"autograd_core\.((?:numpy|scipy)\b.*)")


def is_ours(value: object) -> bool:
    home = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", None)
    return str(home).partition(".")[0] in ROOTS


def public_names(module: ModuleType) -> dict[str, object]:
    names = getattr(module, "__all__", None) or vars(module)
    return {name: getattr(module, name) for name in names if not name.startswith("_")}


@functools.cache
def modules() -> dict[str, ModuleType]:
    found: dict[str, ModuleType] = {}
    waiting = [importlib.import_module(name) for name in ROOTS]
    for module in waiting:
        if module.__name__ not in found:
            found[module.__name__] = module
            listed = (getattr(module, name) for name in getattr(module, "__all__", ()))
            waiting += [each for each in listed if inspect.ismodule(each) and is_ours(each)]
            waiting += _mirrors(module)
    return dict(sorted(found.items()))


def _mirrors(package: ModuleType) -> Iterator[ModuleType]:
    for child in pkgutil.iter_modules(vars(package).get("__path__", []), f"{package.__name__}."):
        if (mirror := MIRRORED.fullmatch(child.name)) and "._" not in child.name:
            with contextlib.suppress(ModuleNotFoundError):
                importlib.import_module(mirror[1])
                yield importlib.import_module(child.name)


def pages() -> dict[str, str]:
    """Each module's page, as reStructuredText."""
    described = {
        value
        for module in modules().values()
        for value in public_names(module).values()
        if inspect.isclass(value)
    }
    return {name: _page(module, described) for name, module in modules().items()}


def _page(module: ModuleType, described: set[type]) -> str:
    name, sections = module.__name__, {}
    borrowed, results = [], []
    for label, value in sorted(public_names(module).items(), key=lambda item: item[0].lower()):
        if inspect.ismodule(value) and value.__name__ in modules():
            sections.setdefault("Modules", []).append(f"- :py:mod:`{value.__name__}`")
        elif MIRRORED.fullmatch(name) and not is_ours(value):
            borrowed.append(f"``{label}``")
        else:
            sections.setdefault(_section_of(value), []).append(_entry(module, label, value))
            results += _returned_classes(value)
    for result in results:
        if result not in described:
            described.add(result)
            sections.setdefault("Returned objects", []).append(_class(result.__name__, result, ""))
            results += _returned_classes(result)
    if borrowed:
        sections["As in the original library"] = [", ".join(borrowed)]

    parts = [_heading(name, "="), f".. py:module:: {name}", converted(module.__doc__ or "")]
    for title in sorted(sections, key=_SECTIONS.index):
        parts += [_heading(title, "-"), *sections[title]]
    return "\n\n".join(parts) + "\n"


_SECTIONS = [
    "Modules",
    "Functions",
    "Classes",
    "Returned objects",
    "Errors and warnings",
    "Other names",
    "As in the original library",
]


def _section_of(value: object) -> str:
    if inspect.isclass(value) and is_ours(value):
        return "Errors and warnings" if issubclass(value, Exception) else "Classes"
    return "Functions" if callable(value) and is_ours(value) else "Other names"


def _heading(title: str, rule: str) -> str:
    return f"{title}\n{rule * len(title)}"


def _entry(module: ModuleType, name: str, value: object) -> str:
    match _section_of(value):
        case "Functions":
            return _directive("function", name + _signature(value), _text(value))
        case "Classes":
            return _class(name, value, _signature(value))
        case "Errors and warnings":
            return _directive("exception", name, _text(value))
    return _directive("data", name, _text(value) if is_ours(value) else _comment(module, name))


def _comment(module: ModuleType, name: str) -> str:
    """The comment above an assignment, and its line. An alias can have no docstring."""
    found = re.search(rf"((?:^# .*\n)*)^({name}\b.* = .*)", inspect.getsource(module), re.MULTILINE)
    return converted(f"{found[1].replace('# ', '')}\n\n    {found[2]}") if found else ""


def _directive(kind: str, signature: str, *body: str) -> str:
    return "\n\n".join([f".. py:{kind}:: {signature}", *map(indented, filter(None, body))])


def _text(value: object) -> str:
    return converted(inspect.getdoc(value) or "")


def _class(name: str, cls: type, signature: str) -> str:
    entries, others = [], []
    for label, member in _members(cls).items():
        if not _text(member):
            others.append(f"``{label}``")
        elif callable(member):
            entries.append(_directive("method", label + _signature(member), _text(member)))
        else:
            entries.append(_directive("property", label, _text(member)))
    entries += [f"Other members: {', '.join(others)}."] if others else []
    return _directive("class", name + signature, _text(cls), *entries)


def _members(cls: type) -> dict[str, object]:
    """The public methods and properties that our own classes give it."""
    bases = filter(is_ours, reversed(cls.__mro__))
    names = [name for base in bases for name in vars(base) if name[0] != "_" or name == "__call__"]
    members = {name: getattr(cls, name) for name in sorted(names)}
    return {
        name: member
        for name, member in members.items()
        if isinstance(member, property | functools.cached_property)
        or (callable(member) and is_ours(member))
    }


def _signature(function: object) -> str:
    """Names and defaults, and the result's class if it is ours. Spelt-out types would hide them."""
    try:
        signature = inspect.signature(function)
    except ValueError:
        return "(...)"
    parameters = [
        each.replace(annotation=each.empty)
        for each in signature.parameters.values()
        if each.name != "self"
    ]
    text = re.sub(r"=<[^>]*>", "=...", str(inspect.Signature(parameters)))
    result = _result_of(function) if inspect.isroutine(function) else None
    return f"{text} -> {result.__name__}" if result else text


def _result_of(function: object) -> type | None:
    function = inspect.unwrap(function)
    result = getattr(function, "__annotations__", {}).get("return")
    if isinstance(result, str):
        name = re.match(r"\W*(\w*)", result)[1]
        result = vars(sys.modules[function.__module__]).get(name)
    return result if inspect.isclass(result) and is_ours(result) else None


def _returned_classes(value: object) -> list[type]:
    functions = _members(value).values() if inspect.isclass(value) else [value]
    return [
        result for each in functions if inspect.isroutine(each) and (result := _result_of(each))
    ]
