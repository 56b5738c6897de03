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
from typing import assert_type

import numpy as np

import autograd_core as ag
import autograd_core.numpy as anp
import mlp
from autograd_core.numpy.linalg import norm
from autograd_core.typing import Array

t = ag.Tensor([1.0, 2.0])
total: ag.Tensor = (2 * t * t - np.ones(2) @ t.T / 3)[0].reshape(1).sum(axis=0) ** 2
signs: Array = t > 0
vector, unravel = ag.tree.ravel({"w": np.ones(2), "b": 0.0})


def loss(w: Array, X: Array, *, decay: float = 0.0) -> Array:
    return ((X @ w) ** 2).sum() + decay * (w @ w)


w, X, y = np.ones(2), np.ones((5, 2)), np.ones(5)
value, gradient = ag.jit(ag.value_and_grad(loss))(w, X, decay=0.1)
assert_type(ag.jit(loss)(w, X), Array)
assert_type(ag.jit(loss).report(w, X), str)
assert_type(ag.hvp(loss)(w, w, X), Array)
assert_type(mlp.minimize(loss, w, args=(X,)).success, bool)

model = mlp.MLPRegressor(random_state=0).fit(X, y)
mean, std = model.predict(X, return_std=True)
model.predict(X).mean()

ag.grad(loss)(w, X, decy=0.1)  # type: ignore[call-arg]
ag.jit(ag.hessian(loss))(w)  # type: ignore[call-arg]
ag.vmap(loss)(w, X, decay="none")  # type: ignore[arg-type]
model.predict(X, return_std=True).mean()  # type: ignore[attr-defined]
mlp.MLPRegressor(hiden=3)  # type: ignore[call-arg]
t.summ()  # type: ignore[attr-defined]
t * print  # type: ignore[arg-type]
norm(anp.fft.rfft(anp.array([t[0], t[1]])) + anp.random.rand())
anp.zeroes  # type: ignore[attr-defined]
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
