"""The iterations that a replay shows, and what is measured at each."""

from typing import NamedTuple

import numpy as np

from mlp.objective import Objective
from mlp.optimizers.progress import progress_bar
from mlp.plots import style
from mlp.plots.matrices import rounding_of

# About seven seconds of play, and a page of about 200 kB.
MOST_FRAMES = 48
# A dense Hessian takes about rows × outputs × weights² products, and its eigenvalues weights³.
# Up to this many, a frame takes about a tenth of a second.
MOST_PRODUCTS = 2e9
# Beyond that, Lanczos' method finds this many of the largest eigenvalues.
LARGEST_EIGENVALUES = 5
# A run has diverged once its numbers pass this size. Their squares are still finite.
DIVERGED = 1e100


class Frame(NamedTuple):
    iteration: int
    w: np.ndarray
    value: float
    gradient: np.ndarray
    eigenvalues: np.ndarray  # descending; all of them, or only the largest

    @property
    def has_all_eigenvalues(self) -> bool:
        return len(self.eigenvalues) == len(self.w)

    def caption(self, last_iteration: int) -> str:
        high, low = map(style.number, self.eigenvalues[[0, -1]])
        curvature = f"largest eigenvalue {high}"
        if self.has_all_eigenvalues:
            curvature = f"eigenvalues {low} to {high}, {np.sum(self.eigenvalues < 0)} negative"
        return (
            f"Iteration {self.iteration:,} of {last_iteration:,}: "
            f"error {style.number(self.value, 4)}, "
            f"gradient norm {style.number(np.hypot.reduce(self.gradient), 2)}, {curvature}."
        )


def measure(E: Objective, path: np.ndarray) -> list[Frame]:
    """Frames along the path, up to where it diverges. Most are early, when most changes."""
    count = min(len(path), MOST_FRAMES)
    geometric = np.geomspace(1, len(path), count).round().astype(int) - 1
    iterations = np.unique(np.maximum(geometric, np.arange(count)))
    frames = []
    with progress_bar(len(iterations), "replay") as bar, np.errstate(all="ignore"):
        for iteration in iterations:
            w = path[iteration]
            value, gradient = E.value_and_grad(w)
            if not np.all(np.abs([value, *w, *gradient]) < DIVERGED):
                break
            frames.append(Frame(int(iteration), w, value, gradient, _eigenvalues(E, w)))
            bar.update()
    if not frames:
        raise ValueError("the error or its gradient overflows at the start of the run")
    return frames


def _eigenvalues(E: Objective, w: np.ndarray) -> np.ndarray:
    products = (E.n_rows * E.net.n_outputs + len(w)) * len(w) ** 2
    if products > MOST_PRODUCTS and len(w) > LARGEST_EIGENVALUES:
        return E.extreme_eigenpairs(w, k=LARGEST_EIGENVALUES)[0][::-1]
    values = np.linalg.eigvalsh(E.hessian(w))[::-1]
    return np.where(np.abs(values) > rounding_of(values), values, 0.0)
