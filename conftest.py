import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import autograd_core as ag

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=20,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile(
    "thorough", settings.get_profile("quick"), derandomize=False, max_examples=1000
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def reference_data():
    """The folder that holds the NIST (nist/) and UCI (uci/) data sets."""
    folder = os.environ.get("REFERENCE_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set REFERENCE_DATA to the folder that holds nist/ and uci/")
    return Path(folder)


@pytest.fixture(autouse=True)
def _names_for_docstring_examples(doctest_namespace):
    doctest_namespace.update(np=np, ag=ag)
