"""The Laplace approximation and the evidence, against closed forms and explicit matrices."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import mlp


def linear_problem(rows=30, columns=3, noise=(0.3,), scale=1.0):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    t = X @ rng.normal(size=(columns, len(noise))) + 1 + noise * rng.normal(size=(rows, len(noise)))
    return X, scale * t, np.column_stack([X, np.ones(rows)])


def marginal_likelihood(design, t, alpha, beta):
    """A linear model's targets are jointly Gaussian."""
    covariance = design @ design.T / alpha + np.eye(len(t)) / beta
    return stats.multivariate_normal(cov=covariance).logpdf(t)


@pytest.mark.parametrize("structure", ["dense", "kernel"])
def test_laplace_is_exact_for_the_linear_model(structure):
    X, t, design = linear_problem(noise=(0.3, 2.0))
    alpha, betas = 0.7, np.array([9.0, 0.4])
    covariances = [np.linalg.inv(beta * design.T @ design + alpha * np.eye(4)) for beta in betas]
    w = np.column_stack([betas[k] * covariances[k] @ design.T @ t[:, k] for k in range(2)])
    E = mlp.Objective(mlp.Network([3, 2]), X, t, weight_decay=alpha, noise_precision=betas)

    posterior = mlp.laplace(E, w.ravel(), structure)

    evidence = sum(marginal_likelihood(design, t[:, k], alpha, betas[k]) for k in range(2))
    assert posterior.log_evidence == pytest.approx(evidence, rel=1e-10)
    determined = [4 - alpha * np.trace(each) for each in covariances]
    assert_allclose(posterior.determined_by_output, determined, rtol=1e-9)
    mean, variance = posterior.predict(X)
    assert_allclose(mean, design @ w)
    assert_allclose(variance.T, [np.diag(design @ c @ design.T) for c in covariances], rtol=1e-8)


@pytest.mark.parametrize("structure", ["dense", "kernel"])
@pytest.mark.parametrize("likelihood", ["gaussian", "categorical"])
def test_exact_structures_invert_the_gauss_newton_matrix(structure, likelihood):
    rng = np.random.default_rng(1)
    net = mlp.Network([2, 4, 3, 3], likelihood=likelihood, skip=True)
    X, w = rng.normal(size=(12, 2)), net.init(seed=0)
    decay = np.concatenate(
        [np.repeat(rng.uniform(1, 3, len(p)), p.shape[1]) for p in net.positions]
    )
    t, weights = np.eye(3)[rng.integers(3, size=12)], rng.uniform(0, 2, 12)
    E = mlp.Objective(net, X, t, weight_decay=decay, sample_weight=weights)
    A = E.gauss_newton(w)
    inverse, J = np.linalg.inv(A), net.jacobian(w, 2 * X, logits=True)

    posterior = mlp.laplace(E, w, structure)

    assert_allclose(posterior.covariance.times(net, w), inverse @ w, atol=1e-11)
    assert_allclose(posterior.covariance.of_logits(net, w, 2 * X), J @ inverse @ J.mT, atol=1e-11)
    assert posterior.effective_parameters == pytest.approx(np.sum(1 - decay * np.diag(inverse)))
    constant = 1.5 * weights.sum() * np.log(2 * np.pi) if likelihood == "gaussian" else 0
    evidence = -E(w) - constant - (np.linalg.slogdet(A)[1] - np.log(decay).sum()) / 2
    assert posterior.log_evidence == pytest.approx(evidence)


def test_kronecker_structure_approaches_the_exact_one_for_a_linear_model():
    X, t, _ = linear_problem(rows=3000, noise=(0.3, 2.0))
    E = mlp.Objective(mlp.Network([3, 2]), X, t, weight_decay=500.0, noise_precision=[9.0, 0.4])
    w = mlp.minimize(E, np.zeros(8)).x
    exact, rough = mlp.laplace(E, w, "dense"), mlp.laplace(E, w, "kronecker")
    assert rough.log_evidence == pytest.approx(exact.log_evidence, abs=0.01)
    assert_allclose(rough.determined, exact.determined, rtol=2e-3)
    assert_allclose(rough.predict(X[:5])[1], exact.predict(X[:5])[1], rtol=2e-3)


def test_kronecker_structure_never_claims_more_parameters_than_rows():
    X, t, _ = linear_problem(rows=20, columns=10)
    net = mlp.Network([10, 30, 1])
    E = mlp.Objective(net, X, t, weight_decay=0.01)
    assert 19 < mlp.laplace(E, net.init(seed=0), "kronecker").effective_parameters < 20


@pytest.mark.parametrize("scale", [1e-4, 1.0, 1e5])
def test_evidence_procedure_finds_the_maximum_of_the_marginal_likelihood(scale):
    X, t, design = linear_problem(scale=scale)
    best = optimize.minimize(
        lambda logs: -marginal_likelihood(design, t[:, 0], *np.exp(logs) / scale**2),
        [0.0, 0.0],
        method="Nelder-Mead",
        options={"xatol": 1e-7, "fatol": 1e-12},
    )
    E = mlp.Objective(mlp.Network([3, 1]), X, t)
    posterior = mlp.maximize_evidence(E, np.zeros(4), groups="all")
    found = posterior.weight_decay[0], posterior.noise_precision[0]
    assert_allclose(found, np.exp(best.x) / scale**2, rtol=1e-4)
    assert posterior.log_evidence == pytest.approx(-best.fun, abs=1e-6)


@pytest.mark.parametrize("structure", ["dense", "kernel", "kronecker"])
def test_evidence_procedure_finds_the_noise_and_the_useless_input(structure):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 2))
    net = mlp.Network([2, 6, 1])
    E = mlp.Objective(net, X, np.sin(2 * X[:, 0]) + rng.normal(0, 0.1, 150))
    posterior = mlp.maximize_evidence(E, net.init(seed=0), "inputs", 60, structure=structure)
    assert posterior.noise_precision[0] ** -0.5 == pytest.approx(0.1, rel=0.2)
    useful, useless = net.unpack(posterior.weight_decay)[0][0][:, 0]
    assert useless > 100 * useful


def test_masked_network_uses_the_dense_structure():
    X, t, design = linear_problem()
    net = mlp.Network([3, 1], masks=[[[True], [False], [True]]])
    E = mlp.Objective(net, X, t, weight_decay=2.0)
    posterior = mlp.laplace(E, mlp.minimize(E, np.zeros(3)).x)
    expected = marginal_likelihood(design[:, [0, 2, 3]], t[:, 0], 2.0, 1.0)
    assert posterior.log_evidence == pytest.approx(expected)
    with pytest.raises(ValueError, match="without masks"):
        mlp.laplace(E, np.zeros(3), "kronecker")


def test_bad_arguments_are_named():
    X, t, _ = linear_problem()
    E, w = mlp.Objective(mlp.Network([3, 1]), X, t), np.zeros(4)
    with pytest.raises(ValueError, match="positive weight_decay"):
        mlp.laplace(E, w)
    with pytest.raises(ValueError, match="structure must be"):
        mlp.maximize_evidence(E, w, structure="diagonal")
    with pytest.raises(ValueError, match="groups must"):
        mlp.maximize_evidence(E, w, groups=[0, 1])
    with pytest.raises(ValueError, match="NaN"):
        mlp.maximize_evidence(E, w * np.nan)
