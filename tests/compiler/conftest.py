import weakref

import pytest

from autograd_core.compiler import program


@pytest.fixture
def programs(monkeypatch):
    """Weak references to the programs that are compiled during a test."""
    made = []

    class Counted(program.Program):
        def __init__(self, *args, **options):
            super().__init__(*args, **options)
            made.append(weakref.ref(self))

    monkeypatch.setattr(program, "Program", Counted)
    return made
