"""The file format, as docs/estimators.md describes it.

Every string here is part of the format, and stays as it is when a class or a field is renamed.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from mlp.estimators.classifier import MLPClassifier
from mlp.estimators.descent import Progress
from mlp.estimators.preprocessor import Preprocessor
from mlp.estimators.regressor import MLPRegressor
from mlp.estimators.scaling import Scaler
from mlp.estimators.storage.archive import Entry
from mlp.estimators.storage.columns import describe_columns, rebuild_columns
from mlp.evidence.committee import Assessment, Committee
from mlp.evidence.dense import DenseCovariance
from mlp.evidence.kernel import KernelCovariance
from mlp.evidence.kronecker import KroneckerCovariance
from mlp.evidence.noise import Noise, Steps
from mlp.evidence.posterior import Posterior
from mlp.evidence.structure import Covariance
from mlp.model.johnson import Johnson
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
        "_committee": _describe_committee(model._committee),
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
    model._committee = _committee(fitted["_committee"]["Committee"])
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
    return None if isinstance(value, np.random.RandomState) else value


def _parameter(entry: Entry) -> object:
    if "tuple" in entry:
        return tuple(entry["tuple"].of(list))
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


def _describe_network(net: Network) -> Record:
    return {"network": [net.sizes, net.activation, net.likelihood.name]}


def _network(entry: Entry) -> Network:
    sizes, activation, likelihood = entry["network"].items(3)
    return Network(sizes.of(list), activation.of(str), likelihood.of(str))


def _describe_committee(committee: Committee) -> Record:
    assessment = committee.assessment
    source = {
        "posteriors": list(map(_describe_posterior, assessment.posteriors)),
        "rows": assessment.rows,
        "noise_variance": assessment.noise_variance,
        "sensitivity": assessment.sensitivity,
        "confidence": assessment.confidence,
        "noise": list(map(_describe_noise, assessment.noise)),
        "suspects": assessment.suspects,
        "log_weights": assessment.log_weights,
    }
    fields = {
        "net": _describe_network(committee.net),
        "weights": committee.weights,
        "shares": committee.shares,
        "source": {"Assessment": source},
        "by_evidence": committee.by_evidence,
    }
    return {"Committee": fields}


def _committee(entry: Entry) -> Committee:
    net, source = _network(entry["net"]), entry["source"]["Assessment"]
    shares = entry["shares"].floats(None)
    entry["shares"].require(np.all(shares > 0) and np.isclose(shares.sum(), 1), "add up to 1")
    weights = entry["weights"].floats(len(shares), net.n_weights)
    entry["weights"].require(np.isfinite(weights).all(), "be finite")
    members = source["posteriors"].items(len(shares))
    assessment = Assessment(
        posteriors=[_posterior(each["Posterior"], net) for each in members],
        rows=source["rows"].number(),
        noise_variance=source["noise_variance"].floats(net.n_outputs),
        sensitivity=source["sensitivity"].floats(net.n_inputs),
        confidence=source["confidence"].floats(None, net.n_weights),
        noise=[Noise()] * net.n_outputs,
    )
    if "noise" in source:
        assessment = replace(
            assessment,
            noise=[_noise(each["Noise"], net) for each in source["noise"].items(net.n_outputs)],
            suspects=None if source["suspects"].value is None else source["suspects"].indices(),
            log_weights=source["log_weights"].number(),
        )
    return Committee(net, weights, shares, assessment, entry["by_evidence"].of(bool))


def _describe_noise(noise: Noise) -> Record:
    fields = {
        "tail": noise.shape.tail,
        "skew": noise.shape.skew,
        "columns": noise.steps.columns,
        "centres": noise.steps.centres,
        "widths": noise.steps.widths,
        "heights": noise.heights,
        "offset": noise.offset,
    }
    return {"Noise": fields}


def _noise(entry: Entry, net: Network) -> Noise:
    columns = entry["columns"].indices()
    entry["columns"].require(np.all(columns <= net.n_inputs), "be inputs, or the mean")
    centres, widths, heights = (
        entry[key].floats(len(columns)) for key in ("centres", "widths", "heights")
    )
    entry["widths"].require(np.all(widths > 0), "be positive")
    shape = Johnson(entry["tail"].number(), entry["skew"].number())
    entry["tail"].require(entry["tail"].number() >= 0, "not be negative")
    return Noise(shape, Steps(columns, centres, widths), heights, entry["offset"].number())


def _describe_posterior(posterior: Posterior) -> Record:
    fields = {
        "net": _describe_network(posterior.net),
        "weights": posterior.weights,
        "weight_decay": posterior.weight_decay,
        "noise_precision": posterior.noise_precision,
        "log_evidence": posterior.log_evidence,
        "covariance": _describe_covariance(posterior.covariance),
        "determined": posterior.determined,
        "determined_by_output": posterior.determined_by_output,
    }
    return {"Posterior": fields}


def _posterior(entry: Entry, net: Network) -> Posterior:
    entry["net"].require(_network(entry["net"]) is net, "be the committee's network")
    return Posterior(
        net=net,
        weights=entry["weights"].floats(net.n_weights),
        weight_decay=entry["weight_decay"].floats(net.n_weights),
        noise_precision=entry["noise_precision"].floats(net.n_outputs),
        log_evidence=entry["log_evidence"].number(),
        covariance=_covariance(entry["covariance"], net),
        determined=entry["determined"].floats(net.n_weights),
        determined_by_output=entry["determined_by_output"].floats(net.n_outputs),
    )


def _describe_covariance(covariance: Covariance) -> Record:
    match covariance:
        case DenseCovariance(root=root):
            return {"DenseCovariance": {"root": root}}
        case KernelCovariance(inputs=u, slopes=g, decays=decays, root=root):
            return {"KernelCovariance": {"inputs": u, "slopes": g, "decays": decays, "root": root}}
        case KroneckerCovariance(inputs=U, units=V, variances=variances):
            return {"KroneckerCovariance": {"inputs": U, "units": V, "variances": variances}}
    raise TypeError(f"format version {VERSION} has no {covariance.structure} covariance")


def _covariance(entry: Entry, net: Network) -> Covariance:
    if "DenseCovariance" in entry:
        return DenseCovariance(
            entry["DenseCovariance"]["root"].floats(net.n_weights, net.n_weights)
        )
    inputs, units = [size + 1 for size in net.sizes[:-1]], net.sizes[1:]
    fields = entry["KernelCovariance" if "KernelCovariance" in entry else "KroneckerCovariance"]

    def by_layer(key: str, *axes: Iterable[int]) -> list[np.ndarray]:
        layers = zip(fields[key].items(len(units)), *axes, strict=True)
        return [layer.floats(*shape) for layer, *shape in layers]

    if "KroneckerCovariance" in entry:
        return KroneckerCovariance(
            inputs=by_layer("inputs", inputs, inputs),
            units=by_layer("units", units, units),
            variances=by_layer("variances", inputs, units),
        )
    root = fields["root"].floats(None, None)
    fields["root"].require(root.shape[0] == root.shape[1], "be square")
    rows = [len(root)] * len(units)
    return KernelCovariance(
        inputs=by_layer("inputs", rows, inputs),
        slopes=by_layer("slopes", rows, units),
        decays=by_layer("decays", inputs),
        root=root,
    )
