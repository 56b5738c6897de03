"""ag.jit against its peers on the programs of benchmarks/programs.py.

Jobs: gradient (with the value), hvp, jacobian, hessian, rows (a gradient for each row of data).
With no filter it runs a sample that takes a few minutes: each program's gradient and one other
job at each size, and the large gradient in float32. `--all` or any filter runs every match.
"""

import argparse
import itertools
from collections import defaultdict

from benchmarks import peers
from benchmarks.programs import PROGRAMS, SIZES, problem
from benchmarks.timing import pretty, print_header, print_row

DTYPES = ("float64", "float32")


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", help=f"parts of names from: {', '.join(PROGRAMS)}")
    parser.add_argument("--jobs", nargs="+", choices=peers.JOBS)
    parser.add_argument("--sizes", nargs="+", choices=SIZES)
    parser.add_argument("--dtypes", nargs="+", choices=DTYPES)
    parser.add_argument("--all", action="store_true", help="run every case")
    parser.add_argument("--peers", nargs="+", choices=peers.PEERS, default=["JAX", "PyTorch"])
    parser.add_argument("--budget", type=float, default=0.1, help="seconds for each timing")
    parser.add_argument("--uncompiled", action="store_true", help="time ours without jit")
    parser.add_argument("--report", action="store_true", help="print how each job was compiled")
    return parser.parse_args()


def cases(options):
    names = [name for name in PROGRAMS if any(part in name for part in options.programs or [""])]
    choices = names, options.sizes or SIZES, options.jobs or peers.JOBS, options.dtypes or DTYPES
    is_sample = not any(
        [options.all, options.programs, options.sizes, options.jobs, options.dtypes]
    )
    for name, size, job, dtype in itertools.product(*choices):
        jobs = ["gradient", *PROGRAMS[name].more_jobs[size]]
        if is_sample:
            jobs = [jobs[0], jobs[-1]] if dtype == "float64" else jobs[: size == "large"]
        if job in jobs:
            yield name, size, job, dtype


def print_means(rows):
    """`rows` holds each case with its speed-ups: of a call, and of the first call."""
    groups = defaultdict(list)
    for column in (1, 2, 3):
        for case, *ratios in rows:
            groups[case[column]].append((*ratios, case))
    groups["all"] = [(*ratios, case) for case, *ratios in rows]
    print()
    print_header("cases", "count", "geometric mean", "under 0.9x", "worst", "first call")
    for group, members in groups.items():
        speeds, firsts, _ = zip(*members, strict=True)
        speed, _, case = min(members)
        losses, worst = sum(each < 0.9 for each in speeds), f"{speed:.2f}x {' '.join(case)}"
        means = peers.geometric_mean(speeds), peers.geometric_mean(firsts)
        print_row(group, len(members), means[0], losses, worst, means[1])


def main():
    options = parse_options()
    contenders = {"ours": peers.uncompiled if options.uncompiled else peers.ours}
    contenders |= {name: peers.PEERS[name] for name in options.peers}
    peers.warm_up(contenders.values())
    both = f"ours / {options.peers[0]}"
    columns = "program", "size", "job", "dtype", *contenders
    print_header(*columns, "ratio", f"first call, {both}", f"peak MB, {both}")
    rows = []
    for case in cases(options):
        name, size, job, dtype = case
        task = job, PROGRAMS[name].terms, *problem(name, size, dtype)
        calls = {contender: prepare(*task) for contender, prepare in contenders.items()}
        measured = peers.compare(calls, options.budget)
        ours, *others = measured.values()
        if not others:
            continue
        ratio = min(other.seconds for other in others) / ours.seconds
        rows.append((case, ratio, others[0].first_call / ours.first_call))
        times = [pretty(measured[each].seconds) if each in measured else "" for each in contenders]
        firsts = f"{pretty(ours.first_call)} / {pretty(others[0].first_call)}"
        memory = f"{ours.megabytes:.0f} / {others[0].megabytes:.0f}"
        print_row(*case, *times, f"{ratio:.2f}x", firsts, memory)
        if options.report:
            print(calls["ours"].func.report(*calls["ours"].args))
    print_means(rows)


if __name__ == "__main__":
    main()
