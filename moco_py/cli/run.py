"""moco run"""

from __future__ import annotations

from pathlib import Path

import numpy as np

import canonical
from canonical import Graph, InvalidGraphError, UsageError, formats, runtimes
from canonical.formats.exported import is_exported, read_exported
from canonical.formats.files import OutputFiles
from canonical.formats.npz import read_arrays, write_arrays
from canonical.formats.state import state_path
from canonical.ir import TensorType
from canonical.ir.strings import as_text, map_elements
from canonical.ir.types import STRING
from canonical.runtimes.interpreter import InterpreterSession
from canonical.runtimes.session import failing_as
from moco_py.cli.arguments import Arguments, Parser
from moco_py.cli.overwrites import refuse_overwrites
from moco_py.cli.terminal import progress_display, show

_ABOUT = """\
Runs a converted file once, and prints its outputs. A .onnx file runs in ONNX Runtime, a .tflite
file in LiteRT, a .circle file in onert, and a .canon or .txt file on NumPy."""
_EXAMPLES = (
    "moco convert digits.pb -o digits.tflite",
    "moco run digits.tflite --feeds=feeds.npz -o results.npz",
)


def parser() -> Parser:
    parser = Parser("run", "FILE", about=_ABOUT, examples=_EXAMPLES)
    add = parser.add_argument_group("inputs and outputs").add_argument
    about = "Reads the inputs from an .npz file, which has an array under each input's name."
    add("--feeds", type=Path, metavar="FILE", help=about)
    about = "Writes the outputs to an .npz file, and does not print them."
    add("-o", "--output", type=Path, metavar="FILE", help=about)
    add = parser.add_argument_group("choosing what runs").add_argument
    about = "Runs this signature of a TFLite file. The default is serving_default, or the first."
    add("--signature", metavar="KEY", help=about)
    about = "Runs the file in onnxruntime, opencv, openvino or micro, in place of its own runtime."
    add("--runtime", metavar="NAME", help=about)
    return parser


def main(arguments: Arguments) -> int:
    path, feeds, output = Path(arguments.FILE), arguments.feeds, arguments.output
    read = [path, state_path(path), Path(f"{path}.data"), *arguments.side_files()]
    refuse_overwrites(read, [output])
    with progress_display() as progress, progress.stage("run"):
        results = _session(path, arguments).call(read_arrays(feeds) if feeds else {})
    if output is not None:
        with OutputFiles() as files:
            write_arrays(results, output, files)
        return 0
    for name, array in results.items():
        legible = map_elements(as_text, STRING, array) if array.dtype == STRING else array
        shown = np.array2string(legible, precision=4, suppress_small=True, threshold=200)
        show(f"{name} {TensorType(array.dtype, array.shape)}\n{shown}")
    return 0


def _session(path: Path, arguments: Arguments) -> runtimes.Session:
    if not is_exported(path):
        for flag in ("signature", "runtime"):
            if getattr(arguments, flag) is not None:
                raise UsageError(f"--{flag} does not apply to a canonical file")
        return InterpreterSession(_canonical_graph(path))
    file = read_exported(path)
    key = file.chosen_key(arguments.signature)
    session = runtimes.load(path, runtime=arguments.runtime, in_file_layout=True)
    if key == next(iter(file.signatures)):
        return session
    with failing_as(f"cannot load the signature '{key}'"):
        return session.signatures()[key]


def _canonical_graph(path: Path) -> Graph:
    try:
        return canonical.load(path)
    except InvalidGraphError as error:
        if path.suffix.lower() in formats.FORMATS:
            raise
        hint = f"convert it first, to one of {', '.join(formats.FORMATS)}"
        raise InvalidGraphError(f"'{path}' is not a converted file", hint=hint) from error
