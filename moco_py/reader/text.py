"""Parses protobuf text. Long runs of weights bypass the library, which reads them slowly."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from google.protobuf import text_format
from google.protobuf.message import DecodeError

# Both match only whole lines, as TensorFlow writes them, so never a part of a string or comment.
# A run of floats must end its tensor, so that putting it back last keeps the order.
_CONTENT = re.compile(
    r'^[ \t]*tensor_content: "(?=.{256})'
    r"""((?:[^"\\\n]++|\\[0-3][0-7][0-7]|\\[\\"'nrt])*+)"[ \t]*$(?!\s*["'#])""",
    re.MULTILINE | re.ASCII,
)
_FLOATS = re.compile(
    r"(?<=[{}]\n)(?:[ \t]*+float_val: -?(?:0|[1-9]\d*+)(?:\.\d++)?(?:e[+-]?\d++)?[ \t]*+\n){64,}+"
    r"(?=\s*\})",
    re.ASCII,
)
# What is cut out leaves a marker in a list that no numeric tensor uses.
_MARKER = "moco-cut-"


def parse_text(text: str, message: Any) -> Any:
    """Fills the message, or raises DecodeError."""
    cut: dict[bytes, Any] = {}

    def marker(weights: Any, line_breaks: int) -> str:
        name = f"{_MARKER}{len(cut)}"
        cut[name.encode()] = weights
        return f' string_val: "{name}"' + "\n" * line_breaks

    def cut_content(found: re.Match[str]) -> str:
        return marker(codecs.escape_decode(found[1].encode())[0], 0)

    def cut_floats(found: re.Match[str]) -> str:
        with np.errstate(over="ignore"):
            values = np.array(found[0].split()[1::2], float).astype("<f4")
        return marker(values, len(values))

    if _MARKER not in text:
        text = _FLOATS.sub(cut_floats, _CONTENT.sub(cut_content, text.replace("\r\n", "\n")))
    try:
        text_format.Parse(text, message)
    except text_format.ParseError as error:
        place = f"line {error.GetLine()}: " if error.GetLine() else ""
        raise DecodeError(place + str(error).split(" : ", 1)[-1][-150:]) from error
    except (RecursionError, ValueError) as error:
        raise DecodeError(str(error)) from error
    for tensor in _tensors(message) if cut else ():
        _restore(tensor, cut)
    return message


def _tensors(root: Any) -> Iterator[Any]:
    pending = [root]
    while pending:
        message = pending.pop()
        if message.DESCRIPTOR.name == "TensorProto":
            yield message
            continue
        for field, value in message.ListFields():
            if field.message_type is not None:
                items = value.values() if hasattr(value, "values") else value
                listed = [value] if hasattr(value, "DESCRIPTOR") else items
                pending += [item for item in listed if hasattr(item, "DESCRIPTOR")]


def _restore(tensor: Any, cut: dict[bytes, Any]) -> None:
    for weights in [cut[name] for name in tensor.string_val if name in cut]:
        if isinstance(weights, bytes):
            tensor.tensor_content = weights
        else:
            tensor.float_val.extend(weights.tolist())
    tensor.string_val[:] = [name for name in tensor.string_val if name not in cut]
