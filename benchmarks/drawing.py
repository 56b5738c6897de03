"""The time to collapse a graph of 20,000 operations into an SVG: python -m benchmarks.drawing"""

import numpy as np

import autograd_core as ag
from benchmarks.timing import pretty, print_header, print_row, seconds_once

OPERATIONS = 20_000


def recurrence(w, label):
    h = ag.Tensor(0.5, name="h")
    for _ in range(OPERATIONS // 2):
        h = label(np.sin(label(h + w)))
    return h


def sum_of_squares(w, label):
    b = ag.Tensor(0.1, name="b")
    return sum(label(w * x + b) ** 2 for x in np.linspace(0, 1, OPERATIONS // 4))


def many_parameters(w, label):
    return sum(label(w * ag.Tensor(k)) for k in range(OPERATIONS // 2))


def arrays(w, label):
    h = ag.Tensor(np.linspace(0, 1, 100), name="h")
    for _ in range(OPERATIONS // 2):
        h = label(np.sin(label(h + w)))
    return np.sum(h)


def times(build, label):
    w = ag.Tensor(0.9, name="w")
    y = build(w, label)
    jobs = [
        lambda: ag.draw(y).svg(),
        lambda: ag.draw(y, wrt=w).svg(),
        lambda: str(ag.explain(y, w)),
    ]
    return [pretty(seconds_once(job)) for job in jobs]


def main():
    ag.draw(np.sin, 1.0).svg()
    print_header("graph", "names", "draw", "draw with wrt", "explain")
    for build in recurrence, sum_of_squares, many_parameters, arrays:
        print_row(build.__name__, "no", *times(build, lambda value: value))
        print_row(build.__name__, "yes", *times(build, lambda value: ag.name(value, "u")))


if __name__ == "__main__":
    main()
