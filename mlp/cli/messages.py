"""What the commands say, and the check that keeps them from writing over what they read."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path

from tqdm import tqdm


def printable(text: str) -> str:
    """The text on one line, without control characters that a terminal would obey."""
    return "".join(each if each.isprintable() else " " for each in text)


def tell(message: str) -> None:
    """One line on standard error, above any progress bar."""
    tqdm.write(printable(message), file=sys.stderr)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def require_writable(outputs: Mapping[str, Path], inputs: Mapping[str, Path]) -> None:
    """Raise, before any work, unless each output is a file of its own that can be written."""
    others = dict(inputs)
    for option, path in outputs.items():
        folder = path.resolve().parent
        if path.is_dir() or not folder.is_dir():
            raise ValueError(f"{option} must name a file in a folder that exists; got {path}")
        if not os.access(path if path.exists() else folder, os.W_OK):
            raise ValueError(f"{option} {path} cannot be written: permission denied")
        for name, other in others.items():
            is_linked = path.exists() and other.exists() and path.samefile(other)
            if is_linked or path.resolve() == other.resolve():
                raise ValueError(f"{option} {path} would overwrite {name}; choose another path")
        others[f"the file given as {option}"] = path
