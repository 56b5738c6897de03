"""What a result shows in a notebook."""

import numpy as np
from IPython.lib.pretty import pretty

import mlp


def test_a_result_says_how_it_ended_and_where():
    result = mlp.minimize(lambda x: np.sum((x - np.arange(100)) ** 2) + 1.5, np.zeros(100))
    shown = pretty(result).splitlines()
    assert shown[:2] == ["success  True (converged)", "fun      1.5"]
    assert "..." in shown[2] and shown[-1] == result.message and len(shown) < 8


def test_the_best_of_several_starts_counts_its_minima():
    best = mlp.multistart(lambda x: (x**2 - 1) ** 2 + x / 4, starts=[-2.0, 2.0])
    assert pretty(best).startswith("success") and "distinct minima: 2" in pretty(best)


def test_a_fit_shows_its_table_of_errors():
    fit = mlp.least_squares(lambda p: p["mean"] - np.array([1.0, 3.0]), {"mean": 0.0})
    assert pretty(fit) == str(fit) == fit.summary() and "std. error" in str(fit)


def test_a_posterior_counts_what_the_data_determine():
    E = mlp.Objective(mlp.Network([1, 1]), [-1, 1], [-1, 1], weight_decay=2.0)
    assert "2 weights, 1.0 of them determined" in pretty(mlp.laplace(E, [0.5, 0.0]))
