"""A TF node as its canonicalizer sees it."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any, ClassVar, Protocol, Self, TypeAlias

from canonical.builder import Builder
from canonical.errors import InvalidGraphError, UnsupportedError
from canonical.interpreter import evaluate
from canonical.ir import Array, DType, Graph, Node, Size, Value
from moco_py.importer.dialect import tf_name
from moco_py.lowering.findings import FindingsTable
from moco_py.reader import dtypes
from moco_py.reader.attributes import RESULT_NAMES
from moco_py.reader.registry import signature_of

# Of an input that is read into Python, such as a shape or a list of axes.
MAX_LIST_LENGTH = 2**16


class Bundle:
    """A TF value that the canonical dialect holds as several tensors, or as none."""

    # For messages, as in "reads a tensor list".
    noun: ClassVar[str]

    def parts(self) -> Sequence[Value]:
        raise NotImplementedError

    def with_parts(self, parts: Sequence[Value]) -> Self:
        raise NotImplementedError

    @property
    def form(self) -> object:
        """Equal for the bundles that differ only in their parts."""
        return type(self), len(self.parts())


Lowered: TypeAlias = Value | Bundle


def tensors_of(values: Sequence[Lowered]) -> list[Value]:
    tensors = []
    for x in values:
        if isinstance(x, Value):
            tensors.append(x)
        else:
            tensors += x.parts()
    return tensors


class BlockedError(Exception):
    """An op cannot be judged, because an op before it or inside it was not converted."""

    def __init__(self, values: Sequence[Value] = ()) -> None:
        # Those values inside it whose leftovers would otherwise go unreported.
        self.values = values


class Caller(Protocol):
    findings: FindingsTable

    @property
    def repeating_draws(self) -> dict[Node, str]: ...

    def call(self, source: Graph, arguments: Sequence[Lowered]) -> list[Lowered]: ...

    def give_up(self, op: TFOp, culprits: Sequence[Value]) -> list[Value]: ...


class TFOp:
    """`op["name"]` reads an attribute. One that is never read must be at its default."""

    __slots__ = ("_b", "_read", "_signature", "arguments", "caller", "node", "type")

    def __init__(self, caller: Caller, b: Builder, node: Node, arguments: list[Lowered]) -> None:
        self.caller = caller
        self.node = node
        self.type = tf_name(node)
        # The inputs as they are, bundles and unconverted values too.
        self.arguments = arguments
        self._b = b
        self._signature = signature = signature_of(self.type)
        # The structural attributes count as read, since the inputs and outputs reflect them.
        self._read = set(signature.structural) if signature else set()

    @property
    def name(self) -> str:
        return self.node.name

    # Attributes

    def __getitem__(self, attr: str) -> Any:
        if attr not in self.node.attrs:
            raise InvalidGraphError(f"lacks the attribute '{attr}'")
        return self.get(attr)

    def get(self, attr: str, default: Any = None) -> Any:
        """For an attribute that only some of a canonicalizer's ops have."""
        signature = self._signature
        if signature and attr not in signature.kinds and attr not in signature.structural:
            return default
        self._read.add(attr)
        return self.node.attrs.get(attr, default)

    def choice(self, attr: str, *choices: Any) -> Any:
        if self[attr] not in choices:
            raise UnsupportedError(f"does not support {attr}={self[attr]!r}")
        return self[attr]

    def dtype(self, attr: str) -> DType:
        """A type attribute, as a canonical dtype."""
        dtype = dtypes.storage(self[attr])
        if dtype.names:
            raise UnsupportedError(f"does not support {attr}={dtypes.spoken(dtype)}")
        return dtype

    def refuse_bfloat16(self) -> None:
        """For an op that depends on a tensor's bytes, since those are float32's here."""
        if any(x.dtype == dtypes.BFLOAT16 for x in (*self.node.inputs, *self.node.outputs)):
            raise UnsupportedError("does not support bfloat16")

    @property
    def channels_first(self) -> bool:
        layout = self.get("data_format", "NHWC")
        if layout not in ("NHWC", "NDHWC", "CHANNELS_LAST", "NCHW", "NCDHW", "CHANNELS_FIRST"):
            raise UnsupportedError(f"does not support data_format={layout!r}")
        return layout in ("NCHW", "NCDHW", "CHANNELS_FIRST")

    @property
    def channel_axis(self) -> int:
        return 1 if self.channels_first else -1

    def refuse_unread_attributes(self, ignored: Collection[str]) -> None:
        signature = self._signature
        if self._read.issuperset(self.node.attrs):
            return
        unread = self.node.attrs.keys() - self._read
        if signature is None:  # No registry says what a plug-in's op takes, or its defaults.
            if unread := unread - {"T", RESULT_NAMES, *ignored}:
                attr = min(unread)
                hint = f"read op['{attr}'], or list it in `ignores` if it cannot change a result"
                raise UnsupportedError(f"its plug-in never reads '{attr}'", hint=hint)
            return
        for attr in sorted(unread):
            value = self.node.attrs[attr]
            if attr not in signature.kinds:
                raise UnsupportedError(f"has the unknown attribute '{attr}'")
            at_default = attr in signature.defaults and value == signature.defaults[attr]
            if attr not in ignored and not at_default:
                raise UnsupportedError(f"does not support {attr}={value!r:.60}")

    # Inputs

    @property
    def inputs(self) -> list[Value]:
        return [_as_tensor(argument) for argument in self.arguments]

    def input(self, position: int) -> Value:
        return _as_tensor(self.arguments[position])

    def constant(self, position: int) -> Array:
        """An input that must be known before run time."""
        array = evaluate(self.input(position))
        if array is None:
            source = self.node.inputs[position].node
            name = source.name if source else position
            hint = f"if it never changes, give its value with --fix={name}=VALUE"
            raise UnsupportedError(f"needs its input '{name}' to be constant", hint=hint)
        return array

    def number(self, position: int) -> Any:
        """A constant input of one element, as a Python number."""
        array = self.constant(position)
        if array.size != 1:
            raise InvalidGraphError(f"its input {position} must be one number, not {array.size}")
        return array.item()

    def numbers(self, position: int) -> list[Any]:
        """A short constant input, flattened."""
        self._check_short(position)
        return list(self.constant(position).ravel().tolist())

    def sizes(self, position: int, count: int | None = None) -> list[Size]:
        """A short integer input, flattened, whose elements may be known only at run time."""
        self._check_short(position)
        x = self.input(position)
        if count is not None and x.static_shape is None:  # TensorFlow takes no other length.
            x = self._b.reshape(x, [count])
        sizes = self._b.elements(x)
        if count not in (None, len(sizes)):
            raise InvalidGraphError(f"its input {position} needs {count} sizes, not {len(sizes)}")
        return sizes

    def size(self, position: int) -> Size:
        return self.sizes(position, 1)[0]

    def size_pairs(self, position: int, count: int) -> list[tuple[Size, Size]]:
        """An input of shape [count, 2], such as paddings."""
        sizes = self.sizes(position, 2 * count)
        return list(zip(sizes[::2], sizes[1::2], strict=True))

    def _check_short(self, position: int) -> None:
        value = self.input(position)
        is_long = any(isinstance(dim, int) and dim > MAX_LIST_LENGTH for dim in value.shape)
        if is_long or value.rank > 2:
            raise InvalidGraphError(f"its input {position} must be a short list, not {value.type}")


def _as_tensor(argument: Lowered) -> Value:
    if not isinstance(argument, Value):
        raise UnsupportedError(f"reads {argument.noun}")
    if not argument.ranked:
        raise BlockedError
    return argument
