"""Finds which container a path means, from the names and first bytes of files."""

from __future__ import annotations

import enum
import os
import re
from pathlib import Path

from canonical.errors import Error
from moco_py.reader.files import file_head

SAVED_MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt")
TFJS_FILE = "model.json"
HDF5_START = b"\x89HDF"

_TEXT_START = rb"(?:\xef\xbb\xbf)?(?:\s|#[^\n]*+)*+"
TEXT_GRAPH_DEF = _TEXT_START + rb"(?:node|library|versions?)\s*[:{<]"
_GRAPH_DEF = rb"\n(?!\s*(?:saved_model_schema_version|meta_graphs)\b)|" + TEXT_GRAPH_DEF
_SAVED_MODEL = rb"\x08\x01\x12|" + _TEXT_START + rb"(?:saved_model_schema_version|meta_graphs)\b"
_JSON = rb'(?:\xef\xbb\xbf)?\s*\{\s*"[ -~]*?"\s*:'
_ARCHIVE = rb"(?s)PK\x03\x04|\x1f\x8b\x08|.{257}ustar(?:\x0000|  \x00)"
_CANONICAL_TEXT = _TEXT_START + rb"canon\s"
_CHECKPOINT_STATE = _TEXT_START + rb"model_checkpoint_path\s*:"
_CHECKPOINT_PART = r"(?s)(.+?)(?:\.meta|\.index|\.data-.*|-\d{5}-of-\d{5})"


class Container(enum.Enum):
    """Beside each, the path that stands for it."""

    GRAPH_DEF = enum.auto()  # The file.
    SAVED_MODEL = enum.auto()  # saved_model.pb or saved_model.pbtxt.
    CHECKPOINT = enum.auto()  # The prefix of its files.
    TFJS = enum.auto()  # model.json.
    KERAS = enum.auto()  # The .keras or H5 file.
    ARCHIVE = enum.auto()  # The archive, or a path that goes on inside it.


def locate(path: Path) -> tuple[Container, Path]:
    if os.path.isdir(path):
        return _locate_in_folder(path)
    if prefix := _checkpoint_prefix(path):
        return Container.CHECKPOINT, prefix
    head = file_head(path)
    if re.match(_CHECKPOINT_STATE, head):
        return _locate_in_folder(path.parent)
    if head.startswith(HDF5_START) or (path.suffix == ".keras" and head.startswith(b"PK")):
        return Container.KERAS, path
    if _is_archive(path, head):
        return Container.ARCHIVE, path
    if not head and any(_is_archive(parent, file_head(parent)) for parent in path.parents):
        return Container.ARCHIVE, path
    # People also give that name to frozen graphs.
    is_so_named = head and path.name in SAVED_MODEL_FILES and not re.match(_GRAPH_DEF, head)
    if is_so_named or re.match(_SAVED_MODEL, head):
        return Container.SAVED_MODEL, path
    return Container.TFJS if re.match(_JSON, head) else Container.GRAPH_DEF, path


def is_canonical_file(path: Path) -> bool:
    """A .txt file may also be a GraphDef."""
    if path.suffix.lower() == ".txt":
        return re.match(_CANONICAL_TEXT, file_head(path)) is not None
    return path.suffix.lower() == ".canon" and not os.path.isdir(path)


def checkpoints_in(folder: Path) -> list[Path]:
    """The .meta file of the latest checkpoint if the folder says which that is, or else all."""
    found = sorted(path for path in folder.glob("*.meta") if not path.name.startswith("._"))
    if len(found) > 1 and os.path.isfile(folder / "checkpoint"):
        from moco_py.sources.checkpoint import latest_name

        latest = f"{latest_name(folder / 'checkpoint')}.meta"
        return [path for path in found if path.name == latest] or found
    return found


def _is_archive(path: Path, head: bytes) -> bool:
    return path.suffix != ".keras" and re.match(_ARCHIVE, head) is not None


def _locate_in_folder(folder: Path) -> tuple[Container, Path]:
    for path in _saved_model_files(folder):
        if os.path.isfile(path):
            return Container.SAVED_MODEL, path
    checkpoints = checkpoints_in(folder)
    if len(checkpoints) == 1:
        return Container.CHECKPOINT, checkpoints[0].with_suffix("")
    if not checkpoints and os.path.isfile(folder / TFJS_FILE):
        return Container.TFJS, folder / TFJS_FILE
    models = checkpoints or sorted(folder.glob("*.pb*")) or sorted(folder.glob("*/saved_model.pb"))
    hint = f"name one model, such as '{models[-1]}'" if models else "name a frozen .pb file"
    hint = _hint_for_variables(folder) or hint
    raise Error(f"'{folder}' is a folder, but not one SavedModel or checkpoint", hint=hint)


def _hint_for_variables(folder: Path) -> str | None:
    if folder.name == "variables" and any(map(os.path.isfile, _saved_model_files(folder.parent))):
        return f"these are the variables of a SavedModel; name its folder, '{folder.parent}'"
    return None


def _saved_model_files(folder: Path) -> list[Path]:
    return [folder / name for name in SAVED_MODEL_FILES]


def _checkpoint_prefix(path: Path) -> Path | None:
    """From the prefix itself, or from any of the checkpoint's files."""
    part = re.fullmatch(_CHECKPOINT_PART, path.name)
    prefix = path.parent / part[1] if part else path
    if os.path.isfile(f"{prefix}.meta") and path.suffix not in (".pb", ".pbtxt"):
        return prefix
    if (part and os.path.exists(path)) or os.path.isfile(f"{prefix}.index"):
        hint = "a checkpoint without its graph holds only weights; export a SavedModel instead"
        hint = _hint_for_variables(prefix.parent) or hint
        raise Error(f"the checkpoint '{prefix}' has no .meta file", hint=hint)
    return None
