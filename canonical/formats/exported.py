"""What an ONNX, TFLite or Circle file says about itself, whichever converter wrote it.

Reading it needs no runtime.
"""

from __future__ import annotations

import json
import struct
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from canonical.analysis.integer_ends import Quantization
from canonical.errors import InvalidGraphError, UsageError, unreadable
from canonical.formats import C_SUFFIXES, DEFAULT_SIGNATURE, FORMATS, format_of
from canonical.formats.state import STATE_ENTRY
from canonical.ir import TensorType


class Signature(NamedTuple):
    """Inputs and outputs are in the file's own order, dtypes and layout, with those of state."""

    inputs: dict[str, TensorType]
    outputs: dict[str, TensorType]
    notes: dict[str, str]
    # Of the inputs and outputs whose integers stand for real numbers.
    quantization: dict[str, Quantization]

    @property
    def state(self) -> dict[str, str]:
        """By each input that the caller carries from call to call, the output that feeds it."""
        pairs = dict(json.loads(self.notes.get(STATE_ENTRY, "{}")))
        if not (pairs.keys() <= self.inputs.keys() and {*pairs.values()} <= self.outputs.keys()):
            raise InvalidGraphError(f"the metadata '{STATE_ENTRY}' names tensors that are gone")
        return pairs


class ExportedFile:
    format: str
    producer: str
    # Such as the opset, or the oldest release of the runtime that loads it.
    versions: dict[str, str]
    # By key. The first is the one that runs by default. A format without keys has an empty one.
    signatures: dict[str, Signature]

    def operators(self) -> Counter[str]:
        """Those in branches and loops too."""
        raise NotImplementedError

    def parameters(self) -> int:
        raise NotImplementedError

    def variables(self) -> dict[str, TensorType]:
        """The state that the file keeps inside."""
        return {}

    def chosen_key(self, key: str | None) -> str:
        """Checks the key that a user gave. Without one it is the default signature's."""
        if key is None:
            keys = list(self.signatures)
            return DEFAULT_SIGNATURE if DEFAULT_SIGNATURE in keys else keys[0]
        if key not in self.signatures:
            keys = list(filter(None, self.signatures))
            hint = f"choose from: {', '.join(keys)}" if keys else "leave --signature out"
            raise UsageError(f"the file has no signature '{key}'", hint=hint)
        return key


def is_exported(path: Path) -> bool:
    """By its suffix."""
    return path.suffix.lower() in FORMATS and format_of(path).target != "canon"


def read_exported(path: Path) -> ExportedFile:
    format = format_of(path).target
    with reading(path):
        if format == "onnx":
            from canonical.formats.onnx.file.reading import OnnxFile

            return OnnxFile(exported_bytes(path))
        from canonical.formats.tflite.file.reading import FlatbufferFile

        return FlatbufferFile(exported_bytes(path), format)


def exported_bytes(path: Path) -> bytes:
    if path.suffix.lower() in C_SUFFIXES:
        from canonical.formats.c_array import read_bytes

        return read_bytes(path)
    return path.read_bytes()


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Blames the file for what goes wrong in decoding it."""
    try:
        yield
    except OSError as error:
        raise unreadable(path, error) from error
    except (LookupError, RecursionError, TypeError, ValueError, struct.error) as error:
        message = f"'{path.name}' is damaged, or not a .{format_of(path).target} file"
        raise InvalidGraphError(message, hint="download or convert it again") from error
