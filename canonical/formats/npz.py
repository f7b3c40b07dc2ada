"""Named arrays in .npz files.

Strings are NumPy's own, of bytes or text, since Python objects would need pickle. Those drop
trailing NULs, so where that would happen a second array has the true lengths.
"""

from __future__ import annotations

import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from canonical.errors import Error, unreadable
from canonical.formats.files import OutputFiles
from canonical.ir import Array
from canonical.ir.strings import as_strings, map_elements
from canonical.ir.types import I64, STRING

_LENGTHS = " lengths"


def read_arrays(path: Path) -> dict[str, Array]:
    hint = 'write it with numpy.savez(path, **{"x:0": array}), and strings as numpy.array(["a"])'
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as stored:
            return _decoded({name: np.asarray(stored[name]) for name in stored.files})
    except OSError as error:
        raise unreadable(path, error) from error
    except MemoryError:
        raise
    except Exception as error:  # zipfile, each decompressor and NumPy raise their own kinds.
        raise Error(
            f"'{path}' is damaged, or not an .npz file of numbers or fixed-width strings", hint=hint
        ) from error


def write_arrays(arrays: Mapping[str, Array], path: Path, files: OutputFiles) -> None:
    """As numpy.savez, which would take an array named "file" for its own argument."""
    with files.open(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in _encoded(arrays).items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def _encoded(arrays: Mapping[str, Array]) -> dict[str, Array]:
    stored = dict(arrays)
    for name, array in arrays.items():
        if array.dtype == STRING:
            stored[name], lengths = array.astype(bytes), map_elements(len, I64, array)
            if (np.strings.str_len(stored[name]) != lengths).any():
                stored[name + _LENGTHS] = lengths
    return stored


def _decoded(stored: dict[str, Array]) -> dict[str, Array]:
    for name in [name for name, array in stored.items() if array.dtype.kind in "SU"]:
        stored[name] = as_strings(stored[name])
        if (lengths := stored.pop(name + _LENGTHS, None)) is not None:
            stored[name] = map_elements(
                lambda s, n: s.ljust(n, b"\0"), STRING, stored[name], lengths
            )
    return stored
