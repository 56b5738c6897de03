"""One minimisation in progress: its history, when it stops, and what it may then claim.

A method is a function of a `Run`. It reads `run.point`, reports each new point to
`run.advance`, and returns when it can get no further. `advance` ends it by raising `Stop`.
"""

from collections.abc import Callable
from functools import partial
from math import inf

import numpy as np

from mlp.curvature.local_model import (
    EPS,
    LocalModel,
    balance,
    defined,
    from_hessian,
    from_products,
    resolved,
)
from mlp.optimizers.bounds import Bounds
from mlp.optimizers.confirmation import Confirmation, Line, is_shown
from mlp.optimizers.parameters import Layout
from mlp.optimizers.problem import FunctionProblem, Point, Problem
from mlp.optimizers.profiles import Profiles
from mlp.optimizers.progress import Bar
from mlp.optimizers.result import History, Result
from mlp.optimizers.tolerances import STATIONARY, STOPPING, SUBSPACES
from mlp.optimizers.verdict import Candidate, Verdict

MESSAGES = {
    "converged": "Converged to a local minimum.",
    "saddle": "Stopped at a saddle point, maximum or plateau, not a minimum. "
    'Start elsewhere, or use method="trust-newton", which leaves saddles.',
    "flat": "The function is flat around x0, so there is no slope to follow. Start elsewhere.",
    "levelled off": "The value has levelled off but the parameters have not settled. Either "
    "the minimum lies at infinity, as for separable classes without weight decay, or a term has "
    "vanished, or rounding in the value hides it. Start nearer, at the scale of the data.",
    "stalled": "No step lowers the value any more, yet this is not a smooth minimum. The "
    "function may have a kink or the edge of its domain here, or be badly scaled or noisy, as "
    "from a solver's loose rtol.",
    "diverged": "Diverged: the steps climbed or reached NaN or infinity. Use a smaller "
    "learning_rate or a safeguarded method.",
    "unbounded": "Diverged: the value keeps falling, so the function seems unbounded below.",
    "max_iter": "Reached max_iter, the limit on iterations, before converging.",
    "interrupted": "Interrupted. x is the best point so far.",
    "callback": "Stopped by the callback.",
}


class Stop(Exception):
    """Ends the current method."""

    def __init__(self, verdict: Verdict) -> None:
        self.verdict = verdict


class Run:
    def __init__(
        self,
        problem: Problem,
        x0: np.ndarray,
        layout: Layout,
        bar: Bar,
        *,
        max_iter: int,
        tol: float | None = None,
        bounds: Bounds | None = None,
        callback: Callable[..., object] | None = None,
        keep_path: bool = False,
    ) -> None:
        self.problem, self.bounds = problem, bounds
        self.max_iter, self.tol = max_iter, tol
        self._layout, self._bar, self._callback = layout, bar, callback
        self.first = self.best = self.point = problem.start(self.clip(x0), self.clip)
        # A parameter that ends at zero is measured against where it began, or against 1.
        magnitude = np.minimum(np.abs(self.first.x), 1.0)
        self._typical = np.maximum(magnitude, STOPPING.least_size * magnitude.max())
        self._typical[magnitude == 0] = magnitude.max() or 1.0
        self._values: list[float] = []
        self._magnitudes: list[float] = []
        self._gradient_norms: list[float] = []
        self._path: list[np.ndarray] | None = [] if keep_path else None
        self._record(self.first)
        self._examined: tuple[Point, LocalModel, Verdict] | None = None
        self._next_examination, self._hand_over_at = 0, inf
        self._method, self._outcome = "", Verdict("max_iter")

    @property
    def nit(self) -> int:
        return len(self._values) - 1

    @property
    def size(self) -> np.ndarray:
        """Each parameter's magnitude, by which steps are judged large or small."""
        return np.maximum(np.abs(self.point.x), self._typical)

    @property
    def model(self) -> LocalModel:
        """The model by which the latest verdict was reached."""
        assert self._examined is not None
        return self._examined[1]

    def clip(self, x: np.ndarray) -> np.ndarray:
        return x if self.bounds is None else self.bounds.clip(x)

    def free(self, point: Point) -> np.ndarray:
        """Which parameters no bound holds."""
        if self.bounds is None:
            return np.ones(len(point.x), bool)
        return self.bounds.free(point.x, point.gradient)

    def free_gradient(self, point: Point) -> np.ndarray:
        return point.gradient if self.bounds is None else point.gradient * self.free(point)

    def follow(self, name: str, method: Callable[["Run"], None], most: float = inf) -> Verdict:
        """Let `method` go on from here, for at `most` so many steps, and say how it ended."""
        started, self._hand_over_at = self.nit, self.nit + most
        try:
            try:
                self._stop_if_finished()
                method(self)
                self._outcome = self.examine()
            except Stop as stop:
                self._outcome = stop.verdict
        except KeyboardInterrupt:
            self._outcome = Verdict("interrupted")
        if self.nit > started or not self._method:
            self._method = name
        return self._outcome

    def skip_to(self, point: Point, history: np.ndarray, method: str) -> None:
        """Go on from `point`. The rows of `history` are the way there from this run's start."""
        records = self._values, self._gradient_norms, self._magnitudes
        for record, row in zip(records, history, strict=True):
            record += row[1:-1].tolist()
        self._method = method
        self._record(point)

    def advance(self, point: Point) -> None:
        """Move to `point`, as one iteration."""
        if not point.is_finite:
            raise Stop(Verdict("unbounded" if point.value == -np.inf else "diverged"))
        previous = self.point
        self._record(point)
        self._bar.update()
        if self._callback is not None:
            self._call_back()
        if self._magnitudes[-1] > STOPPING.huge > self._magnitudes[0]:
            raise Stop(Verdict("unbounded" if point is self.best else "diverged"))
        if self.tol is None and self.nit >= self._next_examination and self._settled(previous):
            verdict = self.examine()
            if verdict.status != "stalled":
                raise Stop(verdict)
            self._next_examination = self.nit + self.nit // 2 + STOPPING.least_wait
        self._stop_if_finished()
        if self.nit >= self._hand_over_at:
            raise Stop(Verdict("stalled"))

    def local_model(
        self,
        point: Point,
        scale: np.ndarray | None = None,
        krylov: int | None = None,
        free: np.ndarray | None = None,
    ) -> LocalModel:
        """The exact quadratic model at `point`, in the `free` parameters: those no bound holds.

        It is dense, in units of `scale` or else balanced ones, unless `krylov` gives the
        dimension of a subspace to keep to.
        """
        x, _, gradient = point
        free = self.free(point) if free is None else free
        self.problem.focus(np.maximum(self.size, np.abs(x)))

        def spread(part: np.ndarray) -> np.ndarray:
            whole = np.zeros(len(x))
            whole[free] = part
            return whole

        def hvp(direction: np.ndarray) -> np.ndarray:
            return defined(self.problem.hvp(x, spread(direction)))[free]

        def is_real(direction: np.ndarray, curvature: float) -> bool:
            rounding = EPS * np.linalg.norm(model.scale * x[free])
            move = spread(direction)
            line = Line(move, gradient @ move, curvature, share=1.0)
            probe = partial(self.problem.probe, bounds=self.bounds)
            return is_shown(line, point, self.size, probe, rounding)

        if not free.any():
            model = from_hessian(np.empty((0, 0)), gradient[free], gradient[free])
        elif krylov is not None:
            model = from_products(hvp, gradient[free], krylov)
        else:
            hessian = defined(self.problem.hessian(x))[np.ix_(free, free)]
            units = balance(hessian, 1 / self.size[free]) if scale is None else scale[free]
            model = from_hessian(hessian, gradient[free], units)
            if scale is None:
                model = resolved(model, hvp, gradient[free], is_real)
        return model.among(free)

    def examine(self, point: Point | None = None) -> Verdict:
        """Whether `point`, by default the current one, is a minimum."""
        point = point or self.point
        if self._examined is None or self._examined[0] is not point:
            model = self._model_to_judge(point)
            self._settle_sizes(point, model)
            self._examined = point, model, self._judge(point, model)
        return self._examined[2]

    def confirm(self, error_rise: float | None = None) -> None:
        """Let the function's own values confirm the outcome, or name the cause of a failure.

        `error_rise` is the rise in value over one standard error, if errors are to be reported.
        """
        if self._outcome.status in ("converged", "stalled", "saddle", "flat"):
            self._outcome = self._review(error_rise)

    def is_contradicted(self) -> bool:
        """Whether the function's values show its derivatives to be wrong, which ends the run."""
        verdict = self._review(error_rise=None)
        if ends := verdict.status in ("unconfirmed", "interrupted"):
            self._outcome = verdict
        return ends

    def _review(self, error_rise: float | None) -> Verdict:
        try:
            self.examine()
            fallen = max(self.first.value - self.point.value, 0.0)
            check = Confirmation(
                self.problem, self.point, self.model, self.size, self.bounds, fallen, error_rise
            )
            verdict = check.review(self._outcome)
            if (self._outcome.status, verdict.status) == (
                "stalled",
                "converged",
            ) and self.problem.is_single:
                given = self.problem, self.bounds, self.first, self.point, self.model, self.size
                if (profiles := Profiles(Candidate(*given))).loose and profiles.judge():
                    return self._outcome
            return verdict
        except KeyboardInterrupt:
            return Verdict("interrupted")

    def _model_to_judge(self, point: Point) -> LocalModel:
        count = len(point.x)
        if self._meets_tol(point) and count > SUBSPACES.saddle:
            return self.local_model(point, krylov=SUBSPACES.saddle)
        if count > SUBSPACES.dense:
            fitting = np.clip(SUBSPACES.numbers // count, SUBSPACES.fewest, SUBSPACES.most)
            return self.local_model(point, krylov=int(fitting))
        return self.local_model(point)

    def _settle_sizes(self, point: Point, model: LocalModel) -> None:
        """Measure a parameter against itself if it is clearly not zero, however small it is."""
        x, value, gradient = point
        rises = (model.scale * x) ** 2  # about twice that from setting each to zero
        matters = rises > max(abs(value), EPS * rises.max())
        is_settled = matters & (np.abs(gradient * x) < STATIONARY.close * rises)
        if len(model.flat) == np.count_nonzero(model.scale):  # a subspace has no scales
            self._typical = np.minimum(self._typical, np.where(is_settled, np.abs(x), inf))

    def _judge(self, point: Point, model: LocalModel) -> Verdict:
        if not len(model.curvatures):
            return Verdict("converged")  # bounds hold every parameter
        candidate = Candidate(self.problem, self.bounds, self.first, point, model, self.size)
        if self._meets_tol(point):
            return candidate.judge_stationary()
        verdict = candidate.judge()
        if verdict.status != "converged":
            return verdict
        if len(model.flat) < np.count_nonzero(model.scale):
            lower = candidate.lower_beyond_subspace(
                most_products=max(2 * self.nit, SUBSPACES.dense)
            )
            if lower is not None:
                return Verdict("stalled", lower=lower)
            if candidate.has_an_unsettled_parameter():
                return Verdict("levelled off")
        elif isinstance(self.problem, FunctionProblem):
            if not (profiles := Profiles(candidate)).loose:
                return verdict
            if shown := profiles.judge():
                return shown
        endless = (
            candidate.has_drifted(self._values, self._magnitudes) or candidate.is_on_an_asymptote()
        )
        return Verdict("levelled off") if endless else verdict

    def refine(self) -> None:
        """Take the Newton step that is left at a minimum, too small for the value to confirm."""
        if (remaining := self._outcome.remaining) is None:
            return
        if not self.model.weak.any():  # then even a slope near rounding points the right way
            remaining = self.model.newton_step().move
        if np.any(np.abs(remaining) > STATIONARY.gain * np.abs(self.point.x)):
            point = self.problem.point(self.clip(self.point.x + remaining))
            if point.is_finite and point.value <= self.point.value + STATIONARY.gain * abs(
                self.point.value
            ):
                self.point = point

    def result(self) -> Result:
        status = self._outcome.status
        if status in ("max_iter", "stalled") and self._runs_away():
            status = "unbounded"
        x, value, gradient = self.best if status in ("diverged", "interrupted") else self.point
        message = self._outcome.message or MESSAGES[status]
        if status == "diverged":
            message += " x is the best point seen."
        elif status == "max_iter" and self._climbs():
            status, message = "diverged", MESSAGES["diverged"]
        elif status == "max_iter":
            first, last = self._gradient_norms[0], self._gradient_norms[-1]
            message += f" The gradient's norm went from {first:.2g} to {last:.2g}."
        elif status == "converged" and self._meets_tol(self.point):
            message = "Converged: the gradient is within tol."
        elif status == "converged" and self.tol is not None:
            message += " Rounding keeps the gradient above tol."
        path = None if self._path is None else np.array(self._path)
        return Result(
            x=self._layout.restore(x),
            fun=value,
            success=status == "converged",
            status=status,
            message=message,
            nit=self.nit,
            method=self._method,
            gradient=self._layout.restore(gradient),
            history=History(np.array(self._values), np.array(self._gradient_norms), path),
        )

    def _record(self, point: Point) -> None:
        self.point = point
        if point.value <= self.best.value:
            self.best = point
        self._magnitudes.append(np.abs(point.x).max())
        gradient = self.free_gradient(point)
        self._gradient_norms.append(float(gradient @ gradient) ** 0.5)
        self._values.append(point.value)
        if self._path is not None:
            self._path.append(point.x)

    def _call_back(self) -> None:
        assert self._callback is not None
        try:
            answer = self._callback(self._layout.restore(self.point.x.copy()))
        except StopIteration:
            answer = True
        if answer is True or answer is np.True_:
            raise Stop(Verdict("callback"))

    def _meets_tol(self, point: Point) -> bool:
        return self.tol is not None and np.abs(self.free_gradient(point)).max() <= self.tol

    def _settled(self, previous: Point) -> bool:
        """Whether the last step changed so little that an examination is worth its cost."""
        x, value, _ = self.point
        if (
            abs(value - previous.value) <= STOPPING.settled_value * abs(value)
            or self._gradient_norms[-1] < STOPPING.least_gradient
        ):
            return True
        relative_move = (x - previous.x) / self.size
        return bool(relative_move @ relative_move <= STOPPING.settled_step**2 * len(x))

    def _stop_if_finished(self) -> None:
        if self._meets_tol(self.point) and self.nit >= self._next_examination:
            self._next_examination = self.nit + 1
            raise Stop(self.examine())
        if self.nit < self.max_iter:
            return
        if self.tol is None and self._gradient_norms[-1] <= STOPPING.small_gradient * max(
            self._gradient_norms
        ):
            verdict = self.examine()
            if verdict.status in ("converged", "saddle"):
                raise Stop(verdict)
        raise Stop(Verdict("max_iter"))

    def _climbs(self) -> bool:
        """Whether the value is above its start by more than the jitter of a stochastic method."""
        if self.nit < 3:
            return False
        early, late = np.array_split(np.array(self._values) - self.first.value, 2)
        still_growing = late[-1] > STOPPING.climb_growth * np.abs(early).max() and np.all(
            np.diff(late) > 0
        )
        return bool(still_growing or late.min() > STOPPING.climb_height * abs(self.first.value) > 0)

    def _runs_away(self) -> bool:
        grown = self._magnitudes[-1] > STOPPING.runaway_growth * max(self._magnitudes[0], 1.0)
        return bool(grown and self.point.value < min(0.0, self.first.value))
