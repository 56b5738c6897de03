"""All the readings of one capture."""

from contextlib import suppress

from autograd_core.jitting.guards.readings import Reading
from autograd_core.jitting.guards.source import Scope, compiled


class State:
    """What a function has read, each reading with the label that the code reached it by."""

    def __init__(self) -> None:
        self.scope = Scope()
        self.nbytes = 0  # of the copies that it holds
        self._readings: dict[str, tuple[Reading, str]] = {}

    def add(self, reading: Reading, label: str) -> None:
        """Only the first reading of anything counts: it precedes the function's own changes."""
        self._readings.setdefault(reading.subject, (reading, label))

    def changed(self) -> list[str]:
        """The labels of the readings that no longer hold."""
        objects = dict(self.scope.objects)
        return [label for each, label in self._readings.values() if not _holds(each.check, objects)]

    def restore(self) -> None:
        """Undo the changes. Where readings overlap, as views do, the earliest has the last word."""
        objects = dict(self.scope.objects)
        for reading, _ in reversed(self._readings.values()):
            if not _holds(reading.check, objects):
                with suppress(AttributeError, TypeError, ValueError):  # it is frozen or resized
                    reading.restore()

    def guard(self, failure: str) -> list[str]:
        """Lines of Python that return `failure` if anything has changed."""
        checks = [
            f"    if not ({reading.check}): return {failure}"
            for reading, _ in self._readings.values()
            if reading.every_call
        ]
        return ["try:", *checks, "except Exception:", f"    return {failure}"] if checks else []


def _holds(check: str, namespace: dict[str, object]) -> bool:
    with suppress(Exception):  # what it reads may be gone
        return bool(eval(compiled(check, "eval"), namespace))
    return False
