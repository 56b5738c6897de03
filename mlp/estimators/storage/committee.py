"""The networks' part of the file format. Every string here stays as it is, as in `schema`."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from mlp.estimators.storage.archive import Entry
from mlp.evidence.committee import Assessment, Committee, Mixture
from mlp.evidence.dense import DenseCovariance
from mlp.evidence.design import Design
from mlp.evidence.expansion import affordable_sides
from mlp.evidence.kernel import KernelCovariance
from mlp.evidence.kronecker import KroneckerCovariance
from mlp.evidence.neighbours import Neighbours
from mlp.evidence.noise import Noise, Steps
from mlp.evidence.posterior import Posterior
from mlp.evidence.structure import Covariance
from mlp.evidence.tempering import Tempering
from mlp.model.johnson import Johnson, Shape
from mlp.model.likelihoods import CATEGORICAL
from mlp.model.network import Network

Record = Mapping[str, object]


def _describe_network(net: Network) -> Record:
    return {"network": [net.sizes, net.activation, net.likelihood.name]}


def _network(entry: Entry) -> Network:
    sizes, activation, likelihood = entry["network"].items(3)
    return Network(sizes.of(list), activation.of(str), likelihood.of(str))


def describe_committee(committee: Committee) -> Record:
    assessment = committee.assessment
    source = {
        "posteriors": [
            _describe_posterior(each, not assessment.design) for each in assessment.posteriors
        ],
        "rows": assessment.rows,
        "noise_variance": assessment.noise_variance,
        "sensitivity": assessment.sensitivity,
        "confidence": assessment.confidence,
        "noise": list(map(_describe_noise, assessment.noise)),
        "suspects": assessment.suspects,
        "log_weights": assessment.log_weights,
        "design": assessment.design and _describe_design(assessment.design),
    }
    fields = {
        "net": _describe_network(committee.net),
        "weights": committee.weights,
        "shares": committee.shares,
        "source": {"Assessment": source},
        "by_evidence": committee.by_evidence,
        "tempering": committee.tempering and committee.tempering.weights,
        "sharpness": committee.sharpness,
        "mixture": committee.mixture and _describe_mixture(committee.mixture),
    }
    return {"Committee": fields}


def rebuild_committee(entry: Entry) -> Committee:
    net, source = _network(entry["net"]), entry["source"]["Assessment"]
    shares = entry["shares"].floats(None)
    entry["shares"].require(np.all(shares > 0) and np.isclose(shares.sum(), 1), "add up to 1")
    weights = entry["weights"].floats(len(shares), net.n_weights)
    entry["weights"].require(np.isfinite(weights).all(), "be finite")
    members = source["posteriors"].items(len(shares))
    design = _design(source["design"]["Design"], net) if _has(source, "design") else None
    assessment = Assessment(
        posteriors=[_posterior(each["Posterior"], net, not design) for each in members],
        rows=source["rows"].number(),
        noise_variance=source["noise_variance"].floats(net.n_outputs),
        sensitivity=source["sensitivity"].floats(net.n_inputs),
        confidence=source["confidence"].floats(None, net.n_weights),
        noise=[Noise()] * net.n_outputs,
        design=design,
    )
    if "noise" in source:
        assessment = replace(
            assessment,
            noise=[_noise(each["Noise"], net) for each in source["noise"].items(net.n_outputs)],
            suspects=source["suspects"].indices() if _has(source, "suspects") else None,
            log_weights=source["log_weights"].number(),
        )
    committee = Committee(net, weights, shares, assessment, entry["by_evidence"].of(bool))
    if design:
        committee.source = partial(_completed, assessment, design)
    if _has(entry, "tempering"):
        columns = 1 if net.likelihood == CATEGORICAL else net.n_outputs
        committee.tempering = Tempering(entry["tempering"].floats(2 * net.sizes[-2] + 2, columns))
        committee.sharpness = entry["sharpness"].number()
    if _has(entry, "mixture"):
        committee.mixture = _mixture(entry["mixture"]["Mixture"], net)
    return committee


def _has(entry: Entry, key: str) -> bool:
    return key in entry and entry[key].value is not None


def _completed(assessment: Assessment, design: Design) -> Assessment:
    return replace(assessment, posteriors=list(map(design.completed, assessment.posteriors)))


def _describe_design(design: Design) -> Record:
    return {
        "Design": {"structure": design.structure, "X": design.X, "weights": design.sample_weight}
    }


def _design(entry: Entry, net: Network) -> Design:
    structure, X = entry["structure"].of(str), entry["X"].floats(None, net.n_inputs)
    entry.require(structure in affordable_sides(net, len(X)), "suit an exact structure")
    weights = entry["weights"].floats(len(X)) if _has(entry, "weights") else None
    return Design(structure, X, weights)


def _describe_mixture(mixture: Mixture) -> Record:
    neighbours = mixture.neighbours
    fields = {
        "share": mixture.share,
        "inputs": neighbours.inputs,
        "knots": neighbours.knots,
        "heights": neighbours.heights,
        "centres": neighbours.centres,
        "log_counts": neighbours.log_counts,
        "targets": neighbours.targets,
    }
    return {"Mixture": fields}


def _mixture(entry: Entry, net: Network) -> Mixture:
    inputs, share = entry["inputs"].indices(), entry["share"].number()
    entry["inputs"].require(len(inputs) > 0 and np.all(inputs < net.n_inputs), "be the network's")
    entry["share"].require(0 <= share <= 1, "lie between 0 and 1")
    knots, log_counts = entry["knots"].floats(len(inputs), None), entry["log_counts"].floats(None)
    neighbours = Neighbours(
        inputs=inputs,
        knots=knots,
        heights=entry["heights"].floats(*knots.shape),
        centres=entry["centres"].floats(len(inputs), len(log_counts)),
        log_counts=log_counts,
        targets=entry["targets"].floats(len(log_counts), net.n_outputs),
    )
    return Mixture(neighbours, share)


def _describe_noise(noise: Noise) -> Record:
    fields = {
        "tail": noise.shape.main.tail,
        "skew": noise.shape.main.skew,
        "second": [noise.shape.share, noise.shape.centre, noise.shape.width],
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
    tail, skew = entry["tail"].number(), entry["skew"].number()
    share, centre, width = (each.number() for each in entry["second"].items(3))
    entry.require(tail >= 0 and 0 <= share < 1 and width > 0, "describe a distribution")
    shape = Shape(Johnson(tail, skew), share, centre, width)
    return Noise(shape, Steps(columns, centres, widths), heights, entry["offset"].number())


def _describe_posterior(posterior: Posterior, has_covariance: bool) -> Record:
    fields = {
        "net": _describe_network(posterior.net),
        "weights": posterior.weights,
        "weight_decay": posterior.weight_decay,
        "noise_precision": posterior.noise_precision,
        "log_evidence": posterior.log_evidence,
        "covariance": _describe_covariance(posterior.covariance) if has_covariance else None,
        "determined": posterior.determined,
        "determined_by_output": posterior.determined_by_output,
    }
    return {"Posterior": fields}


def _posterior(entry: Entry, net: Network, has_covariance: bool) -> Posterior:
    entry["net"].require(_network(entry["net"]) is net, "be the committee's network")
    pending = DenseCovariance(np.empty((0, 0)))  # until the design completes it
    return Posterior(
        net=net,
        weights=entry["weights"].floats(net.n_weights),
        weight_decay=entry["weight_decay"].floats(net.n_weights),
        noise_precision=entry["noise_precision"].floats(net.n_outputs),
        log_evidence=entry["log_evidence"].number(),
        covariance=_covariance(entry["covariance"], net) if has_covariance else pending,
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
    raise TypeError(f"the format has no {covariance.structure} covariance")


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
