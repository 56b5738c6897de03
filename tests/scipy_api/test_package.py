"""Each submodule has all of SciPy's names, and is SciPy on plain data."""

import importlib
import subprocess
import sys
import warnings

import numpy as np
import pytest
import scipy.constants
import scipy.special

import autograd_core as ag
import autograd_core.scipy as ours
from autograd_core.scipy import special


@pytest.mark.parametrize("name", ours.__all__)
def test_a_submodule_has_all_of_scipys_names(name):
    theirs = importlib.import_module(f"scipy.{name}")
    assert set(theirs.__all__) <= set(dir(getattr(ours, name)))


def test_other_names_are_scipys_own():
    assert special.ellipk is scipy.special.ellipk and ours.constants is scipy.constants


def test_plain_data_gets_scipys_result():
    assert special.logsumexp([1j, 2], b=[1, -1]) == scipy.special.logsumexp([1j, 2], b=[1, -1])


def test_submodules_load_on_first_use():
    program = "import sys, autograd_core.scipy as s; s.special; print('scipy.stats' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "False"


def test_the_first_call_is_compiled():
    def f(x):
        return ours.special.logsumexp([x[0], 2 * x[1]]) * special.softmax([0.0, 0.0])[0]

    slope, x = ag.jit(ag.grad(f)), np.zeros(2)
    with warnings.catch_warnings(action="error"):
        slope(x)
    np.testing.assert_allclose(slope.if_compiled(x), [0.25, 0.5])
