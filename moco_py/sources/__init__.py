"""Opens a model in any container. Each container's module is imported when it is needed."""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from canonical.errors import UsageError
from moco_py.reader.model import Model, Source
from moco_py.sources.graph_def import open_graph_def
from moco_py.sources.location import Container, locate


def open_model(
    source: Source | Model,
    *,
    signature: str | None = None,
    tags: Sequence[str] | None = None,
    shapes: Mapping[str, Sequence[int | None]] | None = None,
) -> Model:
    """`tags` choose a SavedModel's MetaGraph, and `signature` one of its signatures.

    `shapes` are the sizes of inputs by name, for a function that has yet to be traced.
    A model that is open already is given back.
    """
    if isinstance(source, Model):
        return source
    if not isinstance(source, str | os.PathLike):
        _refuse_choices(signature, tags)
        return _open_callable(source, shapes or {}) if callable(source) else open_graph_def(source)
    container, path = locate(Path(source))
    if container is Container.ARCHIVE:
        from moco_py.sources.archive import open_archive

        return open_archive(path, lambda inner: open_model(inner, signature=signature, tags=tags))
    if container is Container.SAVED_MODEL:
        from moco_py.sources.saved_model import open_saved_model

        return open_saved_model(path, signature, tags)
    _refuse_choices(signature, tags)
    if container is Container.CHECKPOINT:
        from moco_py.sources.checkpoint import open_checkpoint

        return open_checkpoint(path)
    if container is Container.TFJS:
        from moco_py.sources.tfjs import open_tfjs

        return open_tfjs(path)
    if container is Container.KERAS:
        from moco_py.sources.keras import open_keras_file

        return open_keras_file(path)
    return open_graph_def(source)


def open_signatures(
    source: str | os.PathLike[str], keys: Sequence[str], tags: Sequence[str] | None = None
) -> list[Model]:
    """A model for each of a SavedModel's signatures. What they share is read once."""
    from moco_py.sources.saved_model import SavedModel

    saved_model = functools.cache(lambda path: SavedModel(path, tags))

    def open_one(source: str | os.PathLike[str], key: str) -> Model:
        if isinstance(source, str | os.PathLike):
            container, path = locate(Path(source))
            if container is Container.SAVED_MODEL:
                return saved_model(path).model(key)
            if container is Container.ARCHIVE:
                from moco_py.sources.archive import open_archive

                return open_archive(path, lambda inner: open_one(inner, key))
        return open_model(source, signature=key, tags=tags)  # It says why it cannot.

    return [open_one(source, key) for key in keys]


def _open_callable(source: object, shapes: Mapping[str, Sequence[int | None]]) -> Model:
    from moco_py.sources.keras import is_keras_model, open_keras_model
    from moco_py.sources.tf_function import open_function

    return (open_keras_model if is_keras_model(source) else open_function)(source, shapes)


def model_files(path: Path) -> list[Path]:
    """The files that a model is made of. Others may lie in its folder."""
    container, path = locate(path)
    if container is Container.SAVED_MODEL:
        parts = ("*.pb", "*.pbtxt", "variables/**/*", "assets*/**/*")
        return [path, *(file for part in parts for file in path.parent.glob(part))]
    if container is Container.CHECKPOINT:
        import glob

        parts = (".meta", ".index", ".data-*", "-?????-of-?????")
        found = [f for part in parts for f in path.parent.glob(glob.escape(path.name) + part)]
        return [*found, *filter(os.path.isfile, (path, path.with_name("checkpoint")))]
    if container is Container.TFJS:
        from moco_py.sources.tfjs import shard_paths

        return [path, *shard_paths(path)]
    if container is Container.ARCHIVE:
        return list(filter(os.path.isfile, (path, *path.parents)))
    return [path]


def _refuse_choices(signature: str | None, tags: Sequence[str] | None) -> None:
    for flag, value in (("--signature", signature), ("--tags", tags)):
        if value is not None:
            raise UsageError(f"{flag} applies only to a SavedModel")
