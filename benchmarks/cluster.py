"""Levenberg-Marquardt on a local Dask cluster: scaling, the cost of a step, and spilling."""

import dask.array as da
import numpy as np
import psutil
from distributed import Client, LocalCluster

import mlp
from benchmarks.timing import pretty, print_header, print_row, seconds_once

ROWS, CHUNK_ROWS, STEPS = 2_000_000, 125_000, 5
NET = mlp.Network([8, 20, 1])
MEMORY_LIMIT = 600e6


def local_cluster(n_workers, **options):
    """Processes of one thread each: Dask sets OMP_NUM_THREADS=1 in them."""
    return LocalCluster(
        n_workers=n_workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        **options,
    )


def make_objective(net, n_rows, chunk_rows):
    X = da.random.default_rng(0).normal(size=(n_rows, net.n_inputs), chunks=(chunk_rows, -1))
    return mlp.Objective(net, X, np.sin(X[:, 0] * X[:, 1]) + X[:, 2], weight_decay=0.1)


def fit(E, steps):
    return mlp.minimize(E, E.net.init(seed=0), method="lm", max_iter=steps)


def loopback_bytes():
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent


def cost_of_a_step(n_workers, n_rows, chunk_rows):
    """Seconds and bytes for each step, and the weights that the steps reach."""
    with local_cluster(n_workers) as cluster, Client(cluster):
        E, results = make_objective(NET, n_rows, chunk_rows), []
        fit(E, 1)
        sent = loopback_bytes()
        seconds = seconds_once(lambda: results.append(fit(E, STEPS)))
        return seconds / STEPS, (loopback_bytes() - sent) / STEPS, results[0].x


def main():
    print_header("rows", "chunks", "workers", "time a step", "sent a step", "against one worker")
    one, two = (cost_of_a_step(n_workers, ROWS, CHUNK_ROWS) for n_workers in (1, 2))
    np.testing.assert_allclose(one[2], two[2], rtol=1e-10)
    for n_workers, (seconds, sent, _) in enumerate([one, two], start=1):
        cost = pretty(seconds), f"{sent / 1e6:.2f} MB"
        print_row(f"{ROWS:,}", ROWS // CHUNK_ROWS, n_workers, *cost, f"{one[0] / seconds:.2f}x")
    # With almost no work in a chunk, what is left is Dask's own cost.
    seconds, sent, _ = cost_of_a_step(2, 2_000, 10)
    print_row("2,000", 200, 2, pretty(seconds), f"{sent / 1e6:.2f} MB", "")

    net = mlp.Network([30, 2, 1])
    n_rows = int(4 * MEMORY_LIMIT / (8 * net.n_inputs))
    with local_cluster(1, memory_limit=MEMORY_LIMIT) as cluster, Client(cluster):
        E, results = make_objective(net, n_rows, 50_000), []
        seconds = seconds_once(lambda: results.append(fit(E, 1)))
        print(
            f"\n{E.X.nbytes / 1e9:.1f} GB on a worker limited to {MEMORY_LIMIT / 1e9:.1f} GB: "
            f"a step in {pretty(seconds)}, from an error of {E(net.init(seed=0)):.4g} "
            f"to {results[0].fun:.4g}"
        )


if __name__ == "__main__":
    main()
