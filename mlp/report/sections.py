"""What the report says and shows, section by section."""

from collections.abc import Sequence

import numpy as np

import autograd_core as ag
import mlp
from mlp import plots
from mlp.plots.web import new_axes
from mlp.report.examples import POINTS, STARTS, WEIGHT_DECAY, Curve, Table
from mlp.report.page import Scores, captioned, folded, paragraph, pictures, section


def curve_scores(curves: Sequence[Curve]) -> Scores:
    rows = [(c.name, f"{c.rmse:.4f}", str(c.result.nit), f"{c.seconds:.2f}") for c in curves]
    title = f"Three tanh units on {POINTS} points, best of {STARTS} starts"
    return Scores(title, [("function", "RMSE", "iterations", "seconds"), *rows])


def table_scores(table: Table) -> Scores:
    rows = [(s.name, f"{s.rmse:.1f}", f"{s.seconds:.2f}") for s in table.scores]
    title = (
        f"Diabetes, {len(table.train[0])} training rows; the 95% intervals hold "
        f"{table.coverage:.1%} of {len(table.test[0])} test rows"
    )
    return Scores(title, [("model", "test RMSE", "seconds"), *rows])


def fits(curves: Sequence[Curve]) -> str:
    return section(
        "Three tanh units",
        paragraph(
            "The network y(x) = c + Σ vⱼ tanh(wⱼ x + bⱼ) has three hidden units and ten weights. "
            f"It was fitted to {POINTS} points of each of four functions, by minimising the error "
            f"E: half the sum of the squared misses, plus a weight decay of {WEIGHT_DECAY:g} that "
            "keeps the weights finite. RMSE is the root of the mean squared miss, so it is the "
            "size of a typical miss, in the target's own units."
        ),
        curve_scores(curves).html(),
        pictures(
            {c.name: plots.fit(c.E, c.result, bands=False, ax=new_axes()) for c in curves},
            "Each fit is a weighted sum of the three dashed hidden units, plus a constant.",
        ),
    )


def learning(curve: Curve) -> str:
    return section(
        "Watch it learn",
        paragraph(
            f"This is the run that fitted {curve.name}, from its random start. Press Play, or "
            "drag the slider: all five pictures show the same iteration."
        ),
        plots.replay(curve.E, curve.result).html(),
    )


def backpropagation(curve: Curve) -> str:
    E, start = curve.E, curve.start
    drawing = ag.draw(E, start)
    return section(
        "Backpropagation",
        paragraph(
            "Training needs the gradient: the error's slope in each weight. Backpropagation finds "
            "it by applying the chain rule backwards through the graph of the computation. This "
            f"is the graph of the error on {curve.name}, at the starting weights."
        ),
        captioned(drawing.html(), "Values are blue, gradients orange and parameters yellow."),
        folded("Step through the forward and backward passes", drawing.steps().html()),
        pictures(
            {
                "Gradient at the start": plots.network(E, start, edges="gradient", ax=new_axes()),
                "Weights at the end": plots.network(E, curve.result, ax=new_axes()),
            },
            "The same network, unit by unit.",
        ),
    )


def curvature(curve: Curve) -> str:
    E, w, start = curve.E, curve.result.x, curve.start
    q = E.quadratic(w)
    rate = 1 / np.max(np.abs(E.quadratic(start).eigenvalues), initial=q.eigenvalues[-1])
    runs = {
        "Levenberg-Marquardt": mlp.minimize(E, start, "lm", max_iter=200),
        "L-BFGS": mlp.minimize(E, start, "lbfgs", max_iter=200),
        "steepest descent": mlp.minimize(E, start, "gd", max_iter=200, learning_rate=rate),
    }
    return section(
        "Curvature",
        paragraph(
            "The Hessian holds the error's second derivatives. Each of its eigenvalues is the "
            "curvature in one direction, and at a minimum none is negative. Where the fit to "
            f"{curve.name} ends, they run from {q.eigenvalues[0]:.2g} to {q.eigenvalues[-1]:.3g}. "
            f"Verdict: {q.kind}."
        ),
        pictures(
            {
                "Hessian": plots.hessian(E, w, ax=new_axes()),
                "Its eigenvalues": plots.spectrum(q, ax=new_axes()),
            },
            "The data fix a few combinations of weights tightly, and leave others almost free.",
        ),
        pictures(
            {
                "The error near the fit": plots.contours(E, w, ax=new_axes()),
                "Three methods from one start": plots.training(runs, ax=new_axes()),
            },
            "The contours cut the error along its two most curved directions. Such unequal "
            "curvatures slow steepest descent, and the other two methods correct for them.",
        ),
    )


def error_bars(table: Table) -> str:
    model, (X, y) = table.model, table.train
    strongest = int(np.argmax(model.relevance_))
    low, high = np.min(X[:, strongest]), np.max(X[:, strongest])
    limits = low - (high - low) / 2, high + (high - low) / 2
    tested = plots.predictions(model, *table.test, ax=new_axes())
    tested.set(xlabel="predicted progression", ylabel="observed progression")
    varied = plots.fit(model, X, y, column=strongest, limits=limits, ax=new_axes())
    varied.set(xlabel=table.columns[strongest], ylabel="progression")
    return section(
        "A real table, with error bars",
        paragraph(
            "MLPRegressor, with its defaults, was fitted to predict how far diabetes progresses in "
            "a year from ten measurements of a patient (Efron, Hastie, Johnstone and Tibshirani, "
            f"2004). It learnt from {len(X)} patients, and is tested on {len(table.test[0])} "
            "others, beside a linear model and a constant."
        ),
        paragraph(
            "The evidence is the probability of the training data, averaged over all the weights "
            "that the network might have had. It penalises needless complexity, so the weight "
            "decay and the noise can be set by maximising it, with no rows held out. Here it puts "
            f"the noise at {model.noise_std_:.1f} and uses, in effect, "
            f"{model.effective_parameters_:.0f} of the {model.network_.n_weights} weights."
        ),
        table_scores(table).html(),
        pictures(
            {"The test rows": tested, "The most relevant input": varied},
            "One input varies while the others stay at their medians. The doubt about the curve "
            "grows away from the data, which the ticks mark.",
        ),
    )
