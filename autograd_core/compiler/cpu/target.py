"""The processor that code is generated for."""

from contextvars import ContextVar
from functools import cache
from typing import NamedTuple

import llvmlite.binding as llvm

from autograd_core.compiler.cpu.tuning import Tuning


class Target(NamedTuple):
    cpu: str
    features: str  # LLVM's, such as "+avx2,+fma"
    tuning: Tuning = Tuning()

    def has(self, feature: str) -> bool:
        return f"+{feature}," in self.features + ","

    @property
    def vector_bytes(self) -> int:
        return 64 if self.has("avx512f") else 32 if self.has("avx2") else 16

    @property
    def registers(self) -> int:
        return 32 if self.has("avx512f") or self.has("neon") else 16


@cache
def host() -> Target:
    return Target(llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())


# Set this to compile for a processor with fewer features than the host has.
TARGET: ContextVar[Target | None] = ContextVar("target", default=None)


def current() -> Target:
    return TARGET.get() or host()
