"""Checks of derivatives against differences, for users' test suites and ours.

`check_grad` needs only NumPy. `arrays` and `grad_test` load Hypothesis when they are called.
"""

from autograd_core.testing.check import Checked, check_grad
from autograd_core.testing.properties import arrays, grad_test

__all__ = ["Checked", "arrays", "check_grad", "grad_test"]
