"""What is raised where a result could otherwise be silently wrong."""


class UnsupportedError(TypeError):
    """A NumPy call, keyword or dtype that has no derivative here."""


class ConversionError(TypeError):
    """A conversion to a plain number or array, which would lose the graph."""


class UnknownValueError(TypeError):
    """Python asked for a value while `jit`, `vmap` or `checkpoint` knew only its shape."""


class EscapedError(RuntimeError):
    """A Tensor was used after the transform that made it had returned."""
