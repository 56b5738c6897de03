"""No way of marking a value as missing is read as a number, wherever data go in."""

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest

import mlp

VALUES = np.resize([1, 2, 0], 12)
X, Y = VALUES[:, None] * 1.0, VALUES % 2
MISSING = np.arange(12) == 7
NET = mlp.Network([1, 1])


def in_pandas(x, dtype):
    table = (pd.Series if x.ndim == 1 else pd.DataFrame)(x).astype(dtype)
    table.iloc[7] = None
    return table


def masked(x):
    return np.ma.array(x, mask=MISSING.reshape(x.shape))


def with_object(x, marker):
    x = x.astype(object)
    x.flat[7] = marker
    return x


def times(x, unit):
    return np.where(MISSING.reshape(x.shape), np.array("NaT", unit), x.astype(int).astype(unit))


MARKS = {
    "masked": masked,
    "list of masked rows": lambda x: list(masked(x)),
    "masked chunk": lambda x: da.from_array(masked(x), chunks=5),
    "NaT among durations": lambda x: times(x, "m8[s]"),
    "NaT among dates": lambda x: times(x, "M8[s]"),
    "NaT in a chunk": lambda x: da.from_array(times(x, "m8[s]"), chunks=5),
    "NaT in pandas": lambda x: in_pandas(x.astype(int), "m8[s]"),
    "NaT among objects": lambda x: with_object(x, np.timedelta64("NaT")),
    "pandas' NaT among objects": lambda x: with_object(x, pd.NaT),
    "NA": lambda x: in_pandas(x, "Int64"),
    "NA among objects": lambda x: with_object(x, pd.NA),
}


def estimator(kind):
    return kind((), n_starts=1, max_iter=3)


USES = {
    "Network": lambda bad: NET([1, 0], bad(X)),
    "Objective X": lambda bad: mlp.Objective(NET, bad(X), Y),
    "Objective t": lambda bad: mlp.Objective(NET, X, bad(Y)),
    "Objective weights": lambda bad: mlp.Objective(NET, X, Y, sample_weight=bad(VALUES)),
}
for kind in (mlp.MLPRegressor, mlp.MLPClassifier):
    for method in ("fit", "score"):

        def call(*data, kind=kind, method=method):
            return getattr(estimator(kind).fit(X, Y), method)(*data)

        USES |= {
            f"{kind.__name__}.{method} X": lambda bad, call=call: call(bad(X), Y),
            f"{kind.__name__}.{method} y": lambda bad, call=call: call(X, bad(Y)),
            f"{kind.__name__}.{method} weights": lambda bad, call=call: call(X, Y, bad(VALUES)),
        }


def is_understood(mark, use):
    """Estimators take a table's missing cells, and leave out a row without a target."""
    if use.endswith(" y"):
        return "masked" not in mark and "chunk" not in mark
    return use.startswith("MLP") and use.endswith(" X") and mark in ("NA", "NaT in pandas")


REFUSED = [(mark, use) for mark in MARKS for use in USES if not is_understood(mark, use)]


@pytest.mark.parametrize("mark, use", REFUSED)
def test_a_missing_value_is_an_error(mark, use):
    with pytest.raises(ValueError, match=r"missing|NaN"):
        dask.compute(USES[use](MARKS[mark]))


@pytest.mark.parametrize("mark", ["NA", "NaT in pandas"])
def test_an_estimator_takes_pandas_marks_as_it_takes_nan(mark):
    fits = (
        estimator(mlp.MLPRegressor).set_params(random_state=0).fit(table, Y).predict(table)
        for table in (MARKS[mark](X), in_pandas(X, float))
    )
    np.testing.assert_allclose(*fits)


def test_logits_refuse_a_mask_too():
    with pytest.raises(ValueError, match="masked"):
        NET.logits([1, 0], masked(X))


def test_a_mask_that_hides_nothing_changes_nothing():
    plain, wrapped = (
        estimator(mlp.MLPRegressor).set_params(random_state=0).fit(*map(hold, (X, Y, VALUES)))
        for hold in (np.array, np.ma.array)
    )
    np.testing.assert_array_equal(wrapped.predict(np.ma.array(X)), plain.predict(X))
