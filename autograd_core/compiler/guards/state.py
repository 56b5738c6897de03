"""All the readings of one capture."""

from contextlib import suppress

from autograd_core.compiler.guards.readings import Reading
from autograd_core.compiler.guards.source import Scope, compiled


class State:
    """What a function has read, each reading with the label that the code reached it by."""

    def __init__(self) -> None:
        self.scope = Scope()
        self.nbytes = 0  # of the copies that it holds
        self._readings: dict[str, tuple[Reading, str]] = {}

    def add(self, reading: Reading, label: str) -> None:
        self._readings.setdefault(reading.check, (reading, label))

    def changed(self) -> list[tuple[Reading, str]]:
        """The readings that no longer hold."""
        namespace = dict(self.scope.objects)
        return [pair for check, pair in self._readings.items() if not _holds(check, namespace)]

    def restore(self) -> None:
        """Undo the changes. Of two readings of one thing, the earlier has the last word."""
        for reading, _ in reversed(self.changed()):
            with suppress(AttributeError, TypeError, ValueError):  # it is frozen, or was resized
                reading.restore()

    def guard(self, failure: str) -> list[str]:
        """Lines of Python that return `failure` if anything has changed."""
        checks = [
            f"    if not ({check}): return {failure}"
            for check, (reading, _) in self._readings.items()
            if reading.every_call
        ]
        return ["try:", *checks, "except Exception:", f"    return {failure}"] if checks else []


def _holds(check: str, namespace: dict[str, object]) -> bool:
    with suppress(Exception):  # what it reads may be gone
        return bool(eval(compiled(check, "eval"), namespace))
    return False
