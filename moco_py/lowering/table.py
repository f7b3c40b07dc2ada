"""The canonicalizers by TF op. A family's module is imported when a graph first needs it."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple, TypeVar

from canonical.builder import Builder
from canonical.discovery import import_modules, module_names
from canonical.ir import DType
from canonical.rewrite.knobs import KNOB_LOADERS, Knob
from moco_py.lowering.tf_op import Lowered, TFOp
from moco_py.reader.dtypes import BFLOAT16, VARIANT, WILDCARDS

Build = Callable[[Builder, TFOp], Lowered | Sequence[Lowered]]
BuildT = TypeVar("BuildT", bound=Build)


class Canonicalizer(NamedTuple):
    build: Build
    knob: Knob
    ignores: Collection[str]
    # The name of a user's function; None for our own.
    plugin: str | None = None


# Named, not imported: the canonicalizers import this module.
_PACKAGE = "moco_py.canonicalizers"
# These are searched first, since most graphs need no others.
_COMMON_FAMILIES = (
    "core.boundary",
    "core.variables",
    "math.elementwise",
    "nn.activations",
    "nn.convolution",
    "nn.normalization",
    "nn.pooling",
    "linalg.matmul",
    "array.layout",
    "math.reductions",
    "array.shapes",
    "array.slicing",
    "image.resizing",
    "nn.transposed_convolution",
    "linalg.einsum",
    "core.control_flow",
    "array.indexing",
    "core.lists",
)

# Handles, tensor lists and bfloat16 are common, and no reason to load every family.
_WITHOUT_VARIANTS = (*WILDCARDS, VARIANT, BFLOAT16)
# A list is itself a variant, so only an attribute of these ops says that its elements are too.
_LIST_OPS = ("TensorList", "TensorArray", "Shape")
_ELEMENT_DTYPE_ATTRS = ("element_dtype", "dtype", "T")

CANONICALIZERS: dict[str, Canonicalizer] = {}
# By op, what builds a node that reads or gives a dtype which the canonical dialect lacks.
VARIANTS: dict[str, dict[DType, Build]] = {}


def canonicalizer(
    *ops: str, ignores: Collection[str] = (), aliases: Sequence[str] = ()
) -> Callable[[BuildT], BuildT]:
    """Registers the function for these TF ops, under one knob that each of them names.

    It returns a result for each output, or for the leading ones if it supports no others.
    `ignores` lists the attributes that cannot change a result.
    """

    def register(build: BuildT) -> BuildT:
        name, *others = (f"Canonicalize{op.lstrip('_')}" for op in ops)
        knob = Knob(name, f"Converts {', '.join(ops)}.", aliases=(*others, *aliases))
        for op in ops:
            assert op not in CANONICALIZERS, op
            CANONICALIZERS[op] = Canonicalizer(build, knob, ignores)
        return build

    return register


def variant(dtypes: Collection[DType], *ops: str) -> Callable[[BuildT], BuildT]:
    """Registers the function in place of these ops' canonicalizers, for nodes of these dtypes."""

    def register(build: BuildT) -> BuildT:
        for op in ops:
            VARIANTS.setdefault(op, {}).update(dict.fromkeys(dtypes, build))
        return build

    return register


def canonicalizer_for(op: str) -> Canonicalizer | None:
    if op not in CANONICALIZERS and not _load_until(op, _COMMON_FAMILIES):
        all_canonicalizers()
    return CANONICALIZERS.get(op)


def variant_for(op: TFOp) -> Build | None:
    if op.type.startswith(_LIST_OPS) and VARIANT in map(op.node.attrs.get, _ELEMENT_DTYPE_ATTRS):
        all_canonicalizers()
        return VARIANTS.get(op.type, {}).get(VARIANT)
    for values in (op.node.inputs, op.node.outputs):
        if values and (dtype := values[0].dtype).names and dtype not in _WITHOUT_VARIANTS:
            all_canonicalizers()
            if build := VARIANTS.get(op.type, {}).get(dtype):
                return build
    return None


@functools.cache
def all_canonicalizers() -> dict[str, Canonicalizer]:
    for family in module_names(importlib.import_module(_PACKAGE).__path__):
        package = importlib.import_module(f"{_PACKAGE}.{family}")
        import_modules(package.__name__, package.__path__)
    return CANONICALIZERS


def _load_until(op: str, families: Sequence[str]) -> bool:
    for family in families:
        importlib.import_module(f"{_PACKAGE}.{family}")
        if op in CANONICALIZERS:
            return True
    return False


KNOB_LOADERS.append(all_canonicalizers)
