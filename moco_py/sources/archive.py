"""A .tar.gz, .tar or .zip that holds a model. It is unpacked into a temporary folder."""

from __future__ import annotations

import gzip
import io
import os
import re
import shutil
import tarfile
import weakref
import zipfile
import zlib
from collections.abc import Callable, Hashable, Iterator
from pathlib import Path, PureWindowsPath
from typing import IO, Any

from canonical.errors import Error, InvalidGraphError, UnsupportedError, aligned_rows
from moco_py.reader.files import FETCH_AGAIN, file_head, file_version
from moco_py.reader.model import Model
from moco_py.reader.table_ops import FILE_INITIALIZERS
from moco_py.sources.location import (
    HDF5_START,
    SAVED_MODEL_FILES,
    TEXT_GRAPH_DEF,
    TFJS_FILE,
    Container,
    checkpoints_in,
    locate,
)
from moco_py.sources.temporary import TemporaryFolder

MAX_UNPACKED_BYTES = 8 << 30
MAX_MEMBERS = 20_000
_MAX_FOLDER_DEPTH = 64
_CHUNK_BYTES = 1 << 20
_UNPACK_YOURSELF = "unpack it yourself, and name the model in it"
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, ValueError)


# Opening another signature finds the same files, and so shares their weights.
_IN_USE: weakref.WeakValueDictionary[Hashable, TemporaryFolder] = weakref.WeakValueDictionary()


def open_archive(path: Path, open_inner: Callable[[Path], Model]) -> Model:
    """`path` may go on inside the archive, to name one of several models."""
    archive = next(filter(os.path.isfile, (path, *path.parents)))
    version = file_version(archive)
    shared = _IN_USE.get(version)
    try:
        unpacked = shared or TemporaryFolder(archive.name)
    except OSError as error:
        raise _unpacking_error(archive, error) from error
    is_needed = shared is not None
    try:
        if shared is None:
            _unpack(archive, unpacked.folder)
        model = _open_unpacked(archive, path.relative_to(archive), unpacked.folder, open_inner)
        # What it needs is read or mapped by now, or lies in a folder of its own.
        if model.original.unpacked if model.original else not _reads_vocabulary(model):
            return model
        _IN_USE[version], is_needed = unpacked, True
        return unpacked.held_by(model)
    finally:
        if not is_needed:
            unpacked.remove()


def _reads_vocabulary(model: Model) -> bool:
    return any(node.op in FILE_INITIALIZERS for node in model.graph_def.node)


def _open_unpacked(
    archive: Path, member: Path, folder: Path, open_inner: Callable[[Path], Model]
) -> Model:
    try:
        path = folder / member if member.parts else _only_model(folder)
        if locate(path)[0] is Container.ARCHIVE:
            raise UnsupportedError(f"'{path}' is an archive in an archive", hint=_UNPACK_YOURSELF)
        return open_inner(path)
    except Error as error:
        error.message = error.message.replace(str(folder), str(archive))
        error.hint = error.hint and error.hint.replace(str(folder), str(archive))
        raise


def _only_model(root: Path) -> Path:
    # Beside another model, an H5 file is most often weights or data.
    models = sorted(_models_in(root)) or sorted(_h5_files_in(root))
    if not models:
        hint = "it should hold a .pb, a SavedModel, a .meta checkpoint, a Keras file or model.json"
        raise Error(f"the archive '{root}' holds no model", hint=hint)
    if len(models) > 1:
        listed = aligned_rows([[str(model.relative_to(root))] for model in models])
        message = f"the archive '{root}' holds {len(models)} models\n{listed}"
        raise Error(message, hint=f"name one, as in '{models[0]}'")
    return models[0]


def _models_in(root: Path) -> Iterator[Path]:
    for name, subfolders, files in os.walk(root):
        folder = Path(name)
        if saved := [file for file in SAVED_MODEL_FILES if file in files]:
            subfolders.clear()
            yield folder / saved[0]
            continue
        checkpoints = checkpoints_in(folder)
        yield from checkpoints
        for file in files:
            if file.startswith("._"):  # What macOS notes about another file.
                continue
            # Training leaves a copy of a checkpoint's graph beside it.
            is_text = not checkpoints and _is_text_graph(folder / file)
            if file == TFJS_FILE or file.endswith((".pb", ".keras")) or is_text:
                yield folder / file


def _h5_files_in(root: Path) -> Iterator[Path]:
    return (path for path in root.rglob("*") if file_head(path).startswith(HDF5_START))


def _is_text_graph(path: Path) -> bool:
    """Label maps are .pbtxt files too."""
    return path.suffix == ".pbtxt" and re.match(TEXT_GRAPH_DEF, file_head(path)) is not None


def _unpack(archive: Path, folder: Path) -> None:
    """Makes only plain files and folders, so no link can lead outside."""
    head = file_head(archive)
    try:
        folder.mkdir()
        if head.startswith(b"PK\x03\x04"):
            _unpack_zip(archive, folder)
        else:
            with (gzip.open if head.startswith(b"\x1f\x8b") else open)(archive, "rb") as stream:
                _unpack_tar(archive, _BoundedStream(stream), folder)
    except (*_DAMAGE, OverflowError, RecursionError) as error:
        message = f"the archive '{archive}' is truncated or damaged: {error!s:.200}"
        raise InvalidGraphError(message, hint=FETCH_AGAIN) from error
    except (OSError, RuntimeError) as error:  # A zip that needs a password raises the second.
        raise _unpacking_error(archive, error) from error


def _unpacking_error(archive: Path, error: Exception) -> Error:
    cause = getattr(error, "strerror", None) or error
    return Error(f"cannot unpack '{archive}': {cause!s:.200}", hint=_UNPACK_YOURSELF)


def _unpack_zip(archive: Path, folder: Path) -> None:
    with zipfile.ZipFile(archive) as file:
        members = file.infolist()
        _check_size(archive, len(members), sum(member.file_size for member in members))
        for member in members:
            # Python reads the other methods with no bound on the memory that they take.
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                message = f"'{archive}' is compressed with another method than deflate"
                raise UnsupportedError(message, hint=_UNPACK_YOURSELF)
            if not member.filename.endswith(("/", "\\")):
                with file.open(member) as source:
                    _write(archive, folder, member.filename, source)


def _unpack_tar(archive: Path, stream: Any, folder: Path) -> None:
    """A tar has no list of its members, so each is counted before it is written."""
    size = 0
    with tarfile.open(fileobj=stream, mode="r:") as file:
        for count, member in enumerate(file, 1):
            if member.size < 0:
                raise tarfile.ReadError(f"'{member.name}' has a negative size")
            if member.issparse():  # tarfile trusts the map of its holes, and fills them in memory.
                message = f"the archive '{archive}' holds {member.name!r:.200} as a sparse file"
                raise UnsupportedError(message, hint=_UNPACK_YOURSELF)
            size += member.size
            _check_size(archive, count, size)
            if member.isfile() and (source := file.extractfile(member)):
                _write(archive, folder, member.name, source)
    while padding := stream.read(_CHUNK_BYTES):  # gzip's checksum comes last.
        size += len(padding)
        _check_size(archive, 0, size)


class _BoundedStream(io.RawIOBase):
    """tarfile reads a header in one piece, however long that claims to be."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def read(self, size: int = -1) -> bytes:
        if not 0 <= size <= 2 * _CHUNK_BYTES:
            raise tarfile.ReadError("a header is too long")
        return bytes(self._stream.read(size))

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return int(self._stream.seek(offset, whence))


def _check_size(archive: Path, count: int, size: int) -> None:
    if count > MAX_MEMBERS or size > MAX_UNPACKED_BYTES:
        limit = (
            f"{MAX_MEMBERS:,} files" if count > MAX_MEMBERS else f"{MAX_UNPACKED_BYTES >> 30} GB"
        )
        raise UnsupportedError(f"the archive '{archive}' holds over {limit}", hint=_UNPACK_YOURSELF)


def _write(archive: Path, folder: Path, name: str, source: IO[bytes]) -> None:
    path = PureWindowsPath(name)  # Splits at both kinds of slash.
    if path.anchor or ".." in path.parts or not 0 < len(path.parts) <= _MAX_FOLDER_DEPTH:
        message = f"the archive '{archive}' would write {name!r:.200} outside its folder"
        raise InvalidGraphError(message, hint="do not trust it")
    target = folder.joinpath(*path.parts)
    target.parent.mkdir(parents=True, exist_ok=True)
    with target.open("wb") as file:
        shutil.copyfileobj(source, file, _CHUNK_BYTES)
