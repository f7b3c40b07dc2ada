"""Recognizes the files that people mistake for a GraphDef."""

from __future__ import annotations

import re

from moco_py.reader.files import FAILED_DOWNLOADS, FETCH_AGAIN, UTF_16

_FROZEN = "give the frozen TensorFlow graph (.pb) that it was made from"

# How a file starts, what it then is, and the next step.
_LOOKALIKES = (
    (rb"(?:\xef\xbb\xbf)?\s*\Z", "empty", FETCH_AGAIN),
    *FAILED_DOWNLOADS,
    (
        rb"\x08\x01\x12|(?:\xef\xbb\xbf)?\s*(?:saved_model_schema_version|meta_graphs)\b",
        "part of a SavedModel, not a frozen GraphDef",
        "give the path of the SavedModel's folder instead",
    ),
    (rb"\x08[\x02-\x1f][\x12\x1a\x22\x28\x32\x3a]", "an ONNX model, not a GraphDef", _FROZEN),
    (rb"....TFL3", "a TFLite model, not a GraphDef", _FROZEN),
    (rb"....CIR0", "a Circle model, not a GraphDef", _FROZEN),
    (rb'.{4}\x00{4}\{"|canon \d', "a canonical or safetensors file, not a GraphDef", _FROZEN),
    (rb"\x89HDF", "an HDF5 (Keras) file, not a GraphDef", "give the path of the file instead"),
    (
        rb"PK\x03\x04|\x1f\x8b|.{257}ustar",
        "an archive, not a GraphDef",
        "give the path of the file instead",
    ),
    UTF_16,
)


def recognize(head: bytes) -> tuple[str, str] | None:
    """What a file that starts so is, and the next step."""
    for pattern, what, hint in _LOOKALIKES:
        if re.match(pattern, head, re.DOTALL):
            return what, hint
    return None
