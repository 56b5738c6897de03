"""What must work on every system, and on one where llvmlite or Graphviz cannot be had."""

import os
import platform
import re
import runpy
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]

MAIN_JOB = """
import runpy, sys, numpy as np, autograd_core as ag, mlp

rng = np.random.default_rng(0)
X, w = rng.uniform(-3, 3, (20_000, 2)), np.array([0.3, -0.2])
slope = ag.jit(ag.grad(lambda w, X: np.sum(np.sin(X @ w))))
np.testing.assert_allclose(slope(w, X), np.cos(X @ w) @ X, rtol=1e-10)
print("slope:", slope.report(w, X))

found = mlp.minimize(lambda x: 100 * (x[1] - x[0] ** 2) ** 2 + (1 - x[0]) ** 2, [-1.2, 1.0])
assert found.success and np.allclose(found.x, 1, atol=1e-5)

y = np.sin(X[:, 0]) + 0.1 * rng.normal(size=len(X))
model = mlp.MLPRegressor(random_state=0).fit(X[:100], y[:100])
assert model.score(X, y) > 0.95
for _ in range(2):  # the second time replaces a file
    mlp.save(model, "modèle.npz")
np.testing.assert_array_equal(mlp.load("modèle.npz").predict(X), model.predict(X))

sys.argv[1:] = ["-o", "report ∂.html"]
runpy.run_module("mlp", run_name="__main__")
"""


def run(script, folder, **variables):
    """The output of a new Python, whose terminal knows only ASCII."""
    (folder / "script.py").write_text(script, encoding="utf-8")
    variables |= {"PYTHONPATH": str(ROOT), "PYTHONIOENCODING": "ascii"}
    # Not a pipe, which Wine's desktop process would inherit and keep open.
    with open(folder / "output.txt", "wb") as file:
        code = subprocess.call(
            [sys.executable, "-W", "always::UserWarning", "script.py"],
            cwd=folder,
            env=os.environ | variables,
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=file,
        )
    output = (folder / "output.txt").read_text(encoding="ascii")
    assert code == 0, output
    return output


@pytest.mark.skipif(
    (sys.platform, platform.machine()) == ("linux", "x86_64"), reason="the whole suite runs here"
)
def test_the_main_job_natively(tmp_path):
    output = run(MAIN_JOB, tmp_path)
    assert "slope: native" in output
    assert "Warning" not in output
    assert "install graphviz" not in (tmp_path / "report ∂.html").read_text(encoding="utf-8")


def test_the_main_job_without_llvmlite_or_graphviz(tmp_path):
    for package in ("llvmlite", "pygraphviz"):  # as where a shared library is missing
        (tmp_path / f"{package}.py").write_text("raise OSError('cannot load')")
    folders = os.environ["PATH"].split(os.pathsep)
    path = os.pathsep.join(each for each in folders if not shutil.which("dot", path=each))
    output = run(MAIN_JOB, tmp_path, PATH=path)
    assert "slope: NumPy" in output
    assert output.count("Warning: ") == output.count("needs llvmlite") == 1
    assert "install graphviz" in (tmp_path / "report ∂.html").read_text(encoding="utf-8")


GLIBC_2_17 = "linux_x86_64 manylinux_2_17_x86_64"
GLIBC_2_28 = f"{GLIBC_2_17} manylinux_2_28_x86_64"
OTHERS = "pygraphviz>=2 pyarrow>=16 python-calamine>=0.12"


@pytest.mark.parametrize(
    "system, machine, tags, python, wanted",
    [
        ("linux", "x86_64", GLIBC_2_28, "3.11", f"llvmlite>=0.45 {OTHERS}"),
        ("linux", "x86_64", GLIBC_2_28, "3.14t", "llvmlite>=0.45"),
        ("linux", "x86_64", GLIBC_2_17, "3.11", "llvmlite<0.50,>=0.45"),
        ("linux", "x86_64", "musllinux_1_2_x86_64", "3.11", ""),
        ("linux", "aarch64", "manylinux_2_28_aarch64", "3.11", f"llvmlite>=0.45 {OTHERS}"),
        ("linux", "ppc64le", "manylinux_2_28_ppc64le", "3.11", ""),
        ("win32", "AMD64", "win_amd64", "3.11", f"llvmlite>=0.45 {OTHERS}"),
        ("win32", "ARM64", "win_arm64", "3.13", ""),
        ("darwin", "arm64", "macosx_14_0_arm64", "3.14", f"llvmlite>=0.45 {OTHERS}"),
        ("darwin", "x86_64", "macosx_14_0_x86_64", "3.13", f"llvmlite==0.45.* {OTHERS}"),
        ("darwin", "x86_64", "macosx_14_0_x86_64", "3.14", OTHERS),
    ],
)
def test_only_what_has_a_wheel_is_asked_for(system, machine, tags, python, wanted, monkeypatch):
    pytest.importorskip("setuptools")
    with_wheels = runpy.run_path(str(ROOT / "setup.py"))["with_wheels"]
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", system)
        asked = map(Requirement, with_wheels(set(tags.split()), python.endswith("t")))
    where = {"sys_platform": system, "platform_machine": machine, "python_version": python[:4]}
    found = [f"{x.name}{x.specifier}" for x in asked if not x.marker or x.marker.evaluate(where)]
    assert found == wanted.split()


def test_every_package_that_the_source_imports_is_asked_for():
    pytest.importorskip("setuptools")
    setup = runpy.run_path(str(ROOT / "setup.py"))
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    listed = [*setup["ALWAYS"], *setup["WHERE_USUAL"], "llvmlite", *extras["dask"], "hypothesis"]
    asked = {Requirement(each).name.replace("-", "_") for each in listed}
    sources = (path for name in ("autograd_core", "mlp") for path in (ROOT / name).rglob("*.py"))
    pattern = re.compile(r"(?m)^ *(?:import (\w+)[\w.]*(?: as \w+)?$|from (\w+)[\w.]* import )")
    imported = {a or b for path in sources for a, b in pattern.findall(path.read_text("utf-8"))}
    named_otherwise = {"sklearn", "PIL", "distributed", "autograd_core", "mlp"}
    assert imported - asked - named_otherwise - sys.stdlib_module_names == set()
