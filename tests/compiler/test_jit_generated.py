"""Programs made from (where state lives) × (how it is read) × (how it changes).

Each is run twice over, as it is and under a transform, and the two histories must agree.
"""

import itertools
import textwrap
import types
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_core as ag
from tests.compiler.calls import runs_natively

X = np.array([0.5, -1.0, 2.0])

PRELUDE = """
import collections, contextlib, copy, dataclasses, functools, operator, types, weakref
import numpy as np, pandas as pd, scipy.linalg, scipy.sparse
class Box: pass
"""

# What holds the number 2: how to make one, to read it as `{}`, and to change it.
HOLDERS = {
    "instance": (
        "state = Box(); state.k = 2.0",
        [
            "{}.k",
            "getattr({}, 'k', 9)",
            "getattr({}, 'kk'[:1])",
            "vars({})['k']",
            "{}.__dict__['k']",
            "operator.attrgetter('k')({})",
            "copy.copy({}).k",
            "float('{{0.k}}'.format({}))",
        ],
        ["{}.k += 1", "setattr({}, 'k', {}.k + 1)", "vars({}).update(k={}.k + 1)"],
    ),
    "absent attribute": (
        "state = Box()",
        ["getattr({}, 'k', 2.0)", "({0}.k if hasattr({0}, 'k') else 2.0)"],
        ["{}.k = getattr({}, 'k', 2.0) + 1", "Box.k = getattr(Box, 'k', 2.0) + 1"],
    ),
    "class": (
        "class Base: k = 2.0\nclass state(Base): pass",
        ["{}.k", "{}().k"],
        ["{}.k += 1", "Base.k += 1"],
    ),
    "slots": (
        "class Slots: __slots__ = 'k',\nstate = Slots(); state.k = 2.0",
        ["{}.k"],
        ["{}.k += 1"],
    ),
    "dataclass": (
        "Record = dataclasses.make_dataclass('Record', ['k'])\nstate = Record(2.0)",
        ["{}.k", "dataclasses.astuple({})[0]", "dataclasses.replace({}).k"],
        ["{}.k += 1"],
    ),
    "module": ("state = types.ModuleType('wave'); state.k = 2.0", ["{}.k"], ["{}.k += 1"]),
    "dict": (
        "state = {'k': 2.0}",
        ["{}['k']", "{}.get('k')", "sum({}.values())", "dict(**{})['k']"],
        ["{}['k'] += 1", "{}.update(k={}['k'] + 1)", "operator.setitem({}, 'k', {}['k'] + 1)"],
    ),
    "set": ("state = {2.0}", ["sum({})"], ["_ = {}.symmetric_difference_update([len({}) + 2])"]),
    "user dict": ("state = collections.UserDict(k=2.0)", ["{}['k']"], ["{}['k'] += 1"]),
    "list": (
        "state = [2.0]",
        ["{}[-1]", "sum({})", "np.array({}).sum()", "[k for k in {}][-1]"],
        [
            "{}.append({}[-1] + 1)",
            "alias = {}; alias += [alias[-1] + 1]",
            "_ = [{}.append({}[-1] + 1)]",
            "list.append({}, {}[-1] + 1)",
            "add = {}.append\nadd({}[-1] + 1)",
            "local = {{'a': {}}}\nlocal['a'][0] += 1",
        ],
    ),
    "array": (
        "state = np.full(2, 2.0)",
        ["{}[0]", "np.mean({})"],
        [
            "{}[0] += 1",
            "view = {}[:1]\nview += 1",
            "np.add({}, 1, out={})",
            "_ = np.add({}, 1, out={})",
            "_ = np.add({}, 1, {})",
            "_ = np.add(*[{}, 1], **dict.fromkeys(['out'], {}))",
            "_ = ({} + 1).clip(0, 99, {})",
            "_ = [np.add][0]({}, 1, {})",
            "_ = list(map(np.add, [{}], [1], [{}]))",
            "_ = functools.partial(np.add, {}, 1, {})()",
            "_ = np.add.at({}, 0, 1)",
            "_ = np.copyto({}, {} + 1)",
            "_ = operator.ipow({}, 1.1)",
            "_ = {}.__isub__(-1)",
            "_ = scipy.linalg.blas.dscal(2.0, {})",
            "np.copyto({}, {} + 1)",
            "{}.fill({}[0] + 1)",
            "for row in {}[None]: row += 1",
        ],
    ),
    "frame": (
        "state = pd.DataFrame({'k': [2.0]})",
        ["{}.k.sum()", "{}['k'].to_numpy()[0]"],
        ["{}.loc[0, 'k'] += 1", "_ = {}.clip(lower={}.k.max() + 1, inplace=True)"],
    ),
    "sparse": ("state = scipy.sparse.csr_array([[2.0]])", ["{}.sum()"], ["{}.data += 1"]),
    "generator": (
        "state = np.random.default_rng(0)",
        ["({}.bit_generator.state['state']['state'] % 1009)"],
        ["_ = {}.random()"],
    ),
}

# Where the holder lives: the code that puts `state` there, and the expression that finds it.
HOMES = {
    "global": ("held = state", "held"),
    "closure": ("find = (lambda held: lambda: held)(state)", "find()"),
    "default": ("def find(held=state): return held", "find()"),
    "partial": ("find = functools.partial(lambda held: held, state)", "find()"),
    "cache": ("find = functools.cache([state].pop); find()", "find()"),
    "bounded cache": ("find = functools.lru_cache(4)([state].pop); find()", "find()"),
    "nested": ("nest = Box(); nest.items = [{'a': (state,)}]", "nest.items[0]['a'][0]"),
    "property": (
        "class Has:\n @property\n def held(self, held=state): return held\nhas = Has()",
        "has.held",
    ),
    "special method": (
        "Has = type('Has', (), {'__neg__': (lambda held: lambda _: held)(state)}); has = Has()",
        "(-has)",
    ),
    "module's __getattr__": (
        "lazy = types.ModuleType('lazy'); lazy.__getattr__ = lambda _, held=state: held",
        "lazy.held",
    ),
    "object array": ("objects = np.empty(1, object); objects[0] = state", "objects[0]"),
    "cell of a frame": (
        "objects = np.empty(1, object); objects[0] = state; cells = pd.Series(objects)",
        "cells.iloc[0]",
    ),
}


def combinations():
    """Every way to read and to change each holder, in homes that take turns; and every home."""
    homes = itertools.cycle(HOMES)
    for name, (_, reads, changes) in HOLDERS.items():
        for read, change in itertools.product(reads, changes):
            yield pytest.param(name, next(homes), read, change, id=f"{name}: {read}: {change}")
        for home in HOMES:
            yield pytest.param(name, home, reads[0], changes[0], id=f"{name} in {home}")


def program(holder, home, read, change):
    setup, place = HOMES[home]
    read, change = read.format(place), change.format(*[place] * change.count("{}"))
    source = f"""{PRELUDE}
{HOLDERS[holder][0]}
{setup}
del state
def change():
{textwrap.indent(change, " ")}
def reads(x):
 return {read} * x
def changes(x):
{textwrap.indent(change, " ")}
 return {read} * x
def changes_and_branches(x):
 y = changes(x)
 return y if np.sum(x) > 0 else -y
def changes_and_converts(x):
 return changes(x) * float(np.sum(x))
"""
    module = types.ModuleType("notebook")
    exec(compile(source, "<program>", "exec"), vars(module))
    return module


generated = pytest.mark.parametrize(("holder", "home", "read", "change"), list(combinations()))


@generated
def test_a_change_between_calls_is_seen(holder, home, read, change):
    module = program(holder, home, read, change)
    compiled, seen = ag.jit(module.reads), []
    for _ in range(2):
        for _ in range(3):
            assert_allclose(compiled(X), module.reads(X))
        assert runs_natively(compiled, X)
        seen.append(compiled(X)[0])
        module.change()
    assert seen[0] != seen[1]


@generated
@pytest.mark.filterwarnings("ignore::autograd_core.CompileWarning")
def test_an_effect_happens_once_a_call(holder, home, read, change):
    for name in ("changes", "changes_and_branches", "changes_and_converts"):
        plain, other = (getattr(program(holder, home, read, change), name) for _ in range(2))
        compiled = ag.jit(other)
        for _ in range(4):
            compiled.report(X)
            assert_allclose(compiled(X), plain(X))


@generated
def test_an_effect_happens_once_a_slice_or_a_step(holder, home, read, change):
    plain, mapped, looped = (program(holder, home, read, change).changes for _ in range(3))
    expected = [plain(x) for x in X]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert_allclose(ag.vmap(mapped)(X), expected)
        scan = ag.jit(lambda xs: ag.scan(lambda carry, x: (carry, looped(x)), None, xs)[1])
        assert_allclose(scan(X), expected)
    assert "for each slice" in str(caught[0].message)
