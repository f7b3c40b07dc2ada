"""Replaces element types throughout a graph, for a target that lacks them."""

from __future__ import annotations

import numpy as np

from canonical import ops
from canonical.errors import UnsupportedError
from canonical.ir import DType, Graph, Node
from canonical.ir.casting import checked_cast
from canonical.ir.types import DTYPES, I32, I64
from canonical.passes.precision.retyping import Retyping, only_selects
from canonical.rewrite import Knobs, Pass, Phase
from canonical.rewrite.passes import note_loss

PAIRS = (
    *("u8:i32", "u16:i32", "u32:i32", "u64:i32", "i64:i32"),
    *("f16:f32", "f64:f32", "bool:u8", "bool:i32"),
)


def parse_pairs(text: str) -> dict[DType, DType]:
    """`i64:i32,bool:u8` as a mapping. Pairs chain: bool:u8,u8:i32 makes bool i32 too."""
    types: dict[DType, DType] = {}
    for pair in filter(None, "".join(text.split()).lower().split(",")):
        if pair not in PAIRS:
            raise ValueError(f"'{pair}' is not one of {', '.join(PAIRS)}")
        old, new = (DTYPES[name] for name in pair.split(":"))
        if types.setdefault(old, new) != new:
            raise ValueError(f"'{pair}' contradicts an earlier pair")
    return {old: types.get(new, new) for old, new in types.items()}


ConvertPrecision = Pass(
    "ConvertPrecision",
    "Replaces dtypes everywhere, in inputs and outputs too. It takes pairs: i64:i32,bool:u8.",
    phases=[Phase.PRECISION],
    parse=parse_pairs,
    default=False,
)


@ConvertPrecision.transform
def convert_precision(graph: Graph, knobs: Knobs) -> int:
    """
    Before: f(x), in the old type
    After:  f(x), in the new type

    A cast stays only where an op has a fixed type. u8 and u16 still wrap around as they did.
    Narrowing to i32 is noted as lossy, unless every value is an index, a constant or a narrower
    integer, or is picked from those. So is any change of a float type.
    """
    types = knobs[ConvertPrecision]
    narrowed = {old for old, new in types.items() if not np.can_cast(old, new)}
    is_fed = any(x.dtype in narrowed for x in graph.inputs)
    if is_fed or any(_may_overflow(node, narrowed) for node in graph.all_nodes()):
        note_loss(graph, ConvertPrecision)
    # Each op now rounds to another precision, so results change in their last digits.
    if any(y.dtype.kind == "f" and y.dtype in types for n in graph.all_nodes() for y in n.outputs):
        note_loss(graph, ConvertPrecision)
    for name, state in graph.state.items():
        try:
            dtype = types.get(state.initial.dtype, state.initial.dtype)
            initial = checked_cast(state.initial, dtype, may_underflow=True)
        except ValueError as error:
            raise UnsupportedError(f"the state '{name}' cannot be converted: {error}") from error
        graph.state[name] = state._replace(initial=initial)
    return Retyping(graph, types).run()


NarrowPositions = Pass(
    "NarrowPositions",
    "Makes int64 indices int32, in outputs too, for a runtime that has no int64.",
    phases=[Phase.PRECISION],
    default=lambda target: not target.has_int64,
)


@NarrowPositions.transform
def narrow_positions(graph: Graph, knobs: Knobs) -> int:
    """
    Before: argmax(x), as int64
    After:  argmax(x), as int32

    No input is int64, and every int64 value is a position, a small constant or a narrower integer,
    or is picked from those.
    """
    nodes = graph.all_nodes()
    constants = [n.output.data for n in nodes if n.op is ops.Const and n.output.dtype == I64]
    are_small = all(data is not None and (data == data.astype(I32)).all() for data in constants)
    is_fed = any(x.dtype == I64 for x in graph.inputs)
    if is_fed or not are_small or any(_may_overflow(node, {I64}) for node in nodes):
        return 0
    return Retyping(graph, {I64: I32}).run()


def _may_overflow(node: Node, narrowed: set[DType]) -> bool:
    if not any(y.dtype in narrowed for y in node.outputs) or only_selects(node):
        return False
    if node.op is ops.ScatterND:
        return bool(node["combine"] != "replace")
    if node.op is ops.Cast:
        source, is_signed = node.inputs[0].dtype, node.output.dtype.kind == "i"
        fits = source in narrowed or np.can_cast(source, I32)
        return not fits or (source.kind == "i" and not is_signed)
    return node.op not in (ops.Const, ops.ArgMax, ops.ArgMin, ops.NonZero)
