"""The processor that code is generated for."""

from contextvars import ContextVar
from functools import cache
from typing import NamedTuple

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
    import llvmlite.binding as llvm  # only here, since it may be missing

    features = llvm.get_host_cpu_features()
    if llvm.get_process_triple().startswith(("aarch64", "arm64")):
        features["neon"] = True  # which all have, though LLVM may list nothing on Apple silicon
    return Target(llvm.get_host_cpu_name(), features.flatten())


# Stands for the processor where there can be no native code.
NUMPY = Target("NumPy", "", Tuning(is_native=False))

# Set this to compile for a processor with fewer features than the host has.
TARGET: ContextVar[Target | None] = ContextVar("target", default=None)
