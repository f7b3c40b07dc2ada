"""A TF1 checkpoint: a MetaGraph in a .meta file, and the variables beside it."""

from __future__ import annotations

from pathlib import Path, PureWindowsPath

from canonical.ir.mapping import files_behind, unchanged
from moco_py.reader.files import decoding, part_text
from moco_py.reader.model import Assets, Model, Original
from moco_py.reader.schema import container_class
from moco_py.sources.meta_graph import MetaGraph, binary_message
from moco_py.sources.saver import restored_model


def open_checkpoint(prefix: Path) -> Model:
    path = Path(f"{prefix}.meta")
    with decoding(path):
        data = binary_message(path, "MetaGraphDef")
        with unchanged(files_behind([data])):
            model = restored_model(MetaGraph(data), Original(path, data), prefix)
    return model._replace(assets=Assets(path.parent))


def latest_name(state_file: Path) -> str:
    """The name that a `checkpoint` file gives. Its folder is that of the machine that trained."""
    from moco_py.reader.text import parse_text

    with decoding(state_file, hint="mend it, or name a checkpoint's .meta file"):
        state = parse_text(part_text(state_file), container_class("CheckpointState")())
    return PureWindowsPath(state.model_checkpoint_path).name  # Splits at both kinds of slash.
