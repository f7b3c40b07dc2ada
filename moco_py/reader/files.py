"""The bytes of a model's files, and errors that name the file."""

from __future__ import annotations

import os
import re
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from google.protobuf.message import DecodeError

from canonical.errors import Error, InvalidGraphError, unreadable
from canonical.ir.mapping import MappedFile

FETCH_AGAIN = "download or export the model again"
# A larger file is mapped, and its weights are views of it for as long as the graph lives.
MAX_COPIED_BYTES = 1 << 20
HEAD_BYTES = 4096

# What may stand in the place of any file: how it starts, what it then is, and the next step.
LFS_POINTER = (
    rb"(?:\xef\xbb\xbf)?version https://git-lfs",
    "a Git LFS pointer, not the model itself",
    "fetch the model with `git lfs pull`",
)
FAILED_DOWNLOADS = (
    LFS_POINTER,
    (rb"\s*<(?:!(?i:doctype)|html)", "a web page, not the model itself", "download the raw file"),
)
UTF_16 = (rb"\xff\xfe|\xfe\xff", "UTF-16 text", "save it as UTF-8")


def file_data(path: Path) -> memoryview:
    with _reading(path), path.open("rb") as file:
        if os.fstat(file.fileno()).st_size <= MAX_COPIED_BYTES:
            return memoryview(file.read())
        return memoryview(MappedFile(file))


def part_data(
    path: Path, refused: Iterable[tuple[bytes, str, str]] = FAILED_DOWNLOADS
) -> memoryview:
    """The bytes of one of the several files that a model is made of."""
    if not os.path.isfile(path):
        hint = "copy all of the model's files, or " + FETCH_AGAIN
        raise Error(f"the model's file '{path}' is missing", hint=hint)
    data = file_data(path)
    for pattern, what, hint in refused:
        if re.match(pattern, data[:HEAD_BYTES]):
            raise InvalidGraphError(f"'{path}' is {what}", hint=hint)
    return data


def part_text(path: Path) -> str:
    return str(part_data(path, refused=[*FAILED_DOWNLOADS, UTF_16]), "utf-8-sig", "replace")


def file_head(path: Path) -> bytes:
    """How a regular file starts. A pipe gives no bytes, since it can be read only once."""
    if not os.path.isfile(path):
        return b""
    with _reading(path), path.open("rb") as file:
        return file.read(HEAD_BYTES)


def file_version(path: Path) -> Hashable:
    """Equal for two paths to one file, until it is written to."""
    with _reading(path):
        status = path.stat()
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def is_binary(data: memoryview) -> bool:
    """A binary protobuf marks its fields with control characters; text holds none."""
    return re.search(rb"[\x00-\x08\x0e-\x1f]", data[:HEAD_BYTES]) is not None


@contextmanager
def decoding(path: Path, hint: str = FETCH_AGAIN) -> Iterator[None]:
    """Blames the file for bytes that cannot be decoded."""
    try:
        yield
    except (DecodeError, UnicodeDecodeError) as error:
        message = f"'{path}' is truncated or damaged: {error!s:.200}"
        raise InvalidGraphError(message, hint=hint) from error


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise unreadable(path, error) from error
