"""Reads samples from an .npz, a .npy, or a folder of arrays or images, a few at a time."""

from __future__ import annotations

import mmap
import shutil
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from canonical.errors import Error, UsageError, unreadable
from canonical.ir import Array, Graph, Value
from canonical.rewrite import Progress
from canonical.runtimes import packages

ARRAY_SUFFIXES = (".npy", ".npz")
IMAGE_SUFFIXES = (".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")
# Pillow's mode for each number of channels.
_IMAGE_MODES: dict[Any, str] = {1: "L", 3: "RGB", 4: "RGBA"}


class Batch(NamedTuple):
    """One sample or many, for every input."""

    where: str
    # By the inputs' names or in their order; or one array for a lone input.
    arrays: Any
    # Whether it is taken apart even if the model could take it whole.
    is_stack: bool

    def read(self, name: str, index: Any) -> Array:
        array = self.arrays[name]
        part = np.array(array[index])
        is_read_only_map = isinstance(array, np.memmap) and array.mode == "r"
        if (
            is_read_only_map
            and isinstance(array.base, mmap.mmap)
            and hasattr(mmap, "MADV_DONTNEED")
        ):
            array.base.madvise(mmap.MADV_DONTNEED)  # Or the pages that were read would pile up.
        return part


def read_batches(path: Path, graph: Graph, progress: Progress) -> Iterator[Batch]:
    inputs = graph.ends().inputs
    takes_floats = any(x.dtype.kind == "f" for x in inputs.values())
    takes_raw_values = "mean" in graph.notes or "std" in graph.notes or not takes_floats
    is_folder = path.is_dir()
    files = _files_in(path) if is_folder else [path]
    has_images = any(file.suffix.lower() in IMAGE_SUFFIXES for file in files)
    if has_images and not takes_raw_values:
        progress.warn(
            "images are fed as pixels from 0 to 255; if the model was trained on other values, "
            "add --mean and --std"
        )
    for file in files:
        suffix, where = file.suffix.lower(), f"'{file}'"
        with tempfile.TemporaryDirectory() as scratch:
            with _reading(file):
                if suffix in IMAGE_SUFFIXES:
                    arrays: Any = _image(file, inputs)
                else:
                    arrays = _mapped(file) if suffix == ".npy" else _unpacked(file, Path(scratch))
            yield Batch(where, arrays, is_stack=not is_folder and suffix in ARRAY_SUFFIXES)


def _files_in(folder: Path) -> list[Path]:
    """Hidden files are left out, such as the ._photo.jpg that macOS puts beside each photo."""
    files = [
        path
        for path in sorted(folder.rglob("*"))
        if path.suffix.lower() in ARRAY_SUFFIXES + IMAGE_SUFFIXES
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    ]
    if not files:
        raise UsageError(f"'{folder}' has no .npy, .npz or image file")
    return files


@contextmanager
def _reading(file: Path) -> Iterator[None]:
    try:
        file.open("rb").close()
    except OSError as error:
        raise unreadable(file, error) from error
    try:
        yield
    except (Error, MemoryError):
        raise
    except Exception as error:  # zipfile, NumPy and each image decoder raise their own kinds.
        is_image = file.suffix.lower() in IMAGE_SUFFIXES
        kind = "an image" if is_image else "an .npz or .npy file of plain arrays"
        raise Error(f"'{file}' is damaged, or not {kind}") from error


def _mapped(file: Path) -> Array:
    array: Array = np.lib.format.open_memmap(file, mode="r")
    return array


def _unpacked(file: Path, scratch: Path) -> dict[str, Array]:
    """numpy.load would read each array whole."""
    arrays = {}
    with zipfile.ZipFile(file) as archive:
        for number, member in enumerate(archive.namelist()):
            copy = scratch / f"{number}.npy"
            with archive.open(member) as packed, copy.open("wb") as unpacked:
                shutil.copyfileobj(packed, unpacked)
            arrays[member.removesuffix(".npy")] = _mapped(copy)
    return arrays


def _image(file: Path, inputs: Mapping[str, Value]) -> Array:
    """Pixels from 0 to 255, upright, and resized to the input."""
    (name, value), *others = inputs.items()
    if others:
        hint = "give an .npz file, with an array for each"
        raise UsageError(f"an image feeds one input, but the model has {len(inputs)}", hint=hint)
    has_channels = value.rank in (3, 4) and value.shape[-1] in _IMAGE_MODES
    if not has_channels and value.rank not in (2, 3):
        hint = "its last axes must be height, width and 1, 3 or 4 channels; else give arrays"
        raise UsageError(f"'{name}' is {value.type}, which holds no image", hint=hint)
    height, width, channels = (value.shape if has_channels else (*value.shape, 1))[-3:]
    packages.require("PIL", "to read images")
    from PIL import Image, ImageMode, ImageOps

    with Image.open(file) as stored:
        if np.dtype(ImageMode.getmode(stored.mode).typestr).itemsize > 1:  # Pillow would clip it.
            raise UsageError(f"'{file}' has values of more than 8 bits", hint="give arrays")
        image = ImageOps.exif_transpose(stored).convert(_IMAGE_MODES[channels])
    wanted = zip((width, height), image.size, strict=True)
    width, height = (size if isinstance(size, int) else own for size, own in wanted)
    pixels = np.asarray(image.resize((width, height), Image.Resampling.BILINEAR))
    return pixels.reshape(height, width, -1) if has_channels else pixels
