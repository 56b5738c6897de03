"""The dependencies. Those that are optional are asked for only where they have a wheel.

Building one needs a toolchain and its own libraries, and the package works without them.
Markers cannot tell musl, an old glibc or a free-threaded Python, so the installing Python is asked.
"""

import sys
import sysconfig

from packaging.tags import platform_tags
from setuptools import setup

ALWAYS = [
    "numpy>=2.2",
    "scipy>=1.14",
    "lazy-loader>=0.6",
    "graphviz>=0.20",
    "pandas>=2.2",
    "scikit-learn>=1.6",
    "matplotlib>=3.9",
    "contourpy>=1.2",
    "pillow>=10",
    "psutil>=5.9",
    "threadpoolctl>=3.8",
    "tqdm>=4.66",
]
# For drawing graphs, and for reading Parquet files and workbooks.
WHERE_USUAL = ["pygraphviz>=2", "pyarrow>=16", "python-calamine>=0.12"]

X64 = "platform_machine == 'x86_64' or platform_machine == 'AMD64'"
LINUX = f"sys_platform == 'linux' and ({X64} or platform_machine == 'aarch64')"
WINDOWS = f"sys_platform == 'win32' and ({X64})"
APPLE_SILICON = "sys_platform == 'darwin' and platform_machine == 'arm64'"
INTEL_MAC = "sys_platform == 'darwin' and platform_machine == 'x86_64'"


def with_wheels(platforms: set[str], is_free_threaded: bool) -> list[str]:
    """What to ask for, given the platform tags of the wheels that this Python accepts."""
    if sys.platform == "linux" and not any("manylinux_2_28" in tag for tag in platforms):
        has_older_wheel = "manylinux_2_17_x86_64" in platforms and sys.version_info < (3, 15)
        return ["llvmlite>=0.45,<0.50"] if has_older_wheel else []
    usual = f"({LINUX}) or ({WINDOWS}) or ({APPLE_SILICON})"
    llvmlite = [
        f"llvmlite>=0.45; {usual}",
        f"llvmlite==0.45.*; {INTEL_MAC} and python_version < '3.14'",
    ]
    others = [f"{name}; {usual} or ({INTEL_MAC})" for name in WHERE_USUAL]
    return llvmlite if is_free_threaded else llvmlite + others


if __name__ == "__main__":
    is_free_threaded = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
    setup(install_requires=ALWAYS + with_wheels(set(platform_tags()), is_free_threaded))
