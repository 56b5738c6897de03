"""The list that ends docs/numpy.md. `python -m tests.core.supported` rewrites it."""

import textwrap
from pathlib import Path

import numpy as np
import scipy.special

from autograd_core import Tensor
from autograd_core.graph.dispatch import REGISTRY, load_all

PAGE = Path(__file__).parents[2] / "docs" / "numpy.md"
HEADING = "## Supported functions\n"


def names_in(module):
    functions = [key for key in REGISTRY if callable(key)]
    public = {name: value for name, value in vars(module).items() if not name.startswith("_")}
    return [name for name, value in public.items() if any(value is key for key in functions)]


def array_attributes():
    shared = {name for name in dir(np.ndarray) if not name.startswith("_")}
    present = {name for name in shared if hasattr(Tensor(np.eye(2)), name)}
    return present - {"item", "tolist", "shape", "dtype", "ndim", "size", "device"}


def supported_section():
    load_all()
    groups = {
        "`numpy`": names_in(np),
        "`numpy.linalg`": names_in(np.linalg),
        "`numpy.fft`": names_in(np.fft),
        "`numpy.lib.stride_tricks`": names_in(np.lib.stride_tricks),
        "`scipy.special`": names_in(scipy.special),
        "Methods of ufuncs": [f"{k[0].__name__}.{k[1]}" for k in REGISTRY if isinstance(k, tuple)],
        "Methods and attributes of arrays": array_attributes(),
    }
    parts = [
        HEADING,
        "This list is generated from the registry by `python -m tests.core.supported`.\n",
    ]
    for title, names in groups.items():
        listed = textwrap.fill(", ".join(f"`{name}`" for name in sorted(names)), 100)
        parts.append(f"### {title} ({len(names)})\n\n{listed}\n")
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(PAGE.read_text("utf-8").partition(HEADING)[0] + supported_section(), "utf-8")
