"""Says why a node cannot be written, and restates it so that it can."""

from __future__ import annotations

from canonical import ops
from canonical.builder import Builder
from canonical.formats.flatbuffer.carriers import carried, data_dtype
from canonical.formats.flatbuffer.registry import ADAPTERS, NUMERIC, RULES
from canonical.formats.flatbuffer.schema import Schema
from canonical.ir import Node
from canonical.ir.types import F64, U64, dtype_name
from canonical.rewrite.legalize import expand
from canonical.rewrite.passes import Replacement


def obstacle(schema: Schema, node: Node) -> str | None:
    rule, dtype = RULES.get(node.op), data_dtype(node)
    if rule is None or dtype not in rule.dtypes:
        return f"has no kernel for {dtype_name(dtype)}"
    if (
        rule.rank is not None
        and max(map(len, [x.shape for x in node.inputs + node.outputs])) > rule.rank
    ):
        return f"has no kernel for more than {rule.rank} axes"
    return rule.unless(node, schema) if rule.unless else None


def adapt(schema: Schema, b: Builder, node: Node) -> Replacement:
    """Tries another dtype, then the op's adapters, then its expansion."""
    rule, dtype = RULES.get(node.op), data_dtype(node)
    dtypes = rule.dtypes if rule else NUMERIC
    if dtype not in dtypes and node.op is not ops.Cast:
        if results := carried(b, node, dtypes):
            return results
        if dtype in (F64, U64):  # Its parts would fare no better, and the error should name it.
            return None
    for adapter in ADAPTERS.get(node.op, ()):
        if (replacement := adapter(b, node)) is not None:
            return replacement
    return expand(b, node)
