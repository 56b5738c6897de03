"""Loads runtime.ll, which launches stages from Python, and starts its pool of threads."""

import ctypes
import os
import re
import threading
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np

from autograd_core.compiler.cpu.target import host
from autograd_core.compiler.run.machine_code import load
from autograd_core.compiler.run.system import C_FUNCTIONS, address_of, at_fork, usable_processors

_MOST_THREADS = 256
_FASTCALL = 0x80


class _Pool(ctypes.Structure):
    _fields_ = (
        ("job", ctypes.c_int64 * 5),
        ("workers", ctypes.c_int64),
        ("locks", ctypes.c_void_p * _MOST_THREADS),
        ("asleep", ctypes.c_int64 * _MOST_THREADS),
        ("main_thread", ctypes.c_ulong),
    )


class _MethodDef(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


def _python(name: str, returns: type | None, *parameters: type) -> Callable[..., Any]:
    return ctypes.PYFUNCTYPE(returns, *parameters)((name, ctypes.pythonapi))


@cache
def thread_count() -> int:
    """The processors that this process may use, or OMP_NUM_THREADS if that is fewer."""
    requested = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    limit = int(requested) if requested.isdigit() else 0
    return min(usable_processors(), limit or _MOST_THREADS, _MOST_THREADS)


class Runtime:
    def __init__(self) -> None:
        text = Template(files(__package__).joinpath("runtime.ll").read_text("utf-8")).substitute(
            header=object.__basicsize__,
            ndarray=id(np.ndarray),
            ulong=f"i{8 * ctypes.sizeof(ctypes.c_ulong)}",
        )
        names = re.findall(r"@(Py\w+)", text)
        imports = {name: address_of(ctypes.pythonapi, name) for name in names} | C_FUNCTIONS
        self._module = load(text, ["pool", "launch", "work", "interrupted"], host(), False, imports)
        self.symbols = {"interrupted": self._module["interrupted"]}  # for the stages
        self._pool = _Pool.from_address(self._module["pool"])
        self._pool.main_thread = threading.main_thread().ident
        # As a built-in function, a call costs a twentieth of one through ctypes.
        self._method = _MethodDef(b"launch", self._module["launch"], _FASTCALL)
        new_function = _python("PyCFunction_NewEx", ctypes.py_object, *[ctypes.c_void_p] * 3)
        self.launch = new_function(ctypes.addressof(self._method), None, None)
        # Workers may still be running this code while the interpreter shuts down.
        _python("Py_IncRef", None, ctypes.py_object)(self)
        at_fork(after_in_child=self._forget_workers)

    def start_workers(self) -> None:
        """Start the workers, unless they are running."""
        work = self._module["work"]
        for thread in range(self._pool.workers + 1, thread_count()):
            lock = self._pool.locks[thread] = _python("PyThread_allocate_lock", ctypes.c_void_p)()
            _python("PyThread_acquire_lock", ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(lock, 1)
            _python("PyThread_start_new_thread", ctypes.c_ulong, *[ctypes.c_void_p] * 2)(
                work, thread
            )
            self._pool.workers = thread

    def _forget_workers(self) -> None:
        """Threads do not survive a fork; the child starts its own."""
        had_workers = self._pool.workers
        ctypes.memset(ctypes.addressof(self._pool), 0, ctypes.sizeof(self._pool))
        self._pool.main_thread = threading.get_ident()
        if had_workers:
            self.start_workers()


@cache
def runtime() -> Runtime:
    """Call this, and `start_workers`, while holding machine_code.LOCK."""
    return Runtime()
