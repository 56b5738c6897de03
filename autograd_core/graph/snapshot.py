"""Private copies of users' arrays, so that a later write cannot change a derivative."""

import sys
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from autograd_core.graph.errors import UnsupportedError
from autograd_core.graph.labels import library_of

# Copies of at least this many bytes are shared between uses while the original is unchanged.
WORTH_SHARING = 8192
# Larger arrays are compared in pieces, so that no temporary grows with them.
_COMPARED_AS_BYTES = 1 << 16
_COMPARED_AT_ONCE = 1 << 16

# A graph frees all its arrays at once. glibc would return that memory to the system after every
# gradient, and fault it in again page by page, unless it has once freed a block this large.
np.empty(1 << 24, np.uint8)

FLOAT64 = np.dtype(np.float64)
NUMBER_KINDS = "fiubc"
_shared: WeakValueDictionary[int, np.ndarray] = WeakValueDictionary()


MASKED_ADVICE = (
    "Tensors do not follow the mask of a masked array. Leave the masked elements out, with "
    "a.compressed() or x[~a.mask], or use a.filled(np.nan) with np.nansum and its like."
)


def _holds_mask(data: object, masked: type) -> bool:
    if not isinstance(data, list | tuple):
        return isinstance(data, masked)
    suspect = any(issubclass(kind, (list, tuple, masked)) for kind in set(map(type, data)))
    return suspect and any(_holds_mask(item, masked) for item in data)


def _converted(data: Any) -> np.ndarray:
    if (ma := sys.modules.get("numpy.ma")) and _holds_mask(data, ma.MaskedArray):
        raise UnsupportedError(MASKED_ADVICE)
    if isinstance(data, np.matrix):
        raise UnsupportedError(
            "np.matrix has its own arithmetic, which Tensors do not follow. Use np.asarray."
        )
    array = np.asarray(data)
    # A DataFrame has no common dtype for nullable columns, or for truth values beside numbers.
    is_frame = array.dtype.kind == "O" and array.ndim == 2 and library_of(type(data)) == "pandas"
    if is_frame and all(dtype.kind in "fiub" for dtype in data.dtypes):
        return data.to_numpy(float, na_value=np.nan)
    return array


def is_differentiable(dtype: np.dtype) -> bool:
    """Whether values of this dtype have slopes. Truth values and indices have none."""
    return dtype.kind in "fc"


def as_array(data: Any) -> np.ndarray:
    """`data` as a NumPy array of numbers in native byte order, or an error that says what it is."""
    if type(data) is not np.ndarray:
        data = np.asarray(data) if type(data) in (float, np.float64) else _converted(data)
    if data.dtype is FLOAT64:
        return data
    if data.dtype.kind not in NUMBER_KINDS:
        # A plain cast to float would read NaT as -9e18.
        raise UnsupportedError(
            f"Expected numbers, but got data of dtype {data.dtype}: {data!r:.80}. Convert it "
            "to floats with NaN for what is missing; for times, use "
            "(times - start) / np.timedelta64(1, 'D')."
        )
    return data if data.dtype.isnative else data.astype(data.dtype.newbyteorder("="))


def same_contents(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether two arrays agree bit for bit, so that NaN equals NaN and -0.0 is not 0.0."""
    if a.shape != b.shape or a.dtype != b.dtype:
        return False
    if a.nbytes <= _COMPARED_AS_BYTES or a.itemsize not in (1, 2, 4, 8):
        return a.tobytes() == b.tobytes()
    bits = f"u{a.dtype.itemsize}"
    operands = [a.view(bits), b.view(bits)]
    pieces = np.nditer(operands, ["external_loop", "buffered"], buffersize=_COMPARED_AT_ONCE)
    return not any(np.count_nonzero(ours != theirs) for ours, theirs in pieces)


def without_repeats(array: np.ndarray) -> np.ndarray:
    """The view of `array` in which every broadcast axis has length one."""
    return array[(*(slice(None) if stride else slice(1) for stride in array.strides), ...)]


def snapshot(array: np.ndarray) -> np.ndarray:
    """A copy of `array` that nobody writes to. `A @ x` in a loop keeps only one copy of A."""
    if array.nbytes < WORTH_SHARING:
        return array.copy("K")
    if 0 in array.strides:
        return np.broadcast_to(without_repeats(array).copy(), array.shape)
    copy = _shared.get(id(array))
    if copy is None or not (copy is array or same_contents(array, copy)):
        copy = array.copy(order="K")
        _shared[id(array)] = _shared[id(copy)] = copy
    return copy
