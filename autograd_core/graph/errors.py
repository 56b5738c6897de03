"""What is raised where a result could otherwise be silently wrong."""

from contextvars import ContextVar

# While a function is captured: the errors that it has met only because it was given Tensors.
MET_IN_CAPTURE: ContextVar[list[TypeError] | None] = ContextVar("met in capture", default=None)


class _RecordingError(TypeError):
    def __init__(self, *args: object) -> None:
        super().__init__(*args)
        if (met := MET_IN_CAPTURE.get()) is not None:
            met.append(self)


class UnsupportedError(_RecordingError):
    """A NumPy call, keyword or dtype that has no derivative here."""


class ConversionError(_RecordingError):
    """A conversion to a plain number or array, which would lose the graph."""


class UnknownValueError(_RecordingError):
    """Python asked for a value while `jit`, `vmap` or `checkpoint` knew only its shape."""


class EscapedError(RuntimeError):
    """A Tensor was used after the transform that made it had returned."""
