"""The command line: `mlp fit`, `mlp predict`, and with neither a demonstration."""

import importlib
import io
import os
import sys
import warnings
from collections.abc import Sequence

from mlp.cli.arguments import parse
from mlp.cli.messages import tell


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. An error is one line on standard error, and the exit status 1."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # On Windows, a pipe lacks most characters.
        sys.stdout.reconfigure(errors="backslashreplace")
    options = parse(arguments)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: tell(f"warning: {message}")
            # Imported only now, so that --help answers at once.
            importlib.import_module(f"mlp.cli.{options.command or 'demonstration'}").run(options)
    except BrokenPipeError:  # The reader has seen enough, as `head` does.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except (OSError, ValueError, MemoryError, ImportError) as error:
        cause = str(error) or "out of memory"
        if isinstance(error, OSError) and error.filename:
            cause = f"{error.filename}: {error.strerror}"
        tell(f"mlp: error: {cause}")
        sys.exit(1)
    except KeyboardInterrupt:
        tell("mlp: interrupted")
        sys.exit(130)
