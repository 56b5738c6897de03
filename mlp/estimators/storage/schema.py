"""The file format, as docs/estimators.md describes it.

Every string here is part of the format, and stays as it is when a class or a field is renamed.
"""

from collections.abc import Mapping

import numpy as np

from mlp.estimators.classifier import MLPClassifier
from mlp.estimators.descent import Progress
from mlp.estimators.preprocessor import Preprocessor
from mlp.estimators.regressor import MLPRegressor
from mlp.estimators.scaling import Scaler
from mlp.estimators.storage.archive import Entry
from mlp.estimators.storage.columns import describe_columns, rebuild_columns
from mlp.estimators.storage.committee import describe_committee, rebuild_committee
from mlp.model.network import Network

FORMAT, VERSION = "autograd-core/mlp", 2

Model = MLPRegressor | MLPClassifier
Record = Mapping[str, object]


def describe(model: Model) -> Record:
    """The header of a fitted model's file, with its arrays in their places."""
    preprocessor, columns = model._preprocessor, model._preprocessor.columns
    fitted: dict[str, object] = {
        "n_features_in_": model.n_features_in_,
        "n_outputs_": model.n_outputs_,
        "_columns": describe_columns(columns),
        "named_columns": columns.is_named,
        "_scaler": _describe_scaler(preprocessor.inputs),
        "_committee": describe_committee(model._committee),
        "_progress": _describe_progress(model._progress),
    }
    if isinstance(model, MLPRegressor):
        fitted["_target_scaler"] = _describe_scaler(preprocessor.targets)
        fitted["_output_names"] = model._output_names
    else:
        fitted |= {"classes_": model.classes_, "_is_multilabel": model._is_multilabel}
    if hasattr(model, "feature_names_in_"):
        fitted["feature_names_in_"] = model.feature_names_in_
    parameters = {name: _describe_parameter(value) for name, value in model.get_params().items()}
    return {
        "format": FORMAT,
        "version": VERSION,
        "estimator": "MLPRegressor" if isinstance(model, MLPRegressor) else "MLPClassifier",
        "parameters": {"dict": parameters},
        "fitted": {"dict": fitted},
    }


def rebuild(header: Entry) -> Model:
    """The model that a header describes, once every part is found to fit the others."""
    kind = {"MLPRegressor": MLPRegressor, "MLPClassifier": MLPClassifier}[
        header["estimator"].of(str)
    ]
    parameters, fitted = header["parameters"]["dict"], header["fitted"]["dict"]
    model = kind().set_params(
        **{name: _parameter(parameters[name]) for name in parameters.of(dict)}
    )
    model._committee = rebuild_committee(fitted["_committee"]["Committee"])
    net = model._committee.net
    model.n_features_in_ = width = fitted["n_features_in_"].of(int)
    model.n_outputs_ = fitted["n_outputs_"].of(int)
    fitted["n_outputs_"].require(model.n_outputs_ == net.n_outputs, "be the network's")
    model._progress = _progress(fitted["_progress"]["Progress"], net)
    if "feature_names_in_" in fitted:
        model.feature_names_in_ = fitted["feature_names_in_"].array(width)
    if isinstance(model, MLPRegressor):
        targets = _scaler(fitted["_target_scaler"]["Scaler"], net.n_outputs)
        names = fitted["_output_names"]
        is_flat = names.value is None and net.n_outputs == 1
        model._output_names = None if is_flat else names.of(list)
        names.require(is_flat or len(names.items()) == net.n_outputs, "name every output")
        likelihoods = ["gaussian", "poisson"]
    else:
        model._is_multilabel = fitted["_is_multilabel"].of(bool)
        targets = Scaler.identity(net.n_outputs if model._is_multilabel else 1)
        model.classes_ = fitted["classes_"].array(max(net.n_outputs, 2))
        likelihoods = ["bernoulli" if model._is_multilabel or net.n_outputs == 1 else "categorical"]
    fitted.require(net.likelihood.name in likelihoods, f"have a likelihood among {likelihoods}")
    inputs = _scaler(fitted["_scaler"]["Scaler"], net.n_inputs)
    model._preprocessor = Preprocessor(
        rebuild_columns(fitted, width, net.n_inputs), inputs, targets
    )
    return model


def _describe_parameter(value: object) -> object:
    if isinstance(value, tuple | range):
        return {"tuple": list(value)}
    if isinstance(value, Mapping):
        return {"pairs": list(value.items())}
    return None if isinstance(value, np.random.RandomState) else value


def _parameter(entry: Entry) -> object:
    if "tuple" in entry:
        return tuple(entry["tuple"].of(list))
    if "pairs" in entry:
        return dict(pair.of(list) for pair in entry["pairs"].items())
    return entry.array(None) if isinstance(entry.value, dict) else entry.value


def _describe_scaler(scaler: Scaler) -> Record:
    return {"Scaler": {"centre": scaler.centre, "spread": scaler.spread}}


def _scaler(entry: Entry, width: int) -> Scaler:
    centre, spread = entry["centre"].floats(width), entry["spread"].floats(width)
    entry.require(np.all(np.isfinite(centre) & (spread > 0)), "be finite, with positive spreads")
    return Scaler(centre, spread)


def _describe_progress(progress: Progress) -> Record:
    fields = {
        "state": {"dict": {name: np.asarray(value) for name, value in progress.state.items()}},
        "loss_curve": progress.loss_curve,
        "validation_scores": progress.validation_scores,
        "n_iter": progress.n_iter,
        "rows_seen": progress.rows_seen,
    }
    return {"Progress": fields}


def _progress(entry: Entry, net: Network) -> Progress:
    memory, state = entry["state"]["dict"], {}
    for name in dict.fromkeys(["x", *memory.of(dict)]):
        shape = () if name in ("beta_1_power", "beta_2_power") else (net.n_weights,)
        is_array = "array" in memory[name] or shape
        state[name] = memory[name].floats(*shape) if is_array else np.array(memory[name].number())
    return Progress(
        state=state,
        loss_curve=[each.number() for each in entry["loss_curve"].items()],
        validation_scores=[each.number() for each in entry["validation_scores"].items()],
        n_iter=entry["n_iter"].of(int),
        rows_seen=entry["rows_seen"].of(int),
    )
