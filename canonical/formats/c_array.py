"""A TFLite file as an array in C or C++ source, with a header, for firmware with no file system."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from canonical.errors import Error
from canonical.formats import DEFAULT_SIGNATURE, tflite
from canonical.formats.files import OutputFiles
from canonical.formats.state import state_path
from canonical.ir import Graph

BYTES_PER_LINE = 16

_BANNER = "// A TFLite model, written by moco.\n"
# The source repeats this in place of including the header, so no file name need be spelled in C.
_DECLARATIONS = """
#ifdef __cplusplus
extern "C" {{
#endif

extern const unsigned char {name}[{size}];
extern const unsigned int {name}_len;

#ifdef __cplusplus
}}
#endif
"""
_HEADER = _BANNER + "\n#ifndef {guard}\n#define {guard}\n" + _DECLARATIONS + "\n#endif\n"
_BEFORE_BYTES = (
    _BANNER
    + _DECLARATIONS
    + """
const unsigned int {name}_len = {size};

// The runtime reads the weights in place, and TFLite Micro needs them aligned to 16 bytes.
#ifdef __GNUC__
__attribute__((aligned(16)))
#elif defined(__cplusplus)
alignas(16)
#else
_Alignas(16)
#endif
const unsigned char {name}[{size}] = {{
"""
)


def write(graph: Graph, path: Path, files: OutputFiles, **options: Any) -> None:
    write_signatures({DEFAULT_SIGNATURE: graph}, path, files, **options)


def write_signatures(
    graphs: Mapping[str, Graph], path: Path, files: OutputFiles, **options: Any
) -> None:
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "model.tflite")
        with OutputFiles() as own:
            tflite.write_signatures(graphs, model, own, **options)
        content = model.read_bytes()
        if state_path(model).exists():
            with files.open(state_path(path)) as file:
                file.write(state_path(model).read_bytes())
    name = array_name(path)
    fields = {"name": name, "size": len(content), "guard": f"{name.upper()}_H"}
    files.write_text(header_path(path), _HEADER.format(**fields))
    with files.open(path) as file:
        file.write(_BEFORE_BYTES.format(**fields).encode())
        file.writelines(_lines(content))
        file.write(b"};\n")


def header_path(source: Path) -> Path:
    return source.with_suffix(".h")


def array_name(path: Path) -> str:
    """As `xxd -i` names the .tflite file's array. The ending keeps it clear of keywords."""
    words = re.findall("[A-Za-z0-9]+", path.stem)
    if not words or words[0][0].isdigit():
        words.insert(0, "model")
    return "_".join([*words, "tflite"])


def _lines(content: bytes) -> Iterator[bytes]:
    for start in range(0, len(content), BYTES_PER_LINE):
        numbers = content[start : start + BYTES_PER_LINE].hex(",").replace(",", ", 0x")
        yield f"  0x{numbers},\n".encode()


def read_bytes(path: Path) -> bytes:
    """The TFLite file that the array holds."""
    source = path.read_bytes()
    try:
        start = source.index(b"= {") + len(b"= {")
        numbers = source[start : source.index(b"}", start)].decode()
        return bytes.fromhex(numbers.replace("0x", "").replace(",", " "))
    except ValueError as error:
        raise Error(f"'{path.name}' holds no array of bytes as moco writes it") from error
