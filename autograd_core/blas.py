"""The one place where BLAS's threads are limited."""

import sys
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from pathlib import Path

from threadpoolctl import LibController, OpenBLASController, ThreadpoolController, register

# A library's file, with a thread's id if the library keeps a setting for each thread.
_Setting = tuple[str, int | None]

_holders: Counter[_Setting] = Counter()  # how many blocks are limiting it
_original: dict[_Setting, int] = {}  # its threads before the first of them
_lock = threading.RLock()  # a signal handler may enter a block too


class _NumPysOnWindows(LibController):
    """The OpenBLAS in NumPy 2.6's Windows wheel, whose name threadpoolctl 3.8 does not know."""

    user_api, internal_api = "blas", "openblas"
    filename_prefixes = ("scipy_openblas_64",)
    check_symbols = ("scipy_openblas_get_num_threads64_",)

    def get_num_threads(self) -> int:
        return self.dynlib.scipy_openblas_get_num_threads64_()

    def set_num_threads(self, num_threads: int) -> None:
        self.dynlib.scipy_openblas_set_num_threads64_(num_threads)

    def get_version(self) -> None:
        return None


if sys.platform == "win32":
    register(_NumPysOnWindows)


def _set_threads(library: LibController, count: int) -> None:
    """threadpoolctl ignores every thread but the first that sets OpenBLAS, until that lets go."""
    OpenBLASController.clear_controlling_thread(force=True)
    library.set_num_threads(count)
    OpenBLASController.clear_controlling_thread()


def _is_per_thread(library: LibController) -> bool:
    """Whether another thread's setting leaves this one's alone, as with MKL and OpenMP."""
    before = library.num_threads
    other = threading.Thread(target=_set_threads, args=[library, 2 if before == 1 else 1])
    other.start()
    other.join()
    unchanged = library.num_threads == before
    _set_threads(library, before)
    return unchanged


@cache
def _libraries(only_scipy: bool, scipy_is_loaded: bool) -> dict[LibController, bool]:
    """Each with whether it is set per thread. The search is slow, but SciPy brings a new BLAS."""
    found = ThreadpoolController().select(user_api="blas").lib_controllers
    # A wheel keeps its libraries in scipy.libs, or on macOS in scipy/.dylibs.
    patterns = ("scipy.libs/*", "scipy/.dylibs/*") if only_scipy else ("*",)
    return {x: _is_per_thread(x) for x in found if any(map(Path(x.filepath).match, patterns))}


@contextmanager
def one_blas_thread(*, only_scipy: bool = False) -> Iterator[None]:
    """Keep BLAS on one thread inside a `with` block.

    BLAS's idle threads spin for milliseconds after each call, and so slow any other pool. With
    `only_scipy`, the limit is on the BLAS that SciPy bundles, and NumPy's keeps its threads.

    Most builds have one setting for the whole process. Blocks may overlap, in any threads: the last
    to end puts back what the first one found.

    >>> with ag.one_blas_thread():
    ...     np.linalg.inv(np.eye(2)).trace()
    np.float64(2.0)
    """
    if only_scipy:
        import_module("scipy.linalg")
    with _lock:
        found = _libraries(only_scipy, "scipy.linalg" in sys.modules)
        libraries = {
            (library.filepath, threading.get_ident() if per_thread else None): library
            for library, per_thread in found.items()
        }
        for setting, library in libraries.items():
            _holders[setting] += 1
            if _holders[setting] == 1:
                _original[setting] = library.num_threads
                _set_threads(library, 1)
    try:
        yield
    finally:
        with _lock:
            for setting, library in libraries.items():
                _holders[setting] -= 1
                if not _holders[setting]:
                    del _holders[setting]
                    _set_threads(library, _original.pop(setting))
