"""The container: a tree of JSON whose arrays are the members of a zip archive."""

from __future__ import annotations

import contextlib
import json
import math
import os
import shutil
import stat
import uuid
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, TypeVar

import numpy as np
from numpy.lib import format as npy

T = TypeVar("T")

# `write` does not compress. A model that was zipped again shrinks by far less than this factor,
# so an archive that claims more, beyond a small size in bytes, is not unpacked.
LARGEST_COMPRESSION, SMALL_ARCHIVE = 100, 2**24


def write(path: str | os.PathLike[str], header: Mapping[str, object]) -> None:
    """Write the tree, with each array replaced by the name of a member that holds it."""
    members: dict[str, Any] = {}

    def as_json(value: object) -> object:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray):
            raise TypeError(f"a file cannot hold {value!r}; use pickle")
        if value.dtype == object:
            return {"objects": value.tolist()}
        members[name := f"array_{len(members)}"] = value
        return {"array": name}

    text = json.dumps(header, default=as_json)
    with replacing(Path(path)) as file:
        np.savez(file, header=np.array(text), **members)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A new file that takes the place, owner and permissions of the old one when it is whole.

    Renaming is atomic, but would part a file from its other hard links, so such a one is rewritten.
    """
    old = path.stat() if path.exists() else None
    if old and not stat.S_ISREG(old.st_mode):  # A pipe or a device is written to, not replaced.
        with open(path, "wb") as file:
            yield file
        return
    path = path.resolve()
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot save {path}: the folder {path.parent} does not exist")
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        # Private until it has the old file's permissions.
        with _synced(draft, "xb", 0o600 if old else 0o666) as file:
            yield file
        if old and old.st_nlink > 1:
            _rewrite(path, draft)
            return
        if old:
            for owner in (-1, old.st_gid), (old.st_uid, -1):
                with contextlib.suppress(OSError, AttributeError):  # Not every user may do so.
                    os.chown(draft, *owner)
            draft.chmod(stat.S_IMODE(old.st_mode))
        os.replace(draft, path)
    finally:
        if draft.exists():
            draft.chmod(0o600)  # Windows deletes no read-only file.
            draft.unlink()


def _rewrite(path: Path, draft: Path) -> None:
    """Copy the draft into the file. Until either version is whole there, the old lies beside it."""
    if not os.access(path, os.W_OK):
        raise PermissionError(f"cannot save {path}: it is read-only and has other hard links")
    old = draft.with_name(f"{draft.stem[1:]}.old")
    try:
        _copy(path, old, "xb")
    except BaseException:
        old.unlink(missing_ok=True)
        raise
    try:
        _copy(draft, path, "r+b")
    except BaseException:
        try:
            _copy(old, path, "r+b")
        except OSError as error:
            raise OSError(f"cannot save {path} ({error}); its old contents are in {old}") from error
        old.unlink()
        raise
    old.unlink()


def _copy(source: Path, target: Path, mode: str) -> None:
    with open(source, "rb") as given, _synced(target, mode, 0o600) as file:
        shutil.copyfileobj(given, file)
        file.truncate()  # Last, so that going back needs no more room on the disk.


@contextlib.contextmanager
def _synced(path: Path, mode: str, permissions: int) -> Iterator[IO[bytes]]:
    with open(path, mode, opener=lambda name, flags: os.open(name, flags, permissions)) as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def read_header(archive: zipfile.ZipFile, file_bytes: int) -> Entry:
    """The root of the tree. Reading it all takes memory in proportion to the file's size."""
    unpacked = sum(member.file_size for member in archive.infolist())
    if unpacked > max(LARGEST_COMPRESSION * file_bytes, SMALL_ARCHIVE):
        raise ValueError(f"its {file_bytes:,} bytes would unpack to {unpacked:,}")
    members = {each.filename: _read_member(archive, each) for each in archive.infolist()}
    return Entry(json.loads(members.pop("header.npy").item()), "header", members)


def _read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray:
    # zipfile unpacks other methods without a limit, whatever size the member claims.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{member.filename} is compressed by another method than deflate")
    with archive.open(member) as file:
        is_short = npy.read_magic(file) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if is_short else npy.read_array_header_2_0)(
            file
        )
        if (
            not dtype.itemsize
            or math.prod(shape) * dtype.itemsize != member.file_size - file.tell()
        ):
            raise ValueError(f"{member.filename} does not hold an array of its shape, {shape}")
        file.seek(0)
        return npy.read_array(file, allow_pickle=False)


@dataclass(frozen=True)
class Entry:
    """One place in the tree. Each way of reading it checks that it holds what is asked for."""

    value: object
    path: str
    members: dict[str, np.ndarray]  # those not yet taken, since each belongs to one place

    def require(self, holds: bool | np.bool, rule: str) -> None:
        if not holds:
            raise ValueError(f"{self.path} must {rule}")

    def of(self, kind: type[T]) -> T:
        if not isinstance(self.value, kind):
            raise ValueError(f"{self.path} must be of type {kind.__name__}")
        return self.value

    def number(self) -> float:
        return float(self.value) if isinstance(self.value, int) else self.of(float)

    def __contains__(self, key: str) -> bool:
        return isinstance(self.value, dict) and key in self.value

    def __getitem__(self, key: str) -> Entry:
        self.require(key in self, f"have the key {key!r}")
        return Entry(self.of(dict)[key], f"{self.path}.{key}", self.members)

    def items(self, length: int | None = None) -> list[Entry]:
        items = self.of(list)
        self.require(length in (None, len(items)), f"have {length} items")
        return [Entry(item, f"{self.path}[{i}]", self.members) for i, item in enumerate(items)]

    def array(self, *shape: int | None) -> np.ndarray:
        """An array of any type. None in its shape stands for any length."""
        if "objects" in self:
            array = np.array(self["objects"].of(list), dtype=object)
        else:
            array = self.members.pop(self["array"].of(str) + ".npy")
        fits = [wanted in (None, found) for wanted, found in zip(shape, array.shape, strict=False)]
        self.require(
            array.ndim == len(shape) and all(fits), f"have shape {shape}, not {array.shape}"
        )
        return array

    def floats(self, *shape: int | None) -> np.ndarray:
        array = self.array(*shape)
        self.require(array.dtype.kind == "f" and not np.isnan(array).any(), "hold real numbers")
        return array.astype(float, copy=False)

    def indices(self) -> np.ndarray:
        array = self.array(None)
        self.require(array.dtype.kind == "i" and np.all(array >= 0), "hold positions")
        return array
