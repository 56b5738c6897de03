"""The public names load when asked for, and a type checker knows them."""

import pickle
import subprocess
import sys
from pathlib import Path

import pytest

import autograd_core as ag
import mlp

# mypy reports an ignore that is not needed, so each marked line must be an error.
SCRIPT = """
import numpy as np

import autograd_core as ag
import mlp
from autograd_core.typing import Array

t = ag.Tensor([1.0, 2.0])
total: ag.Tensor = (2 * t * t - np.ones(2) @ t.T / 3)[0].reshape(1).sum(axis=0) ** 2
signs: Array = t > 0
vector, unravel = ag.tree.ravel({"w": np.ones(2), "b": 0.0})
model = mlp.MLPRegressor()

t.summ()  # type: ignore[attr-defined]
t * print  # type: ignore[arg-type]
ag.gard  # type: ignore[attr-defined]
mlp.MLPRegresor  # type: ignore[attr-defined]
ag.grad(np.sum, argnum=0)  # type: ignore[call-arg]
"""


@pytest.mark.parametrize("package", [ag, mlp])
def test_every_name_loads(package):
    assert all(hasattr(package, name) for name in dir(package))
    assert not hasattr(package, "gard")


def test_a_type_checker_accepts_right_code_and_catches_misspellings(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", script]
    checked = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[1])
    assert checked.returncode == 0, checked.stdout + checked.stderr


@pytest.mark.parametrize(
    "making",
    ["ag.Tensor(3.0)", f"pickle.loads({pickle.dumps(ag.Tensor(3.0))!r})"],
    ids=["call", "pickle"],
)
def test_the_first_tensor_loads_what_it_needs_and_no_more(making):
    code = f"""
import pickle, sys, autograd_core as ag
x = {making}
(x * x).backward()
assert x.grad == 6 and not {{"scipy", "pandas", "llvmlite"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
