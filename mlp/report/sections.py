"""What the report says and shows, section by section."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

import autograd_core as ag
import mlp
from mlp import plots
from mlp.report.examples import POINTS, STARTS, Curve, Table
from mlp.report.page import Scores, captioned, element, folded, picture, section

WIDTH_INCHES = 10.0


def _panels(rows: int, columns: int, height: float) -> tuple[Figure, np.ndarray]:
    figure = Figure((WIDTH_INCHES, height), layout="constrained")
    return figure, figure.subplots(rows, columns).flatten()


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
    figure, axes = _panels(2, 2, height=6.2)
    for ax, curve in zip(axes, curves, strict=True):
        plots.fit(curve.E, curve.result, ax=ax, bands=False, legend=curve is curves[0])
        ax.set_title(curve.name)
    caption = "Each fit is a weighted sum of the three dashed hidden units, plus a constant."
    return section(
        "Three tanh units", curve_scores(curves).html(), picture(figure, "The four fits", caption)
    )


def backpropagation(curve: Curve) -> str:
    start = curve.start
    drawing = ag.draw(curve.E, start)
    figure, (left, right) = _panels(1, 2, height=4.0)
    plots.network(curve.E, start, ax=left, edges="gradient").set_title("Gradient at the start")
    plots.network(curve.E, curve.result, ax=right).set_title("Weights at the end")
    return section(
        "Backpropagation",
        element("p", f"This is the graph of the error on {curve.name}, at the starting weights."),
        captioned(drawing.html(), "Values are blue, gradients orange and parameters yellow."),
        folded("Step through the forward and backward passes", drawing.steps().html()),
        picture(figure, "The network's units and weights", "The same network, unit by unit."),
    )


def curvature(curve: Curve) -> str:
    E, w, start = curve.E, curve.result.x, curve.start
    q = E.quadratic(w)
    matrices, (left, right) = _panels(1, 2, height=3.8)
    plots.hessian(E, w, ax=left).set_title("Hessian")
    plots.spectrum(q, ax=right).set_title("Spectrum")

    rate = 1 / np.max(np.abs(E.quadratic(start).eigenvalues), initial=q.eigenvalues[-1])
    runs = {
        "Levenberg-Marquardt": mlp.minimize(E, start, "lm", max_iter=200),
        "L-BFGS": mlp.minimize(E, start, "lbfgs", max_iter=200),
        "steepest descent": mlp.minimize(E, start, "gd", max_iter=200, learning_rate=rate),
    }
    surface, (left, right) = _panels(1, 2, height=4.6)
    plots.contours(E, w, ax=left)
    plots.training(runs, ax=right)
    return section(
        "Curvature",
        element(
            "p",
            f"Where the fit to {curve.name} ends, the exact Hessian has eigenvalues from "
            f"{q.eigenvalues[0]:.2g} to {q.eigenvalues[-1]:.3g}. Verdict: {q.kind}.",
        ),
        picture(
            matrices,
            "The Hessian and its spectrum",
            "The data fix a few combinations of weights tightly, and leave others almost free.",
        ),
        picture(
            surface,
            "Error contours and training curves",
            "Left: the error and its quadratic approximation along the two stiffest directions. "
            "Right: three methods from the same start.",
        ),
    )


def error_bars(table: Table) -> str:
    model, (X, y) = table.model, table.train
    strongest = int(np.argmax(model.relevance_))
    low, high = np.min(X[:, strongest]), np.max(X[:, strongest])
    limits = low - (high - low) / 2, high + (high - low) / 2
    figure, (left, right) = _panels(1, 2, height=4.0)
    plots.predictions(model, *table.test, ax=left)
    left.set(xlabel="predicted progression", ylabel="observed progression")
    plots.fit(model, X, y, ax=right, column=strongest, limits=limits)
    right.set(xlabel=table.columns[strongest], ylabel="progression")
    return section(
        "A real table, with error bars",
        element(
            "p",
            "Ten measurements of each patient predict how far diabetes progresses in a year "
            "(Efron, Hastie, Johnstone and Tibshirani, 2004). With nothing tuned, the evidence "
            f"puts the noise at {model.noise_std_:.1f} and uses, in effect, "
            f"{model.effective_parameters_:.0f} of the {model.network_.n_weights} weights.",
        ),
        table_scores(table).html(),
        picture(
            figure,
            "Predictions with error bars",
            "Left: the test rows. Right: the most relevant input, with the others at their "
            "medians. The doubt about the curve grows away from the data.",
        ),
    )
