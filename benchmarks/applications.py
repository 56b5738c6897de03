"""Twenty programs from statistics, control and simulation, as their users would write them.

Each takes an array namespace `xp` and a random generator, and gives (loss, params, *data).
"""

import numpy as np

APPLICATIONS = {}


def application(make):
    APPLICATIONS[make.__name__] = make
    return make


# Statistics


@application
def hidden_markov(xp, rng, states=6, steps=2000):
    def loss(params, y):
        logits, means, log_scales = params
        moves = xp.log_softmax(logits, axis=1)

        def step(belief, seen):
            emission = -0.5 * ((seen - means) * xp.exp(-log_scales)) ** 2 - log_scales
            return xp.logsumexp(belief[:, None] + moves, axis=0) + emission, None

        return -xp.logsumexp(xp.scan(step, xp.zeros(states), y)[0])

    params = rng.normal(size=(states, states)), rng.normal(size=states), np.zeros(states)
    return loss, params, rng.normal(size=steps)


@application
def garch(xp, rng, steps=5000):
    def loss(p, returns):
        def step(variance, r):
            shock = (r - p[0]) ** 2
            after = p[1] + (p[2] + p[4] * (r < p[0])) * shock + p[3] * variance
            return after, xp.log(variance) + shock / variance

        return 0.5 * xp.sum(xp.scan(step, xp.var(returns), returns)[1])

    return loss, np.array([0.0, 0.05, 0.05, 0.85, 0.05]), rng.normal(size=steps)


@application
def holt_winters(xp, rng, period=24, steps=2000):
    def loss(params, y):
        (alpha, beta, gamma), seasons = xp.expit(params[0]), params[1]

        def step(state, seen):
            level, trend, seasons = state
            error = seen - (level + trend + seasons[0])
            seasons = xp.append(seasons[1:], seasons[0] + gamma * error)
            return (level + trend + alpha * error, trend + beta * error, seasons), error

        return xp.mean(xp.scan(step, (y[0], 0 * y[0], seasons), y)[1] ** 2)

    return loss, (np.array([-1.0, -5, -2]), rng.normal(size=period)), rng.normal(size=steps)


@application
def cox_regression(xp, rng, rows=20_000, features=12):
    def loss(w, X, time, died):
        order = xp.argsort(-time)
        risk = (X @ w)[order]
        return -xp.sum(died[order] * (risk - xp.log(xp.cumsum(xp.exp(risk)))))

    data = rng.normal(size=(rows, features)), rng.random(rows), 1.0 * (rng.random(rows) < 0.7)
    return loss, 0.1 * rng.normal(size=features), *data


@application
def ordinal_regression(xp, rng, rows=20_000, features=8, grades=7):
    def loss(params, X, grade):
        w, log_gaps = params
        cuts = xp.concatenate(
            [np.array([-30.0]), xp.cumsum(xp.exp(log_gaps)) - 3, np.array([30.0])]
        )
        score = X @ w
        return -xp.sum(xp.log(xp.expit(cuts[grade + 1] - score) - xp.expit(cuts[grade] - score)))

    params = 0.3 * rng.normal(size=features), np.zeros(grades - 1)
    return loss, params, rng.normal(size=(rows, features)), rng.integers(grades, size=rows)


@application
def mixed_model(xp, rng, subjects=500, visits=7, features=4):
    def loss(params, X, Z, y):
        w, root, log_noise = params

        def subject(X, Z, y):
            covariance = Z @ root @ root.T @ Z.T + xp.exp(log_noise) * np.eye(visits)
            r = y - X @ w
            return r @ xp.linalg.solve(covariance, r) + xp.linalg.slogdet(covariance)[1]

        return 0.5 * xp.sum(xp.vmap(subject)(X, Z, y))

    data = [rng.normal(size=(subjects, visits, *more)) for more in ([features], [2], [])]
    return loss, (rng.normal(size=features), np.eye(2) + 0.1, np.array(0.1)), *data


@application
def full_mixture(xp, rng, rows=5000, components=5, dimensions=4):
    def loss(params, X):
        logits, means, roots = params
        factors = xp.linalg.cholesky(roots @ roots.mT + 0.1 * np.eye(dimensions))
        z = xp.solve_lower(factors, X.T - means[:, :, None])
        volumes = xp.sum(xp.log(xp.diagonal(factors, axis1=1, axis2=2)), axis=1)
        terms = (xp.log_softmax(logits) - volumes)[:, None] - 0.5 * xp.sum(z**2, axis=1)
        return -xp.sum(xp.logsumexp(terms, axis=0))

    params = tuple(rng.normal(size=(components, *[dimensions] * k)) for k in range(3))
    return loss, params, rng.normal(size=(rows, dimensions))


@application
def sinkhorn(xp, rng, points=120, steps=40):
    def loss(x, y):
        cost = xp.sum((x[:, None] - y) ** 2, axis=-1) / 0.5

        def step(g, _):
            f = -xp.logsumexp(g - cost, axis=1)
            return -xp.logsumexp(f[:, None] - cost, axis=0), f

        g, fs = xp.scan(step, xp.zeros(points), None, length=steps)
        return xp.sum(xp.exp(fs[-1][:, None] + g - cost) * cost)

    return loss, rng.normal(size=(points, 2)), rng.normal(size=(points, 2))


@application
def expected_shortfall(xp, rng, days=2500, assets=40):
    def loss(logits, returns):
        gains = returns @ xp.exp(xp.log_softmax(logits))
        wealth = xp.cumprod(1 + gains)
        return -xp.mean(xp.sort(gains)[: days // 20]) + 0.1 * xp.std(wealth)

    return loss, rng.normal(size=assets), 0.01 * rng.normal(size=(days, assets))


# Control


@application
def riccati(xp, rng, states=12, inputs=4, steps=200):
    def loss(params, x0):
        A, B = params

        def step(P, _):
            gain = xp.linalg.solve(np.eye(inputs) + B.T @ P @ B, B.T @ P @ A)
            closed = A - B @ gain
            return np.eye(states) + gain.T @ gain + closed.T @ P @ closed, None

        return x0 @ xp.scan(step, np.eye(states), None, length=steps)[0] @ x0

    params = rng.normal(size=(states, states)) / states**0.5, rng.normal(size=(states, inputs))
    return loss, params, rng.normal(size=states)


@application
def cart_pole(xp, rng, steps=500):
    def loss(forces, start):
        def step(state, force):
            q, v = state[:2], state[2:]
            s, c = xp.sin(q[1]), xp.cos(q[1])
            mass = xp.stack([xp.stack([1.3, 0.15 * c]), xp.stack([0.15 * c, 0.075])])
            load = xp.stack([force + 0.15 * v[1] ** 2 * s, -1.47 * s])
            v = v + 0.01 * xp.linalg.solve(mass, load)
            return xp.concatenate([q + 0.01 * v, v]), c + 0.1 * q[0] ** 2

        return xp.sum(xp.scan(step, start, forces)[1]) + 0.01 * forces @ forces

    return loss, rng.normal(size=steps), np.array([0, 0.1, 0, 0])


@application
def extended_kalman(xp, rng, steps=500):
    beacons = rng.normal(size=(3, 2)) * 10

    def move(x):
        return x + 0.1 * xp.stack([x[3] * xp.cos(x[2]), x[3] * xp.sin(x[2]), x[4], 0.0, 0.0])

    def sense(x):
        return xp.sqrt(xp.sum((beacons - x[:2]) ** 2, axis=1))

    def loss(params, ranges):
        Q, R = (xp.diag(xp.exp(each)) for each in params)

        def step(state, seen):
            x, P = state
            F = xp.jacobian(move)(x)
            x, P = move(x), F @ P @ F.T + Q
            H, error = xp.jacobian(sense)(x), seen - sense(x)
            S = H @ P @ H.T + R
            precision = xp.linalg.inv(S)
            gain = P @ H.T @ precision
            misfit = error @ precision @ error + xp.log(xp.linalg.det(S))
            return (x + gain @ error, (np.eye(5) - gain @ H) @ P), misfit

        return xp.sum(xp.scan(step, (np.array([0, 0, 0, 1, 0.2]), np.eye(5)), ranges)[1])

    turns = 0.02 * np.arange(1, steps + 1)
    path = 5 * np.stack([np.sin(turns), 1 - np.cos(turns)], axis=1)
    ranges = np.linalg.norm(path[:, None] - beacons, axis=2) + 0.1 * rng.normal(size=(steps, 3))
    return loss, (np.full(5, -6.0), np.full(3, -4.0)), ranges


@application
def delayed_pid(xp, rng, delay=15, steps=3000):
    def loss(gains, wanted):
        def step(state, target):
            y, area, before, pipe = state
            error = target - y
            push = xp.clip(gains @ xp.stack([error, area, error - before]), -2, 2)
            y = y + 0.05 * (pipe[-1] - y)
            return (y, area + 0.05 * error, error, xp.append(push, pipe[:-1])), xp.abs(error)

        return xp.mean(xp.scan(step, (0.0, 0.0, 0.0, xp.zeros(delay)), wanted)[1])

    return loss, np.array([0.8, 0.5, 0.3]), np.repeat(rng.normal(size=steps // 300), 300)


@application
def arm_calibration(xp, rng, joints=6, poses=2000):
    def loss(links, angles, seen):
        def hand(angles):
            frame = np.eye(4)
            for angle, (offset, reach, twist) in zip(angles, links, strict=True):
                c, s, ct, st = xp.cos(angle), xp.sin(angle), xp.cos(twist), xp.sin(twist)
                rows = [c, -s * ct, s * st, reach * c], [s, c * ct, -c * st, reach * s]
                rows += [0.0, st, ct, offset], [0.0, 0.0, 0.0, 1.0]
                frame = frame @ xp.stack([xp.stack(row) for row in rows])
            return frame[:3, 3]

        return xp.sum((xp.vmap(hand)(angles) - seen) ** 2)

    return loss, *[rng.normal(size=shape) for shape in [(joints, 3), (poses, joints), (poses, 3)]]


# Simulation


@application
def epidemic_by_age(xp, rng, groups=16, days=365):
    contacts, weeks = rng.random((groups, groups)) / groups, np.linspace(0, days, 53)

    def loss(log_rates, cases):
        def step(state, day):
            S, E, ill = state
            new = S * (1 - xp.exp(-xp.exp(xp.interp(day, weeks, log_rates)) * (contacts @ ill)))
            return xp.stack([S - new, E + new - E / 4, ill + E / 4 - ill / 6]), 1e4 * E / 4

        start = np.array([0.99, 0.005, 0.005])[:, None] * np.ones(groups)
        expected = xp.scan(step, start, np.arange(float(days)))[1]
        return xp.sum(expected - cases * xp.log(expected))

    return loss, -0.8 + 0.1 * rng.normal(size=53), 1.0 * rng.poisson(20, (days, groups))


@application
def gravitating_bodies(xp, rng, bodies=40, steps=200):
    def loss(speeds, places, masses):
        def step(state, _):
            x, v = state
            gaps = x[None] - x[:, None]
            pulls = masses * (xp.sum(gaps**2, axis=-1) + 0.1) ** -1.5
            v = v + 0.005 * xp.sum(pulls[:, :, None] * gaps, axis=1)
            return (x + 0.005 * v, v), None

        return xp.sum(xp.scan(step, (places, speeds), None, length=steps)[0][0] ** 2)

    return loss, *rng.normal(size=(2, bodies, 3)), rng.random(bodies) / bodies


@application
def seismic_inversion(xp, rng, side=80, steps=150):
    source = np.zeros((side, side))
    source[2, side // 2] = 1

    def loss(speed, pulse, recorded):
        def step(state, kick):
            u, before = state
            around = sum(xp.roll(u, shift, axis) for shift in (1, -1) for axis in (0, 1))
            after = 2 * u - before + speed**2 * (around - 4 * u) + kick * source
            return (after, u), after[1, ::4]

        traces = xp.scan(step, (0 * source, 0 * source), pulse)[1]
        return xp.sum((traces - recorded) ** 2)

    data = rng.normal(size=steps), rng.normal(size=(steps, side // 4))
    return loss, rng.uniform(0.3, 0.5, (side, side)), *data


@application
def heston_option(xp, rng, paths=10_000, steps=50):
    def loss(p, noise):
        start, pull, level, wobble, rho = p

        def step(state, z):
            log_price, variance = state
            spread = xp.sqrt(xp.maximum(variance, 1e-6) / steps)
            variance = variance + pull * (level - variance) / steps + wobble * spread * z[0]
            move = spread * (rho * z[0] + xp.sqrt(1 - rho**2) * z[1]) - spread**2 / 2
            return (log_price + move, variance), None

        (log_price, _), _ = xp.scan(step, (xp.zeros(paths), start * xp.ones(paths)), noise)
        return xp.mean(xp.maximum(xp.exp(log_price) - 1, 0))

    return loss, np.array([0.04, 1.5, 0.05, 0.3, -0.6]), rng.normal(size=(steps, 2, paths))


@application
def implicit_diffusion(xp, rng, cells=100, steps=100):
    def tridiagonal(below, middle, above, right):
        def down(previous, row):
            a, b, c, d = row
            pivot = b - a * previous[0]
            return ((c / pivot, (d - a * previous[1]) / pivot),) * 2

        def up(x, row):
            return (row[1] - row[0] * x,) * 2

        rows = xp.scan(down, (0.0, 0.0), (below, middle, above, right))[1]
        return xp.scan(up, 0.0, rows, reverse=True)[1]

    def loss(log_conductance, start, final):
        k = xp.exp(log_conductance)

        def step(u, _):
            return tridiagonal(-k[:-1], 1 + k[:-1] + k[1:], -k[1:], u + 0.1 * u * (1 - u)), None

        return xp.sum((xp.scan(step, start, None, length=steps)[0] - final) ** 2)

    return loss, rng.normal(size=cells + 1), *rng.random((2, cells))


@application
def truss_compliance(xp, rng, bays=20):
    places = np.array([(i, j) for i in range(bays + 1) for j in (0.0, 1.0)])
    bars = np.array([(i, j) for i in range(len(places)) for j in range(i + 1, i // 2 * 2 + 4)])
    bars = bars[bars[:, 1] < len(places)]
    freedoms = (2 * bars[:, :, None] + np.arange(2)).reshape(-1, 4)

    def loss(params, forces):
        areas, places = params
        spans = places[bars[:, 1]] - places[bars[:, 0]]
        lengths = xp.linalg.norm(spans, axis=1)
        cosines = xp.concatenate([-spans, spans], axis=1) / lengths[:, None]
        parts = (areas / lengths)[:, None, None] * cosines[:, :, None] * cosines[:, None, :]
        index = freedoms[:, :, None], freedoms[:, None, :]
        stiffness = xp.summed_at((places.size, places.size), index, parts)
        return forces @ xp.linalg.solve(stiffness[4:, 4:], forces) + areas @ lengths

    return loss, (rng.uniform(1, 2, len(bars)), places), rng.normal(size=places.size - 4)
