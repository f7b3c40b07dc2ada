"""Tells models from the other files in a user's folder, without opening them as models."""

from __future__ import annotations

import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from moco_py.reader.files import file_data, file_head
from moco_py.sources.location import (
    HDF5_START,
    SAVED_MODEL_FILES,
    TEXT_GRAPH_DEF,
    TFJS_FILE,
    checkpoints_in,
)

_ARCHIVE_ENDINGS = (".zip", ".tar", ".tar.gz", ".tgz")
_H5_SUFFIXES = (".h5", ".hdf5")
_MODEL_SUFFIXES = (".pb", ".pbtxt", ".meta", ".keras", *_H5_SUFFIXES)


def is_model_file(path: Path) -> bool:
    """Whether it is the one file that stands for a model, even if that is damaged."""
    if path.suffix in (".pb", ".keras") or path.name in SAVED_MODEL_FILES:
        return True
    if path.suffix == ".pbtxt":
        # Label maps are .pbtxt files too, and training leaves a copy of a checkpoint's graph.
        is_copy = path.name == "graph.pbtxt" and checkpoints_in(path.parent)
        return not is_copy and re.match(TEXT_GRAPH_DEF, file_head(path)) is not None
    if path.suffix == ".meta":
        return path in checkpoints_in(path.parent)
    if path.name == TFJS_FILE:  # Keras's `to_json` is often saved under that name.
        return _holds(path, b'"weightsManifest"')
    if path.suffix in _H5_SUFFIXES:  # Without that attribute it is weights or data.
        return not file_head(path).startswith(HDF5_START) or _holds(path, b"model_config")
    return path.name.endswith(_ARCHIVE_ENDINGS) and _is_model_archive(path)


def _holds(path: Path, text: bytes) -> bool:
    return re.search(re.escape(text), file_data(path)) is not None


def _is_model_archive(path: Path) -> bool:
    try:
        members = map(PurePosixPath, _member_names(path))
        return any(one.suffix in _MODEL_SUFFIXES or one.name == TFJS_FILE for one in members)
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, OSError):
        return True  # Opening it as a model says what is wrong.


def _member_names(path: Path) -> Iterator[str]:
    if path.suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            yield from archive.namelist()
    else:
        with tarfile.open(path) as tar:
            yield from (member.name for member in tar)
