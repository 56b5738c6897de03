"""The operation that CONTRIBUTING.md adds works, in both of its forms."""

import re
from pathlib import Path

import pytest
import scipy.special

from autograd_core.graph.dispatch import REGISTRY

PAGE = Path(__file__).parents[1] / "CONTRIBUTING.md"


@pytest.mark.parametrize("is_primitive", [False, True])
def test_the_added_operation_passes_its_checks(is_primitive, monkeypatch):
    assert scipy.special.cosm1 not in REGISTRY, "choose another example for the page"
    monkeypatch.setitem(REGISTRY, scipy.special.cosm1, None)  # so that it is removed afterwards
    composed, primitive, checks = re.findall(r"```py\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)
    exec(composed + primitive * is_primitive + checks, {})
