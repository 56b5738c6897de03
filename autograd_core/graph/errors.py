"""What is raised where a result could otherwise be silently wrong."""

from contextvars import ContextVar

# While a transform runs a function: the errors that it has met only because it was given Tensors.
MET: ContextVar[list[Exception] | None] = ContextVar("errors met", default=None)


def is_settled(error: Exception) -> bool:
    """Whether the core itself has caught it, or never raised it."""
    last = error.__traceback__  # it starts at the last frame that the error reached
    if last is None or last.tb_next is None:
        return last is None
    return last.tb_frame.f_globals.get("__name__", "").startswith("autograd_core.")


class _RecordingError(Exception):
    def __init__(self, *args: object) -> None:
        super().__init__(*args)
        if (met := MET.get()) is not None:
            if met and is_settled(met[-1]):  # a loop may make thousands, which hold their frames
                met.pop()
            met.append(self)


class MissingAttributeError(_RecordingError, AttributeError):
    """An attribute that a Tensor lacks, although what it stands for has it."""


class UnsupportedError(_RecordingError, TypeError):
    """A NumPy call, keyword or dtype that has no derivative here."""


class ConversionError(_RecordingError, TypeError):
    """A conversion to a plain number or array, which would lose the graph."""


class UnknownValueError(_RecordingError, TypeError):
    """Python asked for a value while `jit`, `vmap` or `checkpoint` knew only its shape."""


class EscapedError(RuntimeError):
    """A Tensor was used after the transform that made it had returned."""
