"""Generated Python: a straight line of checks costs a tenth of a loop over them."""

from collections.abc import Sequence
from functools import lru_cache
from types import CodeType
from typing import Any

from autograd_core.typing import Function


class Scope:
    """The objects that generated code refers to, named in the order of their first use."""

    def __init__(self) -> None:
        self.objects: dict[str, object] = {}
        self._names: dict[int, str] = {}

    def name(self, value: object) -> str:
        if id(value) not in self._names:
            self._names[id(value)] = name = f"o{len(self.objects)}"
            self.objects[name] = value
        return self._names[id(value)]

    def function(self, parameters: str, body: Sequence[str], **more: object) -> Function:
        """The function with these lines. `more` gives it further globals."""
        namespace: dict[str, Any] = {
            "__name__": __name__,
            "__file__": __file__,
            **self.objects,
            **more,
        }
        source = "\n    ".join([f"def generated({parameters}):", *body])
        exec(compiled(source, "exec"), namespace)
        function = namespace.pop("generated")  # popped, so that it is freed without the collector
        function.__code__ = function.__code__.replace()  # its own, for Python to specialise
        return function


@lru_cache(maxsize=1024)
def compiled(source: str, mode: str) -> CodeType:
    return compile(source, "<jit>", mode)
