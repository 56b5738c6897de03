import numpy as np
import pandas as pd
import pytest

import mlp
from mlp.cli import main


@pytest.fixture(scope="session")
def homes():
    rng, n = np.random.default_rng(0), 40
    table = pd.DataFrame(
        {
            "town": rng.choice(["Zürich", "Saint-Étienne", "A Coruña, ES"], n),
            "area": rng.uniform(40, 2000, n).round(1),
            "tax": rng.integers(100, 9000, n),
            "sold": pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(0, 300, n), "D"),
        }
    )
    price = table.area + table.tax / 9 + 3 * table.sold.dt.day_of_year + 99 * table.town.str.len()
    return table.assign(price=(price + rng.normal(0, 20, n)).round(2))


@pytest.fixture(scope="session")
def model(homes):
    return mlp.MLPRegressor((), n_starts=1).fit(homes.drop(columns="price"), homes.price)


@pytest.fixture
def run(tmp_path, monkeypatch, capfd, model):
    """Runs a command in a folder that holds model.npz, and gives its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    mlp.save(model, "model.npz")

    def run(command):
        try:
            main(command.split())
        except SystemExit as exit:
            return exit.code, *capfd.readouterr()
        return 0, *capfd.readouterr()

    return run
