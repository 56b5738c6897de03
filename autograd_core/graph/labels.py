"""Telling, without importing them, the data of libraries that give arithmetic their own meaning."""

import itertools
import sys
import traceback

_LIBRARIES = ("pandas", "polars", "xarray", "dask.dataframe")
# The frames from here up to the pandas method that applies an operator in place.
_IN_PLACE_DEPTH = 4
_SPARSE_OPERATORS = ("__matmul__", "__mul__", "__truediv__")


def _within(module: str, package: str) -> bool:
    return f"{module}.".startswith(f"{package}.")


def library_of(kind: type) -> str | None:
    """The library whose labelled arrays or tables are of this type, if there is one."""
    modules = [base.__module__ for base in kind.__mro__ if hasattr(base, "__len__")]
    return next((name for name in _LIBRARIES for each in modules if _within(each, name)), None)


class _HasLabels(dict[type, bool]):
    def __missing__(self, kind: type) -> bool:
        self[kind] = library_of(kind) is not None
        return self[kind]


# HAS_LABELS[type(x)] is one look-up, which is all that code without pandas pays.
HAS_LABELS = _HasLabels()


def calling_library() -> str | None:
    """The library, of those or `numpy.ma`, whose own code has handed over a Tensor."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        module = frame.f_globals.get("__name__", "")
        for library in (*_LIBRARIES, "numpy.ma"):
            if _within(module, library):
                return library
        if not _within(module, "numpy") and not _within(module, "autograd_core.graph"):
            break
    return None


def is_sparse_operator_asking() -> bool:
    """Whether `A @ t`, or another operator of a SciPy sparse matrix, is looking at its operand."""
    for frame, _ in traceback.walk_stack(sys._getframe(2)):
        if _within(frame.f_globals.get("__name__", ""), "scipy.sparse"):
            if frame.f_code.co_name in _SPARSE_OPERATORS:
                return True
        elif frame.f_code.co_name not in ("isscalar", "__instancecheck__"):
            break
    return False


def is_pandas_writing_in_place() -> bool:
    """Whether `series += t` has led here, which pandas would end with an obscure error."""
    frames = itertools.islice(traceback.walk_stack(sys._getframe()), _IN_PLACE_DEPTH)
    return any(frame.f_code.co_name == "_inplace_method" for frame, _ in frames)
