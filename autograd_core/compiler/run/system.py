"""All that native code needs to know of the operating system."""

import ctypes
import os
import sys
import sysconfig
from collections.abc import Callable
from typing import NamedTuple


class Linking(NamedTuple):
    """How machine code is written and put in memory, in llvmlite's terms."""

    triple_suffix: str
    reloc: str
    codemodel: str
    use_jit_link: bool


def address_of(library: ctypes.CDLL, function: str) -> int:
    return ctypes.cast(library[function], ctypes.c_void_p).value or 0


if sys.maxsize < 2**32 or sysconfig.get_platform() == "win-arm64":
    # The runtime assumes 64-bit addresses, and a linker that meets a surprise ends the process.
    raise ImportError(f"there is no native code for {sysconfig.get_platform()}")

if sys.platform == "win32":
    # LLVM's linkers abort on Windows' own object format, and may put sections far apart.
    LINKING = Linking("-elf", "static", "large", use_jit_link=False)
    # The addresses of what Windows has for the POSIX and C11 functions that runtime.ll calls.
    C_FUNCTIONS = {
        "sched_yield": address_of(ctypes.windll.kernel32, "SwitchToThread"),
        "timespec_get": address_of(ctypes.cdll.ucrtbase, "_timespec64_get"),
    }
else:
    # JITLink keeps code and constants close together, as the small code model needs.
    LINKING = Linking("", "pic", "small", use_jit_link=True)
    C_FUNCTIONS: dict[str, int] = {}


def at_fork(**handlers: Callable[[], object]) -> None:
    """`os.register_at_fork`, where processes can fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(**handlers)


def usable_processors() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
