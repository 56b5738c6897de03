"""Which columns of a DataFrame a run reads, so that later calls compare only those."""

import sys
from types import FrameType
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import pandas as pd

_BY_LABEL = ("__getitem__", "__getattr__")


def is_frame(value: object) -> bool:
    return type(value) is getattr(sys.modules.get("pandas"), "DataFrame", None)


class ColumnUse:
    """Is shown each call of a library that gets the frame. Its axes are read without one."""

    def __init__(self, table: "pd.DataFrame") -> None:
        self.table, self._columns = table, table.columns
        self.labels: dict[object, None] | None = {}  # None once any part may have been read
        self._reading = 0  # the id of the Python frame in which pandas last fetched columns

    def note(self, frame: FrameType, arguments: list[object]) -> None:
        if self.labels is None or self._is_within_read(frame.f_back):
            return
        name, key = frame.f_code.co_name, arguments[1] if arguments[1:] else None
        keys = key if type(key) is list else [key]
        is_by_label = name in _BY_LABEL and all(type(each) in (str, int) for each in keys)
        if arguments[0] is self.table and (is_by_label or name == "__len__"):
            self.labels.update(dict.fromkeys(keys if is_by_label else ()))
            self._reading = id(frame)
        else:
            self.labels = None

    def _is_within_read(self, frame: FrameType | None) -> bool:
        while frame and frame.f_globals.get("__name__", "").startswith("pandas."):
            if id(frame) == self._reading and frame.f_code.co_name in (*_BY_LABEL, "__len__"):
                return True
            frame = frame.f_back
        return False

    def part(self) -> object:
        """All that those calls could see, as it is now."""
        table = self.table
        if self.labels is None:
            return table
        found = [table[label] for label in self.labels if label in table.columns]
        # An Index never changes its labels, and strings are slow to pickle.
        columns = table.columns is self._columns or table.columns, tuple(table.columns.names)
        return columns, table.index, table.attrs, list(map(_contents, found))


def _contents(part: "pd.Series | pd.DataFrame") -> object:
    if part.ndim > 1:
        return part
    return part.to_numpy() if isinstance(part.dtype, np.dtype) else part.array
