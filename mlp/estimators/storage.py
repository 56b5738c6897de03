"""A fitted estimator as one `.npz` file: arrays and a JSON header, and never a pickle."""

import json
import os
import uuid
import zipfile
import zlib
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from mlp.estimators import MLPClassifier, MLPRegressor
from mlp.estimators.committee import Assessment, Committee
from mlp.estimators.descent import Progress
from mlp.estimators.scaling import Scaler
from mlp.estimators.tables import Columns
from mlp.evidence.dense import DenseCovariance
from mlp.evidence.kernel import KernelCovariance
from mlp.evidence.kronecker import KroneckerCovariance
from mlp.evidence.posterior import Posterior
from mlp.model.network import Network

FORMAT, VERSION = "autograd-core/mlp", 1

_ESTIMATORS = {kind.__name__: kind for kind in (MLPRegressor, MLPClassifier)}
# The only classes that a file can ask for. Their names and fields are part of the format.
_RECORDS = {
    kind.__name__: kind
    for kind in (
        *(Columns, Scaler, Progress, Committee, Assessment, Posterior),
        *(DenseCovariance, KernelCovariance, KroneckerCovariance),
    )
}
_COMMON = "n_features_in_", "n_outputs_", "_columns", "_scaler", "_committee", "_progress"
_ATTRIBUTES = {
    "MLPRegressor": (*_COMMON, "_target_scaler", "_output_names"),
    "MLPClassifier": (*_COMMON, "classes_", "_is_multilabel"),
}


def save(model: MLPRegressor | MLPClassifier, path: str | os.PathLike[str]) -> None:
    """Write a fitted model to exactly this path, which afterwards holds the old file or the new.

    >>> import tempfile
    >>> model = MLPRegressor((), random_state=0).fit([[0], [1], [2]], [1, 3, 5])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(model, f"{folder}/line.npz")
    ...     load(f"{folder}/line.npz").predict([[3]]).round(3)
    array([7.])
    """
    kind = type(model).__name__
    if _ESTIMATORS.get(kind) is not type(model):
        raise TypeError(f"mlp.save takes an mlp.MLPRegressor or mlp.MLPClassifier; got {kind}")
    check_is_fitted(model)
    if not (isinstance(model.activation, str) and isinstance(model.network_.activation, str)):
        raise ValueError("a file holds no code, so not a function as activation; use pickle")
    parameters = model.get_params()
    if isinstance(model.random_state, np.random.RandomState):
        parameters["random_state"] = None
    names = [name for name in (*_ATTRIBUTES[kind], "feature_names_in_") if hasattr(model, name)]
    arrays: dict[str, Any] = {}
    header = {
        "format": FORMAT,
        "version": VERSION,
        "estimator": kind,
        "parameters": _encode(parameters, arrays),
        "fitted": _encode({name: getattr(model, name) for name in names}, arrays),
    }
    _write_atomically(Path(path), {"header": np.array(json.dumps(header)), **arrays})


def _write_atomically(path: Path, arrays: dict[str, Any]) -> None:
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot save {path}: the folder {path.parent} does not exist")
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with open(draft, "xb") as file:
            np.savez(file, **arrays)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def _encode(value: Any, arrays: dict[str, Any]) -> Any:
    """JSON for a value, whose numeric arrays are added to `arrays`."""
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray) and value.dtype == object:
        return {"objects": _encode(value.tolist(), arrays)}
    if isinstance(value, np.ndarray):
        arrays[name := f"array_{len(arrays)}"] = value
        return {"array": name}
    if isinstance(value, list):
        return [_encode(item, arrays) for item in value]
    if isinstance(value, tuple | range):
        return {"tuple": _encode(list(value), arrays)}
    if isinstance(value, dict):
        return {"dict": {key: _encode(item, arrays) for key, item in value.items()}}
    if isinstance(value, Network):
        return {"network": [value.sizes, value.activation, value.likelihood.name]}
    if is_dataclass(value):
        content = {field.name: getattr(value, field.name) for field in fields(value)}
        if isinstance(value, Committee):
            content["source"] = value.assessment
        return {type(value).__name__: _encode(content, arrays)["dict"]}
    return value


def _decode(value: Any, arrays: Any) -> Any:
    if isinstance(value, list):
        return [_decode(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    ((tag, content),) = value.items()
    if tag == "array":
        return arrays[content]
    if tag == "objects":
        return np.array(content, dtype=object)
    if tag == "tuple":
        return tuple(_decode(content, arrays))
    if tag == "network":
        return Network(*content)
    items = {key: _decode(item, arrays) for key, item in content.items()}
    return items if tag == "dict" else _RECORDS[tag](**items)


# What NumPy, zipfile, json and the decoder raise for bytes that are not what they expect.
_UNREADABLE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
    *(ValueError, KeyError, TypeError, AttributeError),
)


def load(path: str | os.PathLike[str]) -> MLPRegressor | MLPClassifier:
    """The model that `save` wrote, which predicts identically. No code in the file is run.

    A file that is cut short, damaged, of another kind or from a newer version is a ValueError.
    """
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                if archive.testzip() is not None:
                    raise zipfile.BadZipFile("a checksum does not match")
            file.seek(0)
            with np.load(file, allow_pickle=False) as arrays:
                header = json.loads(str(arrays["header"]))
                version = header["version"]
                if header["format"] != FORMAT or version < 1:
                    raise ValueError("its header names another format")
                if version <= VERSION:
                    return _rebuild(header, arrays)
        except _UNREADABLE as error:
            raise ValueError(
                f"{path} is not a model written by mlp.save, or it is truncated or corrupt "
                f"({type(error).__name__}: {error})"
            ) from error
    raise ValueError(
        f"{path} has format version {version}, which is newer than this autograd-core can read "
        f"(version {VERSION}); upgrade autograd-core"
    )


def _rebuild(header: dict[str, Any], arrays: Any) -> MLPRegressor | MLPClassifier:
    kind = header["estimator"]
    model = _ESTIMATORS[kind](**_decode(header["parameters"], arrays))
    fitted = _decode(header["fitted"], arrays)
    for name in _ATTRIBUTES[kind]:
        setattr(model, name, fitted[name])
    if "feature_names_in_" in fitted:
        model.feature_names_in_ = fitted["feature_names_in_"]
    return model
