"""Each picture's artists hold the right numbers, judged by closed forms."""

import dask.array as da
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.contour import ContourSet
from sklearn.linear_model import LinearRegression, LogisticRegression

import mlp
from mlp import plots

RNG = np.random.default_rng(0)
x = np.linspace(-1, 1, 30)
t = 2 * x + 1 + RNG.normal(0, 0.2, 30)
DESIGN = np.stack([x, np.ones(30)], axis=1)
LINE = mlp.Objective(mlp.Network([1, 1]), x, t)
CURVE = mlp.Objective(mlp.Network([1, 3, 1]), x, t)
W = CURVE.net.init(seed=0)
X2 = RNG.normal(size=(40, 2))
SIDE = X2[:, 0] + 2 * X2[:, 1] > 0.5
TWO_CLASSES = mlp.Objective(mlp.Network([2, 1], likelihood="bernoulli"), X2, SIDE)


@pytest.fixture(autouse=True)
def _without_windows():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def artist(ax, label):
    return next(child for child in ax.get_children() if child.get_label() == label)


def half_width(band):
    """x, and half of the band's height there."""
    vertices = pd.DataFrame(band.get_paths()[0].vertices).groupby(0)[1]
    heights = vertices.max() - vertices.min()
    return heights.index.to_numpy(), heights.to_numpy() / 2


def contour_lines(ax):
    return [each for each in ax.collections if isinstance(each, ContourSet) and not each.filled]


def texts(ax):
    return [text.get_text() for text in ax.texts if text.get_text()]


PICTURES = {
    "fit": lambda **options: plots.fit(CURVE, W, **options),
    "predictions": lambda **options: plots.predictions(CURVE, W, **options),
    "regions": lambda **options: plots.decision_regions(TWO_CLASSES, [1, 2, 0], **options),
    "training": lambda **options: plots.training({"a": [3, 2, 1]}, **options),
    "contours": lambda **options: plots.contours(CURVE, W, **options),
    "hessian": lambda **options: plots.hessian(CURVE, W, **options),
    "spectrum": lambda **options: plots.spectrum(CURVE, W, **options),
    "gradient_sizes": lambda **options: plots.gradient_sizes(CURVE, W, **options),
    "network": lambda **options: plots.network(CURVE, W, **options),
}


@pytest.mark.parametrize("name", PICTURES)
def test_draws_on_the_given_axes_and_nowhere_else(name):
    figure, (ax, other) = plt.subplots(1, 2)
    assert PICTURES[name](ax=ax) is ax
    assert ax.has_data() and not other.has_data()
    assert plt.get_fignums() == [figure.number]


@pytest.mark.parametrize("name", PICTURES)
@pytest.mark.filterwarnings("error")
def test_nothing_is_clipped_and_no_glyph_is_missing(name):
    figure = PICTURES[name]().figure
    figure.canvas.draw()
    drawn, page = figure.get_tightbbox(), figure.bbox_inches.padded(0.01)
    assert page.contains(*drawn.min) and page.contains(*drawn.max)


@pytest.mark.parametrize("name", PICTURES)
def test_every_plot_says_what_it_shows(name):
    assert len(PICTURES[name]().get_label()) > 20


def test_panels_are_images_whose_text_alternative_keeps_names_as_typed():
    shown = plots.panels(plots.training({"<b>$1$": [3, 2]}), titles=['"A"'])
    assert not plt.get_fignums() and shown.html().count("<img") == 1
    assert 'alt="&quot;A&quot;. Training curves, which end at 2.' in shown.html()
    assert "Key: &lt;b&gt;$1$." in shown.html()
    with pytest.raises(ValueError, match="figure of its own"):
        plots.panels(*plt.subplots(1, 2)[1])


@pytest.mark.parametrize("floor", [0, 1000])
def test_the_key_gives_the_height_of_each_contour(floor):
    ax = plots.contours(lambda w: floor + w @ w, [0, 0], quadratic=False)
    (key,) = ax.child_axes
    base = float(key.get_ylabel().removeprefix("error").replace("−", "") or 0)
    heights = np.array([float(label.get_text()) for label in key.get_yticklabels()])
    assert base + heights == pytest.approx(contour_lines(ax)[0].levels, abs=0.01)


def test_fit_shows_the_data_the_output_and_the_hidden_units():
    ax = plots.fit(CURVE, W)
    curve, *units = ax.lines
    z = np.tanh(np.outer(curve.get_xdata(), W[:3]) + W[3:6])
    np.testing.assert_allclose(curve.get_ydata(), z @ W[6:9] + W[9])
    np.testing.assert_allclose([unit.get_ydata() for unit in units], z.T)
    np.testing.assert_array_equal(artist(ax, "data").get_offsets(), np.stack([x, t], axis=1))


def test_plain_weights_give_the_band_of_the_residuals():
    _, half = half_width(artist(plots.fit(LINE, [2, 1]), "95% of the noise"))
    np.testing.assert_allclose(half, 1.96 * np.sqrt(np.mean((2 * x + 1 - t) ** 2)), rtol=1e-4)


def test_a_posterior_gives_the_bands_of_bayesian_linear_regression():
    E = LINE.replace(weight_decay=0.5, noise_precision=25.0)
    ax = plots.fit(E, mlp.laplace(E, mlp.minimize(E, [0, 0]).x), limits=(-3, 3))
    covariance = np.linalg.inv(25 * DESIGN.T @ DESIGN + 0.5 * np.eye(2))
    for label, noise in [("95% for the curve", 0), ("95% for data", 1 / 25)]:
        at, half = half_width(artist(ax, label))
        variance = covariance[0, 0] * at**2 + 2 * covariance[0, 1] * at + covariance[1, 1]
        np.testing.assert_allclose(half, 1.96 * np.sqrt(variance + noise), rtol=1e-4)


def test_an_estimators_band_is_its_own_interval():
    X = np.linspace(0, 3, 300)[:, None]
    y = np.random.default_rng(0).lognormal(X[:, 0], 0.5)
    model = mlp.MLPRegressor(3, n_starts=1, random_state=0).fit(X, y)
    at, half = half_width(artist(plots.fit(model, X, y), "95% for data"))
    low, high = model.predict_interval(at[:, None])
    np.testing.assert_allclose(half, (high - low) / 2, rtol=1e-4)
    assert half[-1] > 5 * half[0]


@pytest.mark.filterwarnings("error")
def test_fit_varies_one_named_column_and_keeps_names_as_typed():
    table = pd.DataFrame(X2, columns=["a", r"$\cost$"])
    y = pd.Series(X2 @ [2, 3], name="yield")
    ax = plots.fit(LinearRegression().fit(table, y), table, y, column=r"$\cost$", at=[10, 0])
    at, curve = artist(ax, "fit").get_data()
    np.testing.assert_allclose(curve, 20 + 3 * at)
    assert ax.get_ylabel() == "yield"
    ax.figure.canvas.draw()  # As a formula, the column's name would not parse.


@pytest.mark.parametrize("kinds", [["rare", "common"], [5, 2]])
def test_categories_stay_at_their_commonest_value(kinds):
    kind = pd.Categorical(np.where(np.arange(30) % 3, kinds[1], kinds[0]))
    table = pd.DataFrame({"kind": kind, "x": x, "flag": np.arange(30) % 4 > 0})
    y = t + 5 * (kind == kinds[0]) - 3 * table.flag
    model = mlp.MLPRegressor(3, n_starts=1, random_state=0).fit(table, y)
    for at, offset in [(None, -3), (table.iloc[0], 5)]:
        along, curve = artist(plots.fit(model, table, y, column="x", at=at), "fit").get_data()
        np.testing.assert_allclose(curve, 2 * along + 1 + offset, atol=0.5)
    assert plots.predictions(model, table, y).has_data()


@pytest.mark.parametrize("hold", [np.asarray, da.from_array])
def test_large_data_are_sampled(hold):
    many = np.linspace(0, 1, 5000)
    E = mlp.Objective(mlp.Network([1, 1]), hold(many), hold(3 * many))
    points = artist(plots.fit(E, [1, 0]), "data").get_offsets()
    assert len(points) == 2000 and points[:, 0].max() > 0.99
    np.testing.assert_allclose(points[:, 1], 3 * points[:, 0])


def test_predictions_mark_the_rows_outside_their_interval():
    observed = np.where(np.arange(30) == 7, 5.0, x)
    ax = plots.predictions(mlp.Objective(mlp.Network([1, 1]), x, observed), [1, 0])
    np.testing.assert_allclose(artist(ax, "outside: 1 of 30").get_offsets(), [[x[7], 5]])


def test_the_decision_boundary_of_a_linear_model_is_its_line():
    ax = plots.decision_regions(TWO_CLASSES, [1, 2, -0.5])
    boundary = contour_lines(ax)[0].get_paths()[0].vertices
    np.testing.assert_allclose(boundary @ [1, 2], 0.5, atol=1e-4)
    np.testing.assert_array_equal(artist(ax, "y = 1").get_offsets(), X2[SIDE])
    red, _, blue = ax.images[0].get_array()[-1, -1]
    assert red > blue  # The top right corner belongs to the second class, which is orange.


def test_regions_take_string_labels_and_one_of_k_rows():
    labels = np.where(SIDE, "yes", "no")
    ax = plots.decision_regions(LogisticRegression().fit(X2, labels), X2.tolist(), list(labels))
    np.testing.assert_array_equal(artist(ax, "yes").get_offsets(), X2[SIDE])
    net = mlp.Network([2, 3], likelihood="categorical")
    ax = plots.decision_regions(mlp.Objective(net, X2, np.eye(3)[2 * SIDE]), net.init(seed=0))
    np.testing.assert_array_equal(artist(ax, "class 2").get_offsets(), X2[SIDE])


def test_training_curves_follow_the_closed_form_of_steepest_descent():
    result = mlp.minimize(lambda w: w**2 + 1, 1.0, method="gd", learning_rate=0.25, max_iter=5)
    halves = 0.5 ** np.arange(6)
    np.testing.assert_allclose(artist(plots.training(result, floor=1), "gd").get_ydata(), halves**2)
    slopes = plots.training([result], quantity="gradient_norm").lines[0].get_ydata()
    np.testing.assert_allclose(slopes, 2 * halves)


def test_negative_errors_get_a_linear_scale():
    assert plots.training([1.0, -1.0]).get_yscale() == "linear"


def test_contours_of_a_quadratic_lie_on_their_levels():
    ax = plots.contours(LINE, [0.0, 0.0], span=(2, 1))
    exact, approximate = contour_lines(ax)
    steps = np.array([4, 2]) / (plots.surface.GRID_POINTS - 1)
    interpolation_error = np.max(np.diag(DESIGN.T @ DESIGN) * steps**2) / 8
    for lines in (exact, approximate):
        for level, path in zip(lines.levels, lines.get_paths(), strict=True):
            errors = 0.5 * np.sum((path.vertices @ DESIGN.T - t) ** 2, axis=1)
            np.testing.assert_allclose(errors, level, atol=interpolation_error)
    assert texts(ax) == [f"λ = {value:.3g}" for value in np.linalg.eigvalsh(DESIGN.T @ DESIGN)]


def test_arrows_are_eigenvectors_with_lengths_as_the_contour_axes():
    H = np.array([[5.0, 3.0], [3.0, 5.0]])
    ax = plots.contours(lambda w: w @ H @ w / 2, [0, 0])
    long, short = (np.array(text.xy) for text in ax.texts if text.arrow_patch)
    np.testing.assert_allclose([H @ long, H @ short], [2 * long, 8 * short])
    assert np.linalg.norm(long) == pytest.approx(2 * np.linalg.norm(short))


@pytest.mark.parametrize(
    ("directions", "end"),
    [(None, [2, 3]), ((0, -1), [1, 2]), ([[0, 0, -2], [1, 0, 1]], [-3, 1])],
)
def test_paths_are_projected_onto_the_chosen_plane(directions, end):
    def bowl(w):
        return np.sum([1, 9, 4] * w**2)

    ax = plots.contours(bowl, np.zeros(3), paths={"p": [[1, 2, 3]]}, directions=directions)
    np.testing.assert_allclose(artist(ax, "p").get_xydata(), [end], atol=1e-12)


def test_an_objective_is_cut_along_its_two_largest_eigenvalues():
    ax = plots.contours(CURVE, W)
    second, first = np.linalg.eigvalsh(CURVE.hessian(W))[-2:]
    assert ax.get_xlabel().endswith(f"{first:.3g}") and ax.get_ylabel().endswith(f"{second:.3g}")


def test_a_diverging_path_leaves_the_picture():
    path = [[1, 1], [-2, 1], [1e200, 1], [np.inf, np.nan]]
    assert np.ptp(plots.contours(lambda w: w @ w, [0, 0], paths=path).get_xlim()) < 10


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("f", [lambda w: 0 * w[0], lambda w: w[0], lambda w: np.log(w[0])])
def test_flat_and_partly_undefined_surfaces_can_be_drawn(f):
    ax = plots.contours(f, [0.5, 0.5])
    ax.figure.canvas.draw()
    assert ax.get_xlim() == (-0.5, 1.5)


def test_the_heat_map_is_the_hessian_with_white_at_zero():
    image = plots.hessian(LINE, [0, 0]).images[0]
    np.testing.assert_allclose(image.get_array(), DESIGN.T @ DESIGN, atol=1e-12)
    assert image.cmap(image.norm(0.0)) == (1, 1, 1, 1)


def test_the_heat_map_divides_layers_where_masks_leave_them():
    net = mlp.Network([1, 3, 1], masks=[[[1, 0, 1]], None])
    ax = plots.hessian(mlp.Objective(net, x, t), net.init(seed=0), gauss_newton=True)
    assert ax.lines[0].get_ydata()[0] == 4.5


def test_the_spectrum_tells_signs_and_zeros_apart():
    ax = plots.spectrum(mlp.Quadratic(np.zeros(4), 0, np.zeros(4), np.diag([2, -5, 0, 7])))
    np.testing.assert_array_equal(artist(ax, "2 positive").get_xydata(), [[1, 7], [2, 2]])
    np.testing.assert_array_equal(artist(ax, "1 negative").get_xydata(), [[4, 5]])
    assert artist(ax, "1 zero, to rounding").get_xdata() == [3]


def test_gradient_sizes_are_each_layers_root_mean_square():
    # y = 3 (2 x + 0) + 0 at x = 1, t = 5, so the gradient is (3, 3) and (2, 1).
    E = mlp.Objective(mlp.Network([1, 1, 1], activation="identity"), [1], [5])
    sizes = plots.gradient_sizes(E, [2, 0, 3, 0]).lines[0].get_ydata()
    np.testing.assert_allclose(sizes, [3, np.sqrt(2.5)])


def test_the_diagram_joins_the_right_units_by_the_right_weights():
    net = mlp.Network([2, 1, 1], skip=True, masks=[[[0], [1]], [[1], [1], [0]]])
    w = net.pack([([[0], [1]], [2]), ([[-3], [4], [0]], [5])])
    ax = plots.network(net, w)
    edges = ax.collections[0]
    names = {text.get_position(): text.get_text() for text in ax.texts}
    ends = [[names[tuple(curve[i].round(9))] for i in (0, -1)] for curve in edges.get_segments()]
    assert ends == [["x₂", "z"], ["1", "z"], ["z", "y"], ["1", "y"], ["x₁", "y"]]
    assert texts(ax)[-5:] == ["1", "2", "−3", "5", "4"]
    assert np.argsort(edges.get_linewidths()).tolist() == [0, 1, 2, 4, 3]
    assert [dashes is not None for _, dashes in edges.get_linestyles()] == [0, 0, 1, 0, 0]


def test_the_diagram_shows_gradients():
    ax = plots.network(mlp.Objective(mlp.Network([1, 1]), [2], [7]), [1, 1], edges="gradient")
    assert texts(ax)[-2:] == ["−8", "−4"]


def test_wide_layers_are_shortened_and_say_their_size():
    ax = plots.network(mlp.Network([784, 256, 10]))
    assert len(ax.collections[0].get_segments()) == 2 * 11 * 10
    assert [label.get_text() for label in ax.get_xticklabels()][:2] == ["784 inputs", "256 tanh"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: plots.fit(CURVE.net, W), "Objective and its weights"),
        (lambda: plots.fit(CURVE, W[1:]), "length 10"),
        (lambda: plots.fit(CURVE, W * np.nan), "NaN"),
        (lambda: plots.fit(CURVE, W, output=1), "output must be"),
        (lambda: plots.fit(TWO_CLASSES, [1, 1, 1]), "column="),
        (lambda: plots.fit(TWO_CLASSES, [1, 1, 1], column=0, at=[1]), "each of 2 inputs"),
        (lambda: plots.fit(LinearRegression(), X2, t), "40 rows but y has 30"),
        (lambda: plots.predictions(TWO_CLASSES, [1, 1, 1]), "regression"),
        (lambda: plots.decision_regions(CURVE, W), "classifier"),
        (lambda: plots.decision_regions(LogisticRegression().fit(X2, SIDE), X2, 7 * SIDE), "7"),
        (lambda: plots.training([]), "empty"),
        (lambda: plots.training([1, 2], quantity="loss"), "quantity"),
        (lambda: plots.contours(CURVE, W, directions=(0, 10)), "directions"),
        (lambda: plots.contours(CURVE, W, directions=[W, 2 * W]), "independent"),
        (lambda: plots.contours(LINE, [0, 0], span=0), "span"),
        (lambda: plots.contours(LINE, [0, 0], paths=mlp.minimize(LINE, [0, 0])), "keep_path"),
        (lambda: plots.hessian(np.sum, W), "Objective"),
        (lambda: plots.spectrum(CURVE), "weights"),
        (lambda: plots.network(CURVE.net, W, edges="gradient"), "Objective"),
        (lambda: plots.network(CURVE.net, W, edges="size"), "edges"),
    ],
)
def test_bad_input_names_its_cause_and_leaves_no_figure(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
    assert not plt.get_fignums()
