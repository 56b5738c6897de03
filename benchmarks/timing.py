"""Timing that every benchmark shares."""

import statistics
import time
import timeit


def seconds_per_call(call, budget=0.5, batches=7):
    """The median over `batches` of a call's mean time, measured for about `budget` seconds."""
    call()
    # Thread pools spin for a while after their last job; let the previous contender's settle.
    time.sleep(0.15)
    estimate = min(timeit.repeat(call, number=1, repeat=2))
    number = max(1, int(budget / batches / estimate))
    repeat = batches if estimate < budget else 3
    return statistics.median(timeit.repeat(call, number=number, repeat=repeat)) / number


def seconds_once(call):
    """The time of one call, for work such as compilation that happens only once."""
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def pretty(seconds):
    """A time with three significant digits and its unit."""
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{float(f'{seconds * scale:.3g}'):g} {unit}"


def print_row(*cells):
    """One row of a Markdown table."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*cells):
    print_row(*cells)
    print("|" + "---|" * len(cells))
