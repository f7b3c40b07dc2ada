"""Which of TensorFlow's ops can neither touch a file nor call code."""

from __future__ import annotations

import re

from moco_py.lowering.supported_ops import supported_ops
from moco_py.lowering.table import all_canonicalizers
from moco_py.reader import dtypes
from moco_py.reader.registry import op_defs
from moco_py.reader.table_ops import FILE_INITIALIZERS

VARIABLE_OPS = ("Variable", "VariableV2", "VarHandleOp")
RESTORE_OPS = ("Restore", "RestoreSlice", "RestoreV2")
# These have the same names on reference variables, with `Ref` before them.
FLOW_OPS = ("Switch", "Merge", "Enter", "Exit", "NextIteration")

# The first two pass their input on, but may also write it out. The rest call code.
_NEVER = ("Debug", "Print", "TPU", "PyFunc", "EagerPyFunc")
_WRITES = re.compile(
    r"Assign(Add|Sub)?(VariableOp)?|Rng(ReadAnd)?Skip"
    r"|Stateful(Uniform|StandardNormal|TruncatedNormal|RandomBinomial)\w*"
    r"|(Resource)?(Scatter(Nd)?(Update|Add|Sub|Mul|Div|Min|Max)"
    r"|StridedSliceAssign|CountUpTo|(Sparse)?Apply\w+)"
)
# A text may be a path, so the ops that take one are listed.
_LISTED = re.compile(
    r"AsString|ReduceJoin|Substr|Fingerprint|(Static)?Regex(Replace|FullMatch)"
    r"|String(Join|Format|Length|Lower|Upper|Strip|NGrams|Split(V2)?|ToNumber|ToHashBucket\w*)"
    r"|LookupTable(Insert|Remove)(V2)?|IsVariableInitialized|DisableCopyOnRead|Timestamp"
)


def harmless_ops(with_variables: bool) -> set[str]:
    plugged = {op for op, one in all_canonicalizers().items() if one.plugin and op in op_defs()}
    ops = supported_ops() - plugged - FILE_INITIALIZERS
    ops.update(op for op in op_defs() if _takes_only_numbers(op) and not op.startswith("_"))
    ops.update(op for op in plugged if _takes_only_numbers(op, or_options=True))
    ops.update(filter(_LISTED.fullmatch, op_defs()))
    if with_variables:
        ops.update(VARIABLE_OPS, filter(writes_variable, op_defs()))
        ops.update(f"Ref{op}" for op in FLOW_OPS)
    # The XLA ops that convert only compute. Some of the others call code or talk to other devices.
    ops -= {op for op in ops if op.startswith("Xla")} - (supported_ops() - plugged)
    return {op for op in ops if not op.startswith(_NEVER)}


def writes_variable(op: str) -> bool:
    """The importer has its own test. A write that it overlooks must still be seen here."""
    return _WRITES.fullmatch(op) is not None


def _takes_only_numbers(op: str, or_options: bool = False) -> bool:
    """Whether it is stateless, and has no place for a path or a token."""
    op_def = op_defs()[op]
    taken = [dtypes.from_number(argument.type) for argument in op_def.input_arg]
    free_text = [a for a in op_def.attr if "string" in a.type and not a.allowed_values.list.s]
    if op_def.is_stateful or not taken or dtypes.STRING in taken:
        return False
    takes_object = any(dtypes.spoken(dtype) in ("resource", "variant") for dtype in taken)
    return or_options or not (free_text or takes_object)
