"""What is raised where a result could otherwise be silently wrong."""

import sys
from contextvars import ContextVar
from types import FrameType

# While a transform runs a function: the errors that it has met only because it was given Tensors.
MET: ContextVar[list[Exception] | None] = ContextVar("errors met", default=None)


def last_frame(error: Exception) -> FrameType | None:
    """The last frame that the error reached, unless the core has caught it or never raised it."""
    if (last := error.__traceback__) is None:
        return getattr(error, "origin", None) or getattr(error, "within_scipy", None)
    is_own = last.tb_frame.f_globals.get("__name__", "").startswith("autograd_core.")
    return getattr(error, "within_scipy", None) if is_own and last.tb_next else last.tb_frame


class _RecordingError(Exception):
    def __init__(self, *args: object) -> None:
        super().__init__(*args)
        if (met := MET.get()) is not None:
            # A loop may make thousands, which hold their frames.
            if met and not last_frame(met[-1]):
                met.pop()
            met.append(self)


class MissingAttributeError(_RecordingError, AttributeError):
    """An attribute that a Tensor lacks, although what it stands for has it."""

    def __init__(self, *args: object) -> None:
        super().__init__(*args)
        self.origin = sys._getframe(1)  # before Python 3.12, `hasattr` leaves it no traceback


class UnsupportedError(_RecordingError, TypeError):
    """A NumPy call, keyword or dtype that has no derivative here."""


class ConversionError(_RecordingError, TypeError):
    """A conversion to a plain number or array, which would lose the graph."""

    # The frame that called a root finder.
    # SciPy's compiled solvers run on with the error set, so its traceback may be lost or mislead.
    within_scipy: FrameType | None = None


class UnknownValueError(_RecordingError, TypeError):
    """Python asked for a value while `jit`, `vmap` or `checkpoint` knew only its shape."""


class EscapedError(RuntimeError):
    """A Tensor was used after the transform that made it had returned."""
