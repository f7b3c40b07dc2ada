"""The .canon file: a safetensors file of weights, with the text form as the tensor "graph"."""

from __future__ import annotations

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from canonical.errors import InvalidGraphError
from canonical.formats.files import OutputFiles
from canonical.formats.text.printer import print_graph
from canonical.ir import Array, Graph
from canonical.ir.memory import release_pages
from canonical.ir.types import I64, U8, dtype_name

_CHECKSUM_BYTES = 4


def write(graph: Graph, path: Path, files: OutputFiles, **_: Any) -> None:
    """Streams the tensors; the library would need all of them contiguous at once."""
    text, weights = print_graph(graph)
    tensors = {f"@{number}": weight for number, weight in enumerate(weights)}
    tensors["graph"] = np.frombuffer(text.encode(), U8)
    # Wide elements go first, so that every tensor is aligned.
    tensors = dict(sorted(tensors.items(), key=lambda entry: -entry[1].itemsize))
    with files.open(path) as file:
        file.write(_header(tensors | {"checksum": np.zeros(_CHECKSUM_BYTES, U8)}))
        crcs = {}
        for name, tensor in tensors.items():
            data = _bytes(tensor).data
            crcs[name] = zlib.crc32(data)
            file.write(data)
            release_pages(tensor)
        file.write(_checksum(crcs, tensors))


def read(path: Path) -> Graph:
    import safetensors.numpy

    from canonical.formats.text.parser import parse_graph, read_version

    def damaged(why: object) -> InvalidGraphError:
        return InvalidGraphError(f"damaged, or not a .canon file ({why})", hint="convert again")

    try:
        tensors = safetensors.numpy.load_file(path)
    except (safetensors.SafetensorError, ValueError) as error:
        raise damaged(error) from error
    except (AttributeError, TypeError) as error:  # The library asks NumPy for a dtype by name.
        raise damaged("a tensor has a dtype that NumPy lacks") from error
    if "graph" not in tensors or "checksum" not in tensors:
        raise damaged("it holds no graph")
    stored = tensors.pop("checksum").tobytes()
    contents = {name: _bytes(tensor) for name, tensor in tensors.items()}
    text = contents["graph"].tobytes().decode(errors="replace")
    if read_version(text) == 1:
        checksum = _version_1_checksum(contents)
    else:
        crcs = {name: zlib.crc32(data.data) for name, data in contents.items()}
        checksum = _checksum(crcs, tensors)
    if stored != checksum:
        raise damaged("the checksum differs")
    return parse_graph(text, contents)


def _header(tensors: dict[str, Array]) -> bytes:
    entries, offset = {}, 0
    for name, tensor in tensors.items():
        span = [offset, offset := offset + tensor.nbytes]
        dtype = dtype_name(tensor.dtype).upper()
        entries[name] = {"dtype": dtype, "shape": tensor.shape, "data_offsets": span}
    header = json.dumps(entries, separators=(",", ":")).encode()
    header += b" " * (-len(header) % 8)
    return len(header).to_bytes(8, "little") + header


def _bytes(tensor: Array) -> Array:
    return np.ascontiguousarray(tensor).reshape(-1).view(U8)


def _checksum(crcs: Mapping[str, int], tensors: Mapping[str, Array]) -> bytes:
    """Covers the header too: each tensor's name, dtype and shape, beside the CRC of its bytes."""
    rows = [(name, t.dtype.name, t.shape, crcs[name]) for name, t in sorted(tensors.items())]
    return zlib.crc32(json.dumps(rows).encode()).to_bytes(_CHECKSUM_BYTES, "little")


def _version_1_checksum(contents: Mapping[str, Array]) -> bytes:
    """Version 1 summed each tensor's 64-bit words, which is blind to their order."""

    def digest(data: Array) -> int:
        whole = len(data) // 8 * 8
        return int(data[:whole].view(I64).sum()) + int.from_bytes(data[whole:].tobytes(), "little")

    listed = json.dumps(sorted((name, digest(data)) for name, data in contents.items())).encode()
    parts = listed, contents["graph"].tobytes()
    return b"".join(zlib.crc32(part).to_bytes(4, "little") for part in parts)
