"""The signatures and attribute defaults of TensorFlow's ops."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from canonical.errors import InvalidGraphError
from canonical.ir import DType
from canonical.ir.types import F32, I32
from moco_py.reader import dtypes
from moco_py.reader.attributes import decode
from moco_py.reader.schema import DATA, message_class

MAX_ARGUMENTS = 1 << 20


class Argument(NamedTuple):
    """One tensor, `number_attr` tensors of one type, or one for each type in `type_list_attr`."""

    name: str
    dtype: DType | None = None
    type_attr: str = ""
    number_attr: str = ""
    type_list_attr: str = ""

    def length(self, attrs: Mapping[str, Any]) -> int:
        attr = self.number_attr or self.type_list_attr
        if not attr:
            return 1
        if attr not in attrs:
            raise InvalidGraphError(f"lacks the attribute '{attr}'")
        length = attrs[attr] if self.number_attr else len(attrs[attr])
        if not 0 <= length <= MAX_ARGUMENTS:
            raise InvalidGraphError(f"cannot have {attr}={length}")
        return int(length)

    def dtypes(self, attrs: Mapping[str, Any]) -> list[DType]:
        length = self.length(attrs)
        if self.type_list_attr:
            return list(attrs[self.type_list_attr])
        return [self.dtype_given(attrs)] * length

    def dtype_given(self, attrs: Mapping[str, Any]) -> DType:
        """For an argument without a `type_list_attr`."""
        return attrs.get(self.type_attr, dtypes.UNKNOWN) if self.dtype is None else self.dtype


class Signature:
    def __init__(
        self,
        inputs: Sequence[Argument],
        outputs: Sequence[Argument],
        kinds: Mapping[str, str],
        defaults: Mapping[str, Any] | None = None,
    ) -> None:
        self.inputs = inputs
        self.outputs = outputs
        # Each attribute's type as TensorFlow spells it, such as "list(int)".
        self.kinds = kinds
        self.defaults = defaults or {}
        # Where the file leaves out the type of an input, the input decides and not the default.
        implied = {argument.type_attr for argument in inputs}
        self.fixed_defaults = {k: v for k, v in self.defaults.items() if k not in implied}
        # Without lists, each argument is one tensor.
        self.has_lists = any(x.number_attr or x.type_list_attr for x in (*inputs, *outputs))
        # The attributes that say no more than the number and types of inputs and outputs.
        self.structural: set[str] = set()
        for argument in (*inputs, *outputs):
            self.structural |= {argument.type_attr, argument.number_attr, argument.type_list_attr}

    @classmethod
    def of(cls, op_def: Any) -> Signature:
        def arguments(listed: Any) -> list[Argument]:
            return [
                Argument(
                    a.name,
                    dtypes.from_number(a.type) if a.type else None,
                    a.type_attr,
                    a.number_attr,
                    a.type_list_attr,
                )
                for a in listed
            ]

        return cls(
            arguments(op_def.input_arg),
            arguments(op_def.output_arg),
            {attr.name: attr.type for attr in op_def.attr},
            {a.name: decode(a.default_value) for a in op_def.attr if a.HasField("default_value")},
        )


_PASS_THROUGH = Signature([Argument("x", type_attr="T")], [Argument("y", type_attr="T")], {})

# Ops that the importer makes, and those that TensorFlow no longer lists.
EXTRA_SIGNATURES = {
    "TFPull": _PASS_THROUGH,
    "TFPush": _PASS_THROUGH,
    "ScatterRows": Signature(
        [
            Argument("x", type_attr="T"),
            Argument("rows", type_attr="Tindices"),
            Argument("updates", type_attr="T"),
        ],
        [Argument("y", type_attr="T")],
        {"combine": "string"},
    ),
    # Later keys overwrite earlier ones. The reserved keys mark a dense table's unused buckets.
    # `vocabulary` names the file whose lines the entries are, if there is one.
    "ConstantTable": Signature(
        [
            Argument("keys", type_attr="key_dtype", number_attr="N"),
            Argument("values", type_attr="value_dtype", number_attr="N"),
            Argument("reserved", type_attr="key_dtype", number_attr="reserved_count"),
        ],
        [Argument("table", dtypes.RESOURCE)],
        {"kind": "string", "value_shape": "shape", "vocabulary": "string"},
    ),
    "CustomCall": Signature(
        [Argument("inputs", type_list_attr="Tin")],
        [Argument("output", type_attr="dtype")],
        {"kind": "string", "shape": "shape", "options": "list(any)"},
    ),
}

DETECTION_POSTPROCESS = "TFLite_Detection_PostProcess"
_GATHER_TREE = Signature(
    [
        Argument("step_ids", type_attr="T"),
        Argument("parent_ids", type_attr="T"),
        Argument("max_sequence_lengths", I32),
        Argument("end_token", type_attr="T"),
    ],
    [Argument("beams", type_attr="T")],
    {},
)

# The custom ops of TFLite, tf.contrib and TensorFlow Addons that convert without a plug-in.
CUSTOM_SIGNATURES = {
    DETECTION_POSTPROCESS: Signature(
        [Argument(name, F32) for name in ("box_encodings", "class_predictions", "anchors")],
        [Argument(name, F32) for name in ("boxes", "classes", "scores", "num_detections")],
        {
            **dict.fromkeys(("num_classes", "max_detections"), "int"),
            **dict.fromkeys(("max_classes_per_detection", "detections_per_class"), "int"),
            **dict.fromkeys(("nms_score_threshold", "nms_iou_threshold"), "float"),
            **dict.fromkeys(("y_scale", "x_scale", "h_scale", "w_scale"), "float"),
            "use_regular_nms": "bool",
        },
    ),
    "GatherTree": _GATHER_TREE,
    "Addons>GatherTree": _GATHER_TREE,
}


class _OpDefs(Mapping[str, Any]):
    """Each is stored as bytes under its name, since a model uses few and parsing all is slow."""

    def __init__(self) -> None:
        stored = message_class("NameAttrList").FromString((DATA / "ops.binpb").read_bytes())
        self._stored = stored.attr
        self._parsed: dict[str, Any] = {}

    def __getitem__(self, op: str) -> Any:
        if op not in self._parsed:
            if op not in self:
                raise KeyError(op)
            self._parsed[op] = message_class("OpDef").FromString(self._stored[op].s)
        return self._parsed[op]

    def __contains__(self, op: object) -> bool:
        return isinstance(op, str) and op.isascii() and op in self._stored

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self._stored))

    def __len__(self) -> int:
        return len(self._stored)


@functools.cache
def op_defs() -> Mapping[str, Any]:
    return _OpDefs()


@functools.cache
def signature_of(op: str) -> Signature | None:
    if op in EXTRA_SIGNATURES:
        return EXTRA_SIGNATURES[op]
    return Signature.of(op_defs()[op]) if op in op_defs() else CUSTOM_SIGNATURES.get(op)


def forget_custom_op(op: str) -> None:
    """Leaves it to a plug-in to say what the op takes and gives."""
    CUSTOM_SIGNATURES.pop(op, None)
    signature_of.cache_clear()
