"""Lines of which only a part runs, or whose calls are hard to judge before they run."""

import dataclasses
import functools
import sys
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_core as ag
from tests.compiler.calls import runs_natively

X = np.array([0.5, -1.0, 2.0])
CELL = """
import dataclasses, datetime, functools, heapq, operator, sys, types, warnings, weakref
import numpy as np, scipy.linalg
a, A, box = np.arange(1.0, 4), np.eye(3) + 1, types.SimpleNamespace(k=2, last=0)
log, cache, verbose = [], {}, False
@dataclasses.dataclass(frozen=True)
class Pair:
    u: object
    def __add__(self, other): return type(self)(self.u + other.u)
    def times(self, x): return self.u * x
    @classmethod
    def product(cls, u, x): return cls(u).times(x)
def change(): box.k = 30
"""


def cell(source):
    names = {"__name__": "__main__"}
    exec(CELL + source, names)
    return names


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("plain_calls", "body"),
    [
        (0, "assert x.ndim == 1, f'not {type(x)}'"),
        (0, "if x.ndim != 1: raise TypeError(type(x))"),
        (0, "x = (Pair(x) + Pair(a)).u"),
        (0, "x = Pair.product(a, x)"),
        (0, "x = x * hasattr(x, 'shape')"),
        (0, "for v in [1]: x = x * (getattr(v, 'real', 0) > 0)"),
        (0, "x = dataclasses.replace(Pair(a), u=x).u"),
        (0, "x = getattr(Pair(x), 'u') + getattr(box, 'absent', x)"),
        (0, "x = functools.reduce(lambda h, W: W @ h, [A, A], x)"),
        (0, "x = sum(map(operator.mul, a, x)) + functools.partial(np.dot, A)(x)"),
        (0, "x = A.reshape(*A.shape) @ x"),
        (0, "x = x * scipy.linalg.eigh(A)[0] + sys.float_info.epsilon"),
        (0, "x = x * types.SimpleNamespace(input=a).input"),
        (0, "for row in A: x += row"),
        (1, "if verbose: print(x)"),
        (1, "if len(x) > 5: warnings.warn('long')"),
        (1, "x = getattr(np, 'tan' + 'h' * (box.k > 0))(x)"),
        (1, "p = Pair(x); x = sum(getattr(p, q.name) for q in dataclasses.fields(p))"),
        (2, "if 3 not in cache: cache[3] = np.arange(3)"),
    ],
)
def test_pure_code_compiles(plain_calls, body):
    function = cell(f"def f(x):\n x = 2 * x\n {body}\n return x")["f"]
    compiled = ag.jit(function)
    results = [compiled(X) for _ in range(plain_calls + 1)]
    assert_allclose([*results, compiled.if_compiled(X)], [function(X)] * (plain_calls + 2))


def history(source, transform, capsys):
    names, found = cell(source), []
    function = transform(names["f"])
    for call in range(6):
        if call == 4:
            names["change"]()
        found.append((function(X).tolist(), len(names["log"]), capsys.readouterr().out))
    return found


# float(x) ends a capture, so an effect that it had by then would happen twice.
@pytest.mark.filterwarnings("ignore::autograd_core.CompileWarning")
@pytest.mark.parametrize(
    "source",
    [
        "def f(x):\n if box.k > 2: print('large')\n return x",
        "def f(x):\n if verbose: print(x)\n list(map(print, 'a'))\n return x",
        "def f(x):\n y = x - box.last\n for each in [box]: each.last = x\n return y",
        "def f(x):\n y = x - cache.get('x', 0)\n cache.update(x=x)\n return y",
        "def f(x):\n y = x * box.last\n if box.k: box.last = x[0] > 0\n return y",
        "def f(x):\n try:\n  if verbose: box.last = x\n except: log.append(1)\n return x",
        "def f(x):\n try: raise TypeError(type(x))\n except TypeError as e: return x * len(str(e))",
        "def f(x): return x * (type(a if verbose else x) is np.ndarray)",
        "def get(owner, name): return getattr(owner, name, '')\ndef f(x): return x * get(box, 'k')",
        "def f(x): return x * len(str(box))",
        "def f(x): return x * len(f'{box}')",
        "default = types.SimpleNamespace(**vars(box))\ndef f(x): return x * (box == default)",
        "class Lazy:\n def __getattr__(self, name): return 2\nbox = Lazy()\n"
        "def f(x): return x * box.k",
        "def make(box): return lambda x: x * box.k\nfirst, second = make(Pair), make(box)\n"
        "Pair.k = 1\ndef f(x):\n x = first(x)\n return second(x)",
        "kept = Pair(2)\nref = weakref.ref(kept)\ndef change(): vars(kept)['u'] = 3\n"
        "def f(x): return x * ref().u",
        "def make(k): return np.frompyfunc(lambda v: k[0], 1, 1)\nk = [2]\ng = make(k)\n"
        "def change(): k[0] = 3\ndef f(x): return x * g(1)",
        "import autograd_core as ag\nw = ag.Tensor(1.0)\nw.grad = 2.0\n"
        "def change(): w.grad = 3.0\ndef f(x): return x * w.grad",
        "def f(x):\n y = x * cache.get('up', 0)\n cache.update(up=x[0] > 0)\n return y",
        "def f(x):\n if box.k: cache.update(up=x[0] > 0)\n return x\n"
        "def change(): assert cache['up'] is np.True_",
        "def f(x):\n log.append(1)\n x = x * float(x[0])\n log.pop()\n return x",
        "def f(x):\n try: return x * len(x.tobytes())\n except AttributeError: return x",
        "def f(x):\n items = x.tolist()\n return x * (type(items) is list)",
        "def f(x): return x * hasattr(x, 'node')",
        "def f(x):\n for v in [x]: return x * (type(v) is np.ndarray)",
        "data = bytearray(b'a')\ndef change(): data[0] = 1\ndef f(x): return x * data[0]",
        "class Noisy:\n def __del__(self): log.append(1)\ndef f(x):\n Noisy()\n print()\n return x",
        "log += range(9)\ndef f(x): return x * heapq.heappop(log) * float(x[0])",
        "step = functools.partial(np.add, a, 1, a)\ndef f(x): return x * step() * float(x[0])",
        "def f(x): return x * functools.partial(np.add, a, 1)(a) * float(x[0])",
        "def f(x): return x * [*map(np.sqrt, [a], [a])][0] * float(x[0])",
        "def f(x): return x * functools.reduce(np.sqrt, [a, a]) * float(x[0])",
        "def f(x): return x * np.add(*(a, 1, a)) * float(x[0])",
        "p = Pair(1)\ndef f(x):\n object.__setattr__(p, 'u', p.u + 1)\n"
        " return p.u * float(x[0]) * x",
        "def g(p, q, r): return p, q, r.append(1)\ndef f(x): return g(x, x, log)[0] * float(x[0])",
        "def g(p, q, r): return p, (r if q else []).append(1)\n"
        "def f(x): return g(x, 1, log)[0] * float(x[0])",
    ],
)
def test_results_and_effects_are_those_of_the_plain_function(source, capsys):
    assert history(source, ag.jit, capsys) == history(source, lambda f: f, capsys)


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("if verbose: box.last = x", "outlasts"),
        ("x = x * start.now().year", "now"),
        ("x = x * scipy.linalg.clarkson_woodruff_transform(A, 1)[0]", "random"),
    ],
)
def test_what_cannot_be_vouched_for_warns(line, reason):
    source = f"start = datetime.datetime(2000, 1, 1)\ndef f(x):\n {line}\n return x"
    compiled = ag.jit(cell(source)["f"])
    with pytest.warns(ag.CompileWarning, match=reason):
        for _ in range(2):
            compiled(X)


def test_an_array_is_saved_by_every_call(tmp_path):
    path, data = tmp_path / "data", np.ones(2)
    name = str(path)
    compiled = ag.jit(lambda x: data.tofile(name) or x)
    for _ in range(3):
        with warnings.catch_warnings(action="ignore", category=ag.CompileWarning):
            compiled(X)
        assert_allclose(np.fromfile(path), data)
        path.unlink()


def test_a_module_that_the_function_imports_runs_once(tmp_path, monkeypatch, capsys):
    (tmp_path / "loud_settings.py").write_text("print('loaded')\nk = 2")
    monkeypatch.syspath_prepend(tmp_path)
    compiled = ag.jit(cell("def f(x):\n import loud_settings as s\n return s.k * x")["f"])
    assert [compiled(1.0), compiled(1.0)] == [2, 2]
    sys.modules["loud_settings"].k = 3
    assert (compiled(1.0), capsys.readouterr().out) == (3, "loaded\n")
    del sys.modules["loud_settings"]


def test_the_first_call_keeps_the_identity_of_containers():
    settings = {"w": X}
    assert ag.jit(lambda p, q: p is q)(settings, settings)
    assert ag.jit(lambda p: p is settings)(settings)


@pytest.mark.filterwarnings("error")
def test_methods_compile_whether_bound_first_or_last():
    class Model:
        @ag.jit
        def double(self, x):
            return 2 * x

    model, bound = Model(), ag.jit(cell("")["Pair"](3.0).times)
    assert model.double.if_compiled(X) is None
    assert_allclose([model.double.quietly(X), model.double.if_compiled(X)], [2 * X] * 2)
    assert_allclose(bound(X), 3 * X)
    assert runs_natively(bound, X)


def test_what_an_argument_has_cached_is_an_input():
    @dataclasses.dataclass
    class Model:
        w: np.ndarray

        @functools.cached_property
        def noise(self):
            return np.random.default_rng().normal(size=3) * self.w

    def f(model):
        return 2 * model.noise

    compiled, model = ag.jit(f), Model(np.ones(3))
    with pytest.warns(ag.CompileWarning):
        compiled(model)
    for noise in (model.noise, X):
        model.noise = noise
        assert_allclose(compiled(model), f(model))
        assert runs_natively(compiled, model)
