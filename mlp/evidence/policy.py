"""The tuned numbers of the default search, which are for standardised inputs and targets."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

import autograd_core as ag


@dataclass(frozen=True, kw_only=True)
class Start:
    """Where one trial begins. Prior precisions of weights are multiples of the layer's fan-in."""

    name: str
    groups: str  # which weights share a decay
    input_decay: float
    bias_decay: float
    output_decay: float
    noise_precision: float
    size: float = 0.3  # of the first weights, as a part of the prior's standard deviation
    warm_up: int = 3  # steps before the first re-estimate
    steps: int = 29  # taken even if the evidence falls, unless it has settled


# The evidence has many local maxima: a stiff start can dismiss real structure as noise, and a
# flexible one can take noise for structure.
SMOOTH = Start(
    name="smooth",
    groups="inputs",
    input_decay=1.0,
    bias_decay=1.0,
    output_decay=0.2,
    noise_precision=10.0,
)
LINEAR = Start(
    name="nearly linear",
    groups="layers",
    input_decay=30.0,
    bias_decay=10.0,
    output_decay=0.03,
    noise_precision=1.0,
    steps=9,
)
FLEXIBLE = Start(
    name="flexible",
    groups="inputs",
    input_decay=0.1,
    bias_decay=0.2,
    output_decay=0.3,
    noise_precision=20.0,
    size=0.35,
    warm_up=5,
)
CURVED = Start(
    name="curved",
    groups="layers",
    input_decay=0.3,
    bias_decay=0.5,
    output_decay=0.3,
    noise_precision=10.0,
    size=0.4,
)
WIGGLY = Start(
    name="wiggly",
    groups="inputs",
    input_decay=0.02,
    bias_decay=0.02,
    output_decay=0.5,
    noise_precision=50.0,
    size=0.7,
    warm_up=9,
)
WARM = replace(SMOOTH, name="warm", steps=11)
STARTS = SMOOTH, LINEAR, FLEXIBLE, CURVED, WIGGLY


@dataclass(frozen=True, kw_only=True)
class SearchPolicy:
    """Budgets count floating-point operations and never seconds, so that a fit is reproducible."""

    starts_flops: float = 1e12  # for all the starts' first steps
    each_start_flops: float = 6e9  # for each start to go on while its evidence rises
    best_start_flops: float = 3e11  # for the best start to go on further
    step_flops: float = 4e9  # for one step on the sample, which sets the sample's size
    finish_flops: float = 2e12  # for the steps on all the rows
    threaded_step_flops: float = 1e9  # a shorter step gains little from threads
    class_steps: int = 17  # in place of a start's own: labels hold less to learn than numbers do
    max_iter: int = 200  # steps of each start, unless the user says otherwise

    fewest_rows: int = 4000  # of the sample on which the starts are compared
    most_rows: int = 20_000
    least_saving: float = 1.5  # a table less than this many times the sample is used whole
    fewest_finish_steps: int = 5  # on all the rows, after the sample
    finish_steps: int = 11
    reweighted_steps: int = 3  # on the same rows, once the noise has weighted them
    resumed_decay: float = 1e4  # at most, so that an input that the sample switched off can return

    rising: float = 5e-4  # the least gain in log evidence, for each row and step, worth more steps
    rising_window: int = 4  # the re-estimates over which that gain is measured
    settled: float = 5e-3  # the range, over those, within which a start has nowhere left to go
    exact_precision: float = 1e6  # beyond it there is no noise, and the evidence rises for ever

    most_wiggly_inputs: int = 4  # a wiggly function of more inputs cannot be learnt from the data
    logit_scale: float = 10.0  # the variance of logits, beside that of a standardised target
    rows_per_input: int = 10  # with this few, an input must matter twice as clearly to stay on
    active_input: float = 0.25  # the effective parameters at which an input is wholly in use

    spread: float = 0.05  # the shortfall in log evidence for each row that divides a share by e
    extra_spread: float = 0.19  # at most this much more, for flexible starts on nonlinear data
    largest_handicap: float = 0.1  # for each row, of a classifier with a decay for each input
    smallest_share: float = 0.05  # beside the best start's; less is not worth its prediction time


POLICY = SearchPolicy()


def threads_for(step_flops: float) -> AbstractContextManager[None]:
    """Short steps gain little from BLAS's threads, and wait long for them on a busy machine."""
    return ag.one_blas_thread(only_scipy=step_flops >= POLICY.threaded_step_flops)
