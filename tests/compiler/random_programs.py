"""Composes random NumPy programs as source text, so that a failure can be read and rerun.

An exact program computes with small whole numbers, so that ties and comparisons do not depend on
rounding. The others use smooth functions, and compare only values that no rounding has touched.
"""

import math

import numpy as np
import scipy.special

import autograd_core as ag

MOST_ELEMENTS = 150_000
WIDTHS = [1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 33]
ROWS = [0, 1, 2, 5, 8, 31, 41, 64, 130, 1003, 4099, 20_011]

EXACT_UNARY = [
    "-{0}",
    "(1 * {0}) ** 2",
    "2 * {0} + 1",
    "{0} * 0",
    "1 - {0}",
    "{0} * 0.5",
    "{0}.copy()",
]
KINKED_UNARY = [
    *("np.abs({0})", "np.sign({0})", "np.floor({0} / 2)", "np.maximum({0}, 0)", "{0} % 3"),
    *(
        "np.clip({0}, -1, 2)",
        "({0} > 0)",
        "np.isnan({0})",
        "np.nan_to_num({0}, posinf=1, neginf=2)",
    ),
    *("np.where({0} > 0, {0}, 0)", "{0} // 2", "ag.stop_gradient({0})"),
]
SMOOTH_UNARY = [
    *("np.tanh({0})", "np.sin({0})", "np.cos({0})", "np.exp(-{0} ** 2)", "np.log1p({0} ** 2)"),
    *("np.sqrt(1 + {0} ** 2)", "1 / (2 + {0} ** 2)", "np.arctan({0})", "np.logaddexp({0}, 0.0)"),
    *(
        "special.expit({0})",
        "special.erf({0})",
        "(1 + {0} ** 2) ** -0.3",
        "np.expm1(np.tanh({0}))",
        "{0} / 3",
    ),
    *("special.gammaln(1.0 + {0} ** 2)", "special.log_ndtr(1.0 * {0})", "special.i0(np.sin({0}))"),
    *("ag.checkpoint(lambda y: y * np.sin(y))({0})", "np.cbrt(2 + np.cos({0}))", "{0} ** 3"),
]
EXACT_BINARY = ["{0} + {1}", "{0} - {1}", "{0} * {1}"]
KINKED_BINARY = [
    *("np.maximum({0}, {1})", "np.minimum({0}, {1})", "({0} < {1})", "({0} == {1})"),
    *("np.where({0} >= {1}, {0}, 2 * {1})", "(({0} > 0) & ({1} != 1))"),
]
SMOOTH_BINARY = [
    "{0} / (1 + {1} ** 2)",
    "np.logaddexp({0}, {1})",
    "(2 + np.tanh({0})) ** np.sin({1})",
]


class Composer:
    """Draws a program one line at a time, running each to learn its shape and dtype."""

    def __init__(self, random, asks=False):
        self.random, self.asks = random, asks  # whether Python may ask for values
        self.exact = random.random() < 0.5
        self.special = random.random() < 0.25  # whether inputs hold NaN and infinity
        self.dtypes = random.choice([["f8"], ["f4"], ["f8", "f8", "f4", "i8", "i4", "?"]])
        self.lengths = [random.choice(ROWS), random.choice(WIDTHS), random.choice(WIDTHS)]
        self.numbers = np.random.default_rng(0)
        self.namespace = {"np": np, "ag": ag, "special": scipy.special}
        self.namespace |= {
            helper.__name__: helper for helper in (assigned, added_at, repeated, filled)
        }
        self.inputs, self.constants, self.lines = [], [], {}
        self.values = {}
        self.leaf(self.lengths[: random.randint(0, 3)])
        for _ in range(random.randint(1, 14)):
            self.grow()

    def source(self, outputs):
        body = [f"{name} = {expression}" for name, expression in self.lines.items()]
        header = f"def program({', '.join(self.inputs)}):"
        return "\n    ".join([header, *body, f"return [{', '.join(outputs)}]"])

    def function(self, outputs):
        namespace = self.namespace | {name: self.values[name] for name in self.constants}
        exec(self.source(outputs), namespace)
        return namespace["program"]

    def describe(self, outputs):
        arrays = {name: np.asarray(self.values[name]) for name in self.inputs + self.constants}
        notes = [f"# {k}: {a.dtype}{list(a.shape)}, strides {a.strides}" for k, a in arrays.items()]
        return "\n".join([*notes, self.source(outputs)])

    # Operands

    def named(self, array, may_be_constant=True):
        is_constant = may_be_constant and self.inputs and self.random.random() < 0.15
        name = f"{'c' if is_constant else 'x'}{len(self.values)}"
        (self.constants if is_constant else self.inputs).append(name)
        self.values[name] = array
        return name

    def leaf(self, shape):
        dtype, size = np.dtype(self.random.choice(self.dtypes)), math.prod(shape)
        if size > MOST_ELEMENTS:
            return self.leaf(shape[:-1])
        whole = self.exact or dtype.kind != "f"
        drawn = self.numbers.integers(-2, 4, size) if whole else self.numbers.normal(size=size)
        array = drawn.astype(dtype)
        if self.special and dtype.kind == "f" and size and self.random.random() < 0.5:
            array[self.numbers.integers(size)] = self.random.choice([np.nan, np.inf, -np.inf])
        return self.named(self.laid_out(array.reshape(shape)))

    def laid_out(self, array):
        layout = self.random.choice(["C", "C", "C", "F", "reversed", "spaced", "repeated"])
        if not array.ndim:
            return array[()]
        if layout == "F":
            return np.asfortranarray(array)
        if layout == "reversed":
            return array[::-1].copy()[::-1]
        if layout == "spaced":
            return np.repeat(array, 2, axis=-1)[..., ::2]
        return np.broadcast_to(array[:1], array.shape) if layout == "repeated" else array

    def shaped(self, shape):
        """A value of this shape: one that exists, if possible."""
        fitting = [name for name in self.numeric() if self.values[name].shape == tuple(shape)]
        return self.recent(fitting) if fitting and self.random.random() < 0.7 else self.leaf(shape)

    def broadcasting_to(self, shape):
        kept = shape[self.random.choice([0, 0, self.random.randint(0, len(shape))]) :]
        return self.shaped([1 if self.random.random() < 0.2 else n for n in kept])

    def numeric(self):
        return [name for name in self.values if not name.startswith("i")]

    def recent(self, names):
        return names[-1] if self.random.random() < 0.6 else self.random.choice(names)

    def indices(self, length, shape):
        name = f"i{len(self.values)}"
        self.values[name] = self.numbers.integers(-length, length, shape)
        self.random.choice([self.inputs, self.constants]).append(name)
        return name

    def length(self):
        return self.random.choice(self.lengths)

    def axis(self, shape):
        return self.random.randrange(len(shape))

    def key(self, shape):
        choices = [":", ":", "1:", ":-1", "::2", "::-1", "1:-1", "2::3", "-1:", ":2", "0", "-1"]
        return ", ".join(self.random.choice(choices) for _ in shape)

    def grow(self):
        x = self.recent([name for name in self.numeric() if name not in self.constants])
        shape = self.values[x].shape
        steps = ANY_SHAPE + NEED_AN_AXIS * bool(shape)
        expression = self.random.choice(steps)(self, x, shape)
        try:
            with np.errstate(all="ignore"):
                value = np.asarray(eval(expression, self.namespace | self.values))[()]
        except (TypeError, ValueError, IndexError):
            return  # NumPy refuses it too, as for the maximum of nothing
        limit = 2**10 if self.exact else 1e3
        is_tame = not np.any(np.abs(1.0 * value[np.isfinite(value)]) > limit)
        if value.size <= MOST_ELEMENTS and is_tame and value.dtype not in ("f2", "i1"):
            name = f"v{len(self.values)}"
            self.lines[name], self.values[name] = expression, value

    # Steps: each gives an expression in `x`, which has this shape.

    def unary(self, x, shape):
        choices = EXACT_UNARY + (KINKED_UNARY if self.exact else SMOOTH_UNARY)
        return self.random.choice(choices).format(x)

    def binary(self, x, shape):
        choices = EXACT_BINARY * 2 + (KINKED_BINARY if self.exact else SMOOTH_BINARY)
        operands = self.random.sample([x, self.broadcasting_to(shape)], 2)
        return self.random.choice(choices).format(*operands)

    def where(self, x, shape):
        condition = self.broadcasting_to(shape) if self.exact else self.leaf(shape)
        return f"np.where({condition} > 0, {x}, {self.broadcasting_to(shape)})"

    def cast(self, x, shape):
        return f"{x}.astype({self.random.choice(self.dtypes if self.exact else ['f8'])!r})"

    def outer(self, x, shape):
        other = self.shaped([self.length()])
        if math.prod(shape) * self.values[other].size > MOST_ELEMENTS or len(shape) > 3:
            return x
        return self.random.choice(EXACT_BINARY).format(f"{x}[..., None]", other)

    def broadcast(self, x, shape):
        return f"np.broadcast_to({x}, {(self.random.choice(WIDTHS), *shape[:3])})"

    def reduce(self, x, shape):
        kinds = ["max", "min", "argmax", "any", "all"] if self.exact else ["mean"] * 3
        kind = self.random.choice(["sum"] * 5 + kinds)
        axis = self.random.choice([None, self.axis(shape), self.axis(shape), -1, (0, -1)])
        return f"np.{kind}({x}, axis={axis}, keepdims={self.random.random() < 0.4})"

    def along_an_axis(self, x, shape):
        calls = ["np.cumsum({}, axis={})", "np.roll({}, 2, axis={})", "np.diff({}, axis={})"]
        calls += ["np.repeat({}, 2, axis={})", "np.flip({}, axis={})"]
        smooth = ["ag.logsumexp({}, axis={})", "ag.softmax({}, axis={})", "np.var({}, axis={})"]
        ordering = ["np.sort({}, axis={})", "np.median({}, axis={})", "np.argmin({}, axis={})"]
        ordering += ["np.argsort({}, axis={}, stable=True)"]
        calls += ordering if self.exact else smooth
        return self.random.choice(calls).format(x, self.axis(shape))

    def product(self, x, shape):
        n, other = self.length(), self.shaped
        if n * math.prod(shape) > 40 * MOST_ELEMENTS:
            n = 3
        return self.random.choice(
            [
                lambda: f"{x} @ {other([shape[-1], n])}",
                lambda: f"{x} @ {other([shape[-1]])}",
                lambda: f"{other([n, shape[-2:][0]])} @ {x}",
                lambda: f"np.tensordot({x}, {other([shape[0], n])}, (0, 0))",
                lambda: f"np.einsum('...i,...i->...', {x}, {other(shape)})",
                lambda: f"{x} @ {other([*shape[:-2], shape[-1], min(n, 33)])}",
            ]
        )()

    def slice(self, x, shape):
        return f"{x}[{self.key(shape)}]"

    def rearrange(self, x, shape):
        order = self.random.sample(range(len(shape)), len(shape))
        merged = (math.prod(shape[:2]), *shape[2:])
        shapes = [math.prod(shape), shape[::-1], merged, (shape[0], math.prod(shape[1:]))]
        choices = [f"{x}.reshape({each})" for each in shapes]
        return self.random.choice([*choices, *[f"{x}.transpose({order})"] * 3])

    def join(self, x, shape):
        axis = self.axis(shape)
        longer = [*shape[:axis], self.random.choice(WIDTHS[:4]), *shape[axis + 1 :]]
        return self.random.choice(
            [
                lambda: f"np.concatenate([{x}, {self.shaped(longer)}, {x}], axis={axis})",
                lambda: f"np.stack([{self.shaped(shape)}, {x}], axis={self.axis([*shape, 1])})",
                lambda: f"np.pad({x}, 1)" if len(shape) < 4 else x,
            ]
        )()

    def gather(self, x, shape):
        axis, count = self.axis(shape), self.length()
        if not shape[axis] or count * math.prod(shape) > MOST_ELEMENTS * shape[axis]:
            return x
        if self.random.random() < 0.3:
            index = self.indices(shape[axis], (*shape[:axis], 2, *shape[axis + 1 :]))
            return f"np.take_along_axis({x}, {index}, {axis})"
        return f"{x}[{':, ' * axis}{self.indices(shape[axis], count)}]"

    def assign(self, x, shape):
        if not all(shape):
            return x
        if self.random.random() < 0.5:
            key = f"np.s_[{self.key(shape)}]"
        else:
            key = self.indices(shape[0], self.random.choice(WIDTHS))
        place = self.values[x][eval(key, self.namespace | self.values)]
        write = self.random.choice(["assigned", "added_at"])
        return f"{write}({x}, {key}, {self.broadcasting_to(place.shape)})"

    def scan(self, x, shape):
        if shape[0] > 130:
            return x
        other = self.broadcasting_to(shape[1:])
        updates = ["np.maximum(c, y) - 1", "y - c", f"np.clip(c * {other} + y, -4, 4)"]
        if not self.exact:
            updates = [
                f"np.tanh(c / 2 + y * {other})",
                "0.9 * c + np.sin(y)",
                "np.tanh(y) * np.cos(c)",
            ]
        if len(shape) > 1 and shape[1]:  # a write at an index that is computed
            updates.append("assigned(c, np.argmax(np.ravel(y)) % len(c), c[0] - np.ravel(y)[0])")
        emitted = self.random.choice(["c", "c * y", "np.sum(c + y)", "y"])
        step = f"lambda c, y: ({self.random.choice(updates)}, {emitted})"
        start = f"{self.shaped(shape[1:])} + np.zeros({shape[1:]})"
        reverse, part = self.random.random() < 0.3, self.random.randint(0, 1)
        return f"ag.scan({step}, {start}, {x}, reverse={reverse})[{part}]"

    def recurrence(self, x, shape):
        """A scan with two carries, a product, and sometimes another scan inside."""
        if self.exact or shape[0] > 130 or len(shape) < 2 or not 0 < shape[-1] < 40:
            return x
        mixed = f"np.tanh(c[0] @ {self.shaped([shape[-1]] * 2)} / {2 * shape[-1]} + y)"
        inner = "ag.scan(lambda d, z: (d / 2 + np.sin(z), None), c[1], np.ravel(y)[:5])[0]"
        tally = self.random.choice(["c[1] / 2 + np.mean(c[0])", "c[1]", "np.sum(y)", inner])
        step = f"lambda c, y: (({mixed}, {tally}), c[1] * c[0])"
        part = self.random.choice(["[0][0]", "[0][1]", "[1]"])
        return f"ag.scan({step}, ({x}[0], np.sum({x}[0])), {x}){part}"

    def inner(self, x, shape, depth):
        """An expression in `x`, of its shape and in float64, that may hold loops and branches."""
        other, level = self.broadcasting_to(shape), self.leaf(())
        plain = [f"{x} * {other}", f"1 - {x}", f"{x} + {other}"]  # no kink meets another step's
        if not self.exact:
            plain = [f"np.tanh({x} * {other})", f"{x} / 2 + np.sin({other})", f"np.cos({x})"]
        kind = self.random.choice(["cond", "cond", "while", "while", "scan"] if depth else [""])
        own, below = f"s{len(self.values)}", self.random.randint(0, max(depth - 1, 0))
        if kind == "cond":
            sides = [f"lambda {own}: {self.inner(own, shape, below)}" for _ in range(2)]
            return f"ag.cond({level} > 0, {', '.join(sides)}, {x})"
        if kind == "while":
            test = f"lambda {own}: {own}[0] < np.minimum(2 * {level}, 2.2) + 0.5"
            step = f"lambda {own}: ({own}[0] + 1, {self.inner(f'{own}[1]', shape, below)})"
            return f"ag.while_loop({test}, {step}, (-1, {x}))[1]"
        if kind == "scan":
            step = f"lambda {own}, _: ({self.inner(own, shape, below)}, None)"
            return f"ag.scan({step}, {x}, length=2)[0]"
        return f"({self.random.choice(plain)} + np.zeros(()))"

    def control(self, x, shape):
        return self.inner(f"({x} + np.zeros(()))", shape, self.random.randint(1, 3))

    def question(self, x, shape):
        if not self.asks:
            return x
        choices = [
            lambda: f"({self.unary(x, shape)} if {self.leaf(())} > 0 else {x})",
            lambda: f"{x} * int(np.nan_to_num(1.0 * {self.leaf(())}, posinf=1, neginf=2))",
            lambda: f"{x}[{self.leaf(shape[:1])} > 0]" if shape else x,
        ]
        return self.random.choice(choices)()

    def stencil(self, x, shape):
        """A scan whose step shifts its carry about."""
        if not all(shape) or len(shape) > 3:
            return x
        other, update = self.broadcasting_to(shape), "c"
        for _ in range(self.random.randint(1, 3)):
            axis = self.axis(shape)
            before = ":, " * axis
            shifts = [f"np.roll(u, -1, {axis})", f"np.diff(u, axis={axis}, prepend=1)"]
            shifts += [f"np.concatenate([c[{before}:2], (u * {other})[{before}:-2]], {axis})"]
            shifts += [
                f"np.pad(u, 1)[{', '.join(self.random.choices([':-2', '2:'], k=len(shape)))}]"
            ]
            mixed = self.random.choice(
                ["{} - c", "{} + u", "{} * c" if self.exact else "np.sin({}) * u"]
            )
            update = f"(lambda u: {mixed.format(self.random.choice(shifts))})({update})"
        return f"ag.scan(lambda c, _: ({update}, None), {x} + np.zeros({shape}), length=2)[0]"

    def per_row(self, x, shape):
        """Each row's gradient, in the row or in weights that all rows share."""
        if len(shape) < 2 or shape[-1] > 40 or math.prod(shape) > MOST_ELEMENTS / 8:
            return x
        weights = self.shaped([shape[-1], self.random.choice(WIDTHS[:7])])
        loss = "(row @ w) ** 2" if self.exact else "np.tanh(row @ w)"
        slope = f"ag.grad(lambda row, w: np.sum({loss}), {self.random.randint(0, 1)})"
        return f"ag.vmap({slope}, (0, None))({x}, {weights})"

    def solve(self, x, shape):
        """Linear algebra on a well-conditioned matrix, or a stack of them, of any form."""
        if (
            self.exact
            or self.special
            or len(shape) < 2
            or shape[-1] > 40
            or math.prod(shape[:-2]) > 1100
        ):
            return x
        size, columns = shape[-1], self.random.choice(WIDTHS)
        gram = f"np.tanh(1.0 * {x}).mT @ np.tanh(1.0 * {x}) / {size * shape[-2] + 1}"
        positive = f"({gram} + np.diag(1 + np.arange({size}) / 2))"
        forms = ["{}", "{}[..., ::-1, :]", "np.tril({})", "np.triu({})", "np.linalg.cholesky({})"]
        matrix = self.random.choice(forms).format(positive)
        return self.random.choice(
            [
                lambda: f"np.linalg.solve({matrix}, {self.shaped([size])})",
                lambda: f"np.linalg.solve({matrix}.mT, {self.shaped([size, columns])})",
                lambda: f"np.linalg.inv({matrix})",
                lambda: f"np.linalg.det({matrix} / {1 + size // 4})",
                lambda: f"np.multiply(*np.linalg.slogdet({matrix}))",
                lambda: f"np.linalg.eigvalsh({positive})",
                lambda: f"np.linalg.qr({matrix}).R ** 2",
                lambda: f"np.linalg.pinv({matrix})",
                lambda: matrix,
            ]
        )()

    def look_up(self, x, shape):
        count = self.random.choice(WIDTHS)
        if self.exact:
            side = self.random.choice(["left", "right"])
            return f"np.searchsorted(np.sort({self.shaped([count])}), {x}, {side!r})"
        if self.special:
            return x
        return f"np.interp({x}, np.linspace(-2.1, 2.3, {count}), {self.shaped([count])})"

    def powers(self, x, shape):
        count = self.random.choice(WIDTHS)
        if self.exact or count * math.prod(shape) > MOST_ELEMENTS:
            return x
        return f"(1 + np.sin(1.0 * {x}) / 9)[..., None] ** np.arange(-2, {count})"

    def fill(self, x, shape):
        """A Python loop over the rows, or over a table's elements."""
        if not 0 < shape[0] <= 64 or not all(shape):
            return x
        is_table = len(shape) == 2 and math.prod(shape) < 100
        update = "b - a" if self.exact else "np.sin(a) / 2 + b / 3"
        return f"filled({x}, lambda a, b: {update}, {1 + is_table}, {self.random.randint(1, 5)})"

    def unrolled(self, x, shape):
        count = self.random.choice([3, 10] if shape else [3, 50, 700])
        return x if self.exact else f"repeated({x}, {self.broadcasting_to(shape)}, {count})"


ANY_SHAPE = [Composer.unary, Composer.binary] * 4
ANY_SHAPE += [Composer.where, Composer.cast, Composer.outer, Composer.broadcast, Composer.unrolled]
ANY_SHAPE += [Composer.look_up, Composer.powers, Composer.control, Composer.question]
NEED_AN_AXIS = [Composer.reduce, Composer.product] * 3 + [Composer.slice, Composer.rearrange] * 2
NEED_AN_AXIS += [Composer.along_an_axis, Composer.join, Composer.gather, Composer.assign]
NEED_AN_AXIS += [Composer.scan, Composer.recurrence, Composer.per_row, Composer.solve]
NEED_AN_AXIS += [Composer.solve, Composer.fill, Composer.stencil]


def filled(x, update, axes, lag):
    y = x * 1.0
    for index in np.ndindex(x.shape[:axes]):
        y[index] = update(
            y[index[0] - lag % len(y), *index[1:]], x[index] + y[*index[:-1], index[-1] - 1]
        )
    return y


def repeated(x, y, count):
    for _ in range(count):
        x = 0.5 * np.sin(x) + y
    return x


def assigned(x, key, value):
    x = x + np.zeros_like(value, shape=())  # a copy, and a Tensor if either is
    x[key] = value
    return x


def added_at(x, key, value):
    x = x + np.zeros_like(value, shape=())
    np.add.at(x, key, value)
    return x
