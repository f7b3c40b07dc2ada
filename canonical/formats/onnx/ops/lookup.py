"""Tables of strings. One of integers is expanded, since few runtimes have LabelEncoder."""

from __future__ import annotations

from canonical import ops
from canonical.formats.onnx.backend import refuses, writes
from canonical.formats.onnx.scope import Scope
from canonical.ir import Node
from canonical.ir.types import I32, I64, STRING

ML_DOMAIN = "ai.onnx.ml"
# The first version in which LabelEncoder takes any values.
ML_OPSET = 2


@writes(ops.Lookup, dtypes=[STRING])
def lookup(g: Scope, node: Node) -> None:
    x, keys, values = node.inputs
    assert keys.data is not None and values.data is not None
    table = {
        "keys_strings": keys.data.tolist(),
        "values_int64s": values.data.tolist(),
        "default_int64": node["default"],
    }
    g.model.domains[ML_DOMAIN] = ML_OPSET
    (found,) = g.op_all("LabelEncoder", [g.read(x)], 1, table, ML_DOMAIN)
    g.bind(node.output, g.cast(found, I64, values.dtype))


def _exceeds_i32(node: Node) -> bool:
    numbers = [x.data for x in node.inputs[1:] if x.data is not None and x.dtype == I64]
    return any((array.astype(I32) != array).any() for array in numbers)


refuses(
    ops.Lookup,
    when=_exceeds_i32,
    targets=lambda target: target.truncates_int64,
    reason="has keys or values beyond 32 bits, which is all that the runtime keeps of an int64",
)
