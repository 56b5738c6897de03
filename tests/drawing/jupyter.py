"""A real JupyterLab on this machine, which serves one folder."""

import contextlib
import json
import os
import secrets
import subprocess
import sys
import time

import nbformat
from IPython.core.formatters import DisplayFormatter
from nbformat.sign import NotebookNotary

_PRIVATE = ".jupyter"


def write_notebook(path, results, is_trusted):
    """A notebook with a cell that has shown each of `results`."""
    bundles = [DisplayFormatter().format(result)[0] for result in results]
    outputs = [nbformat.v4.new_output("display_data", bundle) for bundle in bundles]
    notebook = nbformat.v4.new_notebook(
        cells=[nbformat.v4.new_code_cell("result", outputs=[output]) for output in outputs],
        metadata={"kernelspec": {"name": "python3", "display_name": "Python 3"}},
    )
    nbformat.write(notebook, path)
    if is_trusted:
        NotebookNotary(data_dir=str(path.parent / _PRIVATE)).sign(notebook)


@contextlib.contextmanager
def jupyterlab(folder):
    """Yields a function from a notebook's name to its address. No setting is read or kept."""
    private = folder / _PRIVATE
    places = "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"
    token = secrets.token_hex()
    environment = {**os.environ, **dict.fromkeys(places, str(private)), "JUPYTER_TOKEN": token}
    options = [
        *["--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0"],
        "--LabApp.news_url=None",
        "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--ServerApp.jpserver_extensions=jupyter_lsp=False",
    ]
    command = [sys.executable, "-m", "jupyterlab", *options]
    server = subprocess.Popen(command, cwd=folder, env=environment, stderr=subprocess.DEVNULL)
    try:
        url = _address(server, private)
        yield lambda name: f"{url}lab/tree/{name}?reset&token={token}"
    finally:
        server.terminate()
        server.wait()


def _address(server, folder, seconds=120):
    deadline = time.monotonic() + seconds
    while server.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(StopIteration, json.JSONDecodeError):
            return json.loads(next(folder.glob("jpserver-*.json")).read_text())["url"]
        time.sleep(0.1)
    raise RuntimeError("JupyterLab did not start.")
