"""Values that a cast to float would quietly turn into numbers: masked entries, NaT and times."""

import datetime
import itertools

import numpy as np

_TIMES = np.datetime64, np.timedelta64, datetime.date, datetime.timedelta


def require_unmasked(x: object, name: str) -> None:
    """Raise if x, or any part of a nested list, is masked. `np.asarray` would drop the mask."""
    if isinstance(x, np.ma.MaskedArray) and np.ma.is_masked(x):
        raise ValueError(
            f"{name} has masked (missing) values; drop those rows, or replace the values with "
            "numpy.ma.filled"
        )
    parts = x if isinstance(x, list | tuple) else ()
    kinds = set(map(type, parts))
    if kinds and kinds <= {list, tuple}:
        require_unmasked(list(itertools.chain.from_iterable(parts)), name)
    elif any(issubclass(kind, np.ma.MaskedArray | list | tuple) for kind in kinds):
        for part in parts:
            require_unmasked(part, name)


def require_numbers(x: object, name: str) -> None:
    """Raise if x holds masked values, pandas' NA, or dates or durations, whose NaT is -2**63."""
    require_unmasked(x, name)
    kinds = _element_types(x)
    if any(issubclass(kind, _TIMES) for kind in kinds):
        raise ValueError(
            f"{name} holds dates or durations (datetime, timedelta or NaT); convert them to "
            "numbers by division, as in duration / np.timedelta64(1, 'D'), which keeps NaT missing"
        )
    if any(kind.__name__ in ("NAType", "MaskedConstant") for kind in kinds):
        raise ValueError(f"{name} contains missing values (NA); drop those rows, or fill them")


def require_labels(labels: object, name: str) -> None:
    """Raise if a label is masked, None, NaT or pandas' NA."""
    require_unmasked(labels, name)
    array = np.asarray(labels)
    absent = {"NoneType", "NAType", "NaTType", "MaskedConstant"}
    kinds = _element_types(array)
    is_absent = any(kind.__name__ in absent for kind in kinds)
    # NaT, like NaN, differs from itself.
    if is_absent or (any(issubclass(kind, _TIMES) for kind in kinds) and np.any(array != array)):
        raise ValueError(f"{name} contains missing labels (NaN); drop those rows")


def _element_types(x: object) -> set[type]:
    try:
        array = np.asarray(x)
    except ValueError:  # Ragged rows, which the conversion that follows reports.
        return set()
    return set(map(type, array.flat)) if array.dtype == object else {array.dtype.type}
