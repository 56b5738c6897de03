"""Shapes at which to try each univariate distribution. The first of each is an ordinary one."""

import numpy as np

NONE = [()]
POSITIVE = [(2.5,), (1.0,), (0.4,)]
SIGNED = [(0.2,), (0.0,), (-0.5,), (1.0,), (-1.0,), (1e-9,)]

CONTINUOUS = {
    **dict.fromkeys(["norm", "halfnorm", "cauchy", "laplace", "logistic", "uniform"], NONE),
    **dict.fromkeys(["gumbel_l", "gumbel_r", "expon", "rayleigh"], NONE),
    **dict.fromkeys(["lognorm", "fisk", "weibull_min", "pareto", "lomax"], POSITIVE),
    **dict.fromkeys(["gamma", "invgamma", "invgauss", "vonmises"], POSITIVE),
    **dict.fromkeys(["genextreme", "genpareto", "skewnorm"], SIGNED),
    "chi2": [(3.5,), (2.0,), (0.7,)],
    "t": [(3.5,), (0.6,), (np.inf,)],
    "beta": [(2.5, 1.5), (1.0, 1.0), (0.4, 30.0)],
    "f": [(3.5, 7.0), (2.0, 1.0)],
    "truncnorm": [(-1.0, 2.0), (0.0, np.inf), (-np.inf, 0.5), (-np.inf, np.inf), (2.0, 9.0)],
}
DISCRETE = {
    "bernoulli": [(0.3,), (0.0,), (1.0,)],
    "binom": [(7, 0.3), (3, 0.0), (3, 1.0), (0, 0.5)],
    "betabinom": [(7, 2.5, 0.6)],
    "poisson": [(2.5,), (0.0,)],
    "nbinom": [(2.5, 0.4), (0.3, 1.0)],
    "geom": [(0.3,), (1.0,)],
}
SHAPES = CONTINUOUS | DISCRETE
DENSITY_ONLY = {"skewnorm", "invgauss", "vonmises", "betabinom"}
QUANTILES = ["ppf", "isf"]


def methods(name):
    densities = ["logpmf", "pmf"] if name in DISCRETE else ["logpdf", "pdf"]
    others = ["cdf", "sf", "logcdf", "logsf", *QUANTILES]
    return densities if name in DENSITY_ONLY else densities + others
