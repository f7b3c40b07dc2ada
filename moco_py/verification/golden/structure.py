"""The text half of a golden: a canonical graph in full, or a file's interface and operators."""

from __future__ import annotations

import difflib
import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from canonical import Graph
from canonical.formats.exported import Signature, read_exported
from canonical.formats.text.printer import print_graph
from canonical.ir import TensorType
from canonical.ir.mapping import unchanged_weights

MAX_DIFF_LINES = 60
VERSION_1_HEADING = "canon 1"
_VERSION_1_NOTE = re.compile('note "(batch|fixed|knobs|lossy|reverse_input_channels)"')


def canonical_text(graphs: Mapping[str, Graph]) -> str:
    """Without the weights, whose changes show in the results."""
    parts = []
    for graph in graphs.values():
        with unchanged_weights(graph):
            parts.append(print_graph(graph)[0])
    return "\n".join(parts)


def exported_text(path: Path) -> str:
    """Operators are counted, since their order and names change with little cause."""
    file = read_exported(path)
    lines = [f"format {file.format}"]
    if runtime := next(iter(file.signatures.values())).notes.get("runtime"):
        lines.append(f"runtime {runtime}")
    lines += [f"{name} {version}" for name, version in file.versions.items()]
    for key, signature in file.signatures.items():
        lines += [f"signature {json.dumps(key)}"] if key else []
        lines += _interface(signature)
    lines += [_tensor("variable", name, type) for name, type in file.variables().items()]
    operators = sorted(file.operators().items())
    lines += [f"operator {json.dumps(name)} {count}" for name, count in operators]
    return "\n".join(lines) + "\n"


def diff(recorded: str, now: str) -> list[str]:
    """Empty if the two differ only in how an editor or a checkout has saved them."""
    old, new = _lines(recorded), _lines(now)
    if old[:1] == [VERSION_1_HEADING]:
        old, new = _comparable_with_version_1(old, new)
    lines = list(difflib.unified_diff(old, new, "recorded", "now", n=1, lineterm=""))
    if len(lines) > MAX_DIFF_LINES:
        lines[MAX_DIFF_LINES:] = [f"and {len(lines) - MAX_DIFF_LINES} more lines"]
    return lines


def _interface(signature: Signature) -> Iterator[str]:
    for role, types in (("input", signature.inputs), ("output", signature.outputs)):
        for name, type in types.items():
            line = _tensor(role, name, type)
            if quantization := signature.quantization.get(name):
                line += f" scale {quantization.scale:.6g} zero point {quantization.zero_point}"
            yield line


def _tensor(role: str, name: str, type: TensorType) -> str:
    return f"{role} {json.dumps(name)} {type}"


def _lines(text: str) -> list[str]:
    return [line.rstrip() for line in text.splitlines() if line.strip()]


def _comparable_with_version_1(old: list[str], new: list[str]) -> tuple[list[str], list[str]]:
    """That version had another heading, no line for the target, and fewer kinds of note."""
    later = (line for line in new if line.startswith("note ") and not _VERSION_1_NOTE.match(line))
    left_out = set(later)
    return ["canon 2", "target canon", *old[1:]], [line for line in new if line not in left_out]
