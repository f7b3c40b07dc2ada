"""The .canon file: a safetensors file of weights, with the text form as the tensor "graph"."""

from __future__ import annotations

import json
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from canonical.errors import InvalidGraphError
from canonical.formats.files import OutputFiles
from canonical.formats.text.printer import print_graph
from canonical.ir import Array, Graph
from canonical.ir.memory import release_pages
from canonical.ir.types import I64, U8, dtype_name


def write(graph: Graph, path: Path, files: OutputFiles, **_: Any) -> None:
    """Streams the tensors; the library would need all of them contiguous at once."""
    text, weights = print_graph(graph)
    tensors = {f"@{number}": weight for number, weight in enumerate(weights)}
    tensors["graph"] = np.frombuffer(text.encode(), U8)
    # Wide elements go first, so that every tensor is aligned.
    tensors = dict(sorted(tensors.items(), key=lambda entry: -entry[1].itemsize))
    with files.open(path) as file:
        file.write(_header(tensors | {"checksum": np.zeros(8, U8)}))
        digests = {}
        for name, tensor in tensors.items():
            data = _bytes(tensor)
            file.write(data.data)
            digests[name] = _digest(data)
            release_pages(tensor)
        file.write(_checksum(digests.items(), text.encode()))


def read(path: Path) -> Graph:
    import safetensors.numpy

    from canonical.formats.text.parser import parse_graph

    def damaged(why: object) -> InvalidGraphError:
        return InvalidGraphError(f"damaged, or not a .canon file ({why})", hint="convert again")

    try:
        tensors = {name: _bytes(t) for name, t in safetensors.numpy.load_file(path).items()}
    except (safetensors.SafetensorError, TypeError, ValueError) as error:
        raise damaged(error) from error
    if "graph" not in tensors or "checksum" not in tensors:
        raise damaged("it holds no graph")
    text, stored = tensors["graph"].tobytes(), tensors.pop("checksum").tobytes()
    if stored != _checksum(((name, _digest(data)) for name, data in tensors.items()), text):
        raise damaged("the checksum differs")
    return parse_graph(text.decode(errors="replace"), tensors)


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


def _digest(data: Array) -> int:
    """A wrapping sum of 64-bit words: it finds damage at the speed of memory, as a CRC cannot."""
    whole = len(data) // 8 * 8
    return int(data[:whole].view(I64).sum()) + int.from_bytes(data[whole:].tobytes(), "little")


def _checksum(digests: Iterable[tuple[str, int]], text: bytes) -> bytes:
    listed = json.dumps(sorted(digests)).encode()
    return b"".join(zlib.crc32(part).to_bytes(4, "little") for part in (listed, text))
