"""Finds the models in a folder, and the golden files that belong to each."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from canonical import Error
from canonical.targets import CANON, TARGETS
from moco_py.reader.model import read_text
from moco_py.sources.discovery import is_model_file
from moco_py.sources.location import SAVED_MODEL_FILES
from moco_py.verification.golden.structure import VERSION_1_HEADING

EXPORTED_FORMATS = [name for name in TARGETS if name != CANON.name]
_GRAPH_SUFFIXES = (".pb", ".pbtxt")
_BESIDE_SAVED_MODEL = (
    *("fingerprint.pb", "keras_metadata.pb", "tfhub_module.pb"),
    *("assets", "assets.extra", "debug", "variables"),
)


class GoldenFiles(NamedTuple):
    text: Path
    arrays: Path


def files_of(model: Path, format: str = CANON.name) -> GoldenFiles:
    return GoldenFiles(*(Path(f"{model}{_ending(format)}.{kind}") for kind in ("txt", "npz")))


def recorded_formats(model: Path) -> list[str]:
    return [name for name in TARGETS if any(map(os.path.exists, files_of(model, name)))]


def side_file(model: Path, suffix: str) -> Path:
    """Such as net.flags, for net.pb or net.tar.gz."""
    return model.with_name(model.stem.removesuffix(".tar") + suffix)


def find_models(folder: Path, excluded: Sequence[str] = ()) -> list[Path]:
    """The file that stands for each model. `folder` may also be one such file."""
    if os.path.isfile(folder):
        return [folder]
    files = _files(folder, excluded)
    saved = [path.parent for path in files if path.name in SAVED_MODEL_FILES]
    recorded = {model for _, model in _golden_files(files)}

    def is_model(path: Path) -> bool:
        is_hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
        is_part = any(_is_part_of(saved_model, path) for saved_model in saved)
        return not is_hidden and not is_part and is_model_file(path)

    models = [path for path in files if path in recorded or is_model(path)]
    if not models:
        raise Error(f"there is no TensorFlow model in '{folder}'")
    return models


def expected_to_have_goldens(models: Sequence[Path]) -> list[Path]:
    """The release that wrote version 1 saw only graphs, so its folders may hold other models."""
    texts = {model: files_of(model).text for model in models if files_of(model).text.exists()}
    headings = (read_text(text).strip().partition("\n")[0].strip() for text in texts.values())
    if not texts or any(heading != VERSION_1_HEADING for heading in headings):
        return list(models)
    return [model for model in models if model.suffix in _GRAPH_SUFFIXES]


def orphans(folder: Path, excluded: Sequence[str] = ()) -> list[Path]:
    """Golden files whose model is gone."""
    found = _golden_files(_files(folder, excluded))
    return [path for path, model in found if not model.exists()]


def _ending(format: str) -> str:
    return ".golden" if format == CANON.name else f".golden.{format}"


def _files(folder: Path, excluded: Sequence[str]) -> list[Path]:
    def is_excluded(path: Path) -> bool:
        inner = path.relative_to(folder)
        return any(one.match(pattern) for one in (inner, *inner.parents) for pattern in excluded)

    found = folder.rglob("*") if os.path.isdir(folder) else ()
    return sorted(path for path in found if not os.path.isdir(path) and not is_excluded(path))


def _golden_files(files: Sequence[Path]) -> Iterator[tuple[Path, Path]]:
    """Each text file, with its model."""
    for path in files:
        for ending in (f"{_ending(format)}.txt" for format in TARGETS):
            if path.name.endswith(ending):
                yield path, Path(str(path).removesuffix(ending))


def _is_part_of(saved_model: Path, path: Path) -> bool:
    """Whether it is one of the files that exporters put beside a saved_model.pb."""
    if not path.is_relative_to(saved_model):
        return False
    return path.relative_to(saved_model).parts[0] in _BESIDE_SAVED_MODEL
