"""A fitted estimator as one `.npz` file: arrays and a JSON header, and never a pickle."""

import os
import tokenize
import zipfile
import zlib

from sklearn.utils.validation import check_is_fitted

from mlp.estimators.classifier import MLPClassifier
from mlp.estimators.regressor import MLPRegressor
from mlp.estimators.storage import schema
from mlp.estimators.storage.archive import read_header, write

# What NumPy, zipfile, json and the schema raise for bytes that are not what they expect.
_UNREADABLE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
    *(ValueError, KeyError, TypeError, OverflowError, SyntaxError, tokenize.TokenError),
)


def save(model: MLPRegressor | MLPClassifier, path: str | os.PathLike[str]) -> None:
    """Write a fitted model to exactly this path, which afterwards holds the old file or the new.

    A file that is already there keeps its permissions and hard links, and a symbolic link is
    followed.

    >>> import tempfile
    >>> model = MLPRegressor((), random_state=0).fit([[0], [1], [2]], [1, 3, 5])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(model, f"{folder}/line.npz")
    ...     load(f"{folder}/line.npz").predict([[3]]).round(3)
    array([7.])
    """
    if type(model) not in (MLPRegressor, MLPClassifier):
        kind = type(model).__name__
        raise TypeError(f"mlp.save takes an mlp.MLPRegressor or mlp.MLPClassifier; got {kind}")
    check_is_fitted(model)
    if not (isinstance(model.activation, str) and isinstance(model.network_.activation, str)):
        raise ValueError("a file holds no code, so not a function as activation; use pickle")
    write(path, schema.describe(model))


def load(path: str | os.PathLike[str]) -> MLPRegressor | MLPClassifier:
    """The model that `save` wrote, which predicts identically. No code in the file is run.

    A file that is cut short, damaged, of another kind or from a newer version is a ValueError.
    """
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                header = read_header(archive, os.fstat(file.fileno()).st_size)
                version = header["version"].of(int)
                if header["format"].of(str) != schema.FORMAT or version < 1:
                    raise ValueError("its header names another format")
                if version <= schema.VERSION:
                    return schema.rebuild(header)
        except _UNREADABLE as error:
            raise ValueError(
                f"{path} is not a model written by mlp.save, or it is truncated or corrupt "
                f"({type(error).__name__}: {error})"
            ) from error
    raise ValueError(
        f"{path} has format version {version}, which is newer than this autograd-core can read "
        f"(version {schema.VERSION}); upgrade autograd-core"
    )
