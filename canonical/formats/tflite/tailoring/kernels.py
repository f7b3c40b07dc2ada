"""The form of a runtime's list of kernels, and the test of an operator against it."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeAlias

from canonical.formats.tflite.backend import MAX_AXES
from canonical.formats.tflite.file.model import Operator, Subgraph, Tensor
from canonical.formats.tflite.file.schema import RESOURCE
from canonical.ir import Node
from canonical.ir.types import dtype_name
from canonical.targets import Target

# Each names what it objects to, as in "with a constant input", or gives None.
Objection: TypeAlias = Callable[[Operator], str | None]

# For a kernel that never looks at the axes.
ANY_RANK = 64
# The place of the input whose dtype picks the kernel, where that is not the first.
_DATA_PLACES = {
    **dict.fromkeys(["FILL", "SPLIT", "SELECT_V2", "SCATTER_ND", "ASSIGN_VARIABLE"], 1),
    **dict.fromkeys(["TRANSPOSE_CONV", "ONE_HOT"], 2),
}


class Kernel(NamedTuple):
    # Those of its data, as `type_name` spells them.
    types: frozenset[str]
    min_rank: int
    max_rank: int
    objections: tuple[Objection, ...]


def kernels(
    builtins: str, types: str, *objections: Objection, min_rank: int = 0, max_rank: int = MAX_AXES
) -> dict[str, Kernel]:
    """Rows of a table. `builtins` and `types` are lists of words."""
    kernel = Kernel(frozenset(types.split()), min_rank, max_rank, objections)
    return dict.fromkeys(builtins.split(), kernel)


class Runtime(NamedTuple):
    """All that a runtime can run. An operator that is not listed is never written for it."""

    kernels: Mapping[str, Kernel]
    # Those that any tensor may have.
    types: str
    # What to do about a refusal.
    hint: str | None = None
    # These apply to every operator.
    objections: tuple[Objection, ...] = ()
    # For what only a node's place in its graph shows.
    node_obstacle: Callable[[Node], str | None] = lambda node: None
    # The last step, for what concerns several operators.
    finish: Callable[[Subgraph], Subgraph] = lambda subgraph: subgraph

    def lacks(self, operator: Operator) -> str | None:
        """The kernel that the operator would need, if the runtime does not have it."""
        name, kernel = operator.custom_code or operator.builtin, self.kernels.get(operator.builtin)
        if detail := _first_of(self.objections, operator):
            return f"{name} {detail}"
        if kernel is None:
            return name
        tensors, data = [*operands(operator), *operator.outputs], data_of(operator)
        for x in tensors:
            if type_name(x) not in (kernel.types if x is data else self.types.split()):
                return f"{name} on {type_name(x)}"
        if max((x.rank for x in tensors), default=0) > kernel.max_rank:
            return f"{name} on more than {kernel.max_rank} axes"
        if data is not None and data.rank < kernel.min_rank:
            return f"{name} on fewer than {kernel.min_rank} axes"
        detail = _first_of(kernel.objections, operator)
        return detail and f"{name} {detail}"


def _first_of(objections: tuple[Objection, ...], operator: Operator) -> str | None:
    return next(filter(None, (objection(operator) for objection in objections)), None)


def runtime_of(target: Target) -> Runtime:
    module = importlib.import_module(f"{__package__}.runtimes.{target.kernel_list}")
    runtime: Runtime = module.RUNTIME
    return runtime


def type_name(x: Tensor) -> str:
    """Its dtype, after a q if it is quantized."""
    name = "resource" if x.dtype == RESOURCE else dtype_name(x.dtype)
    return f"q{name}" if x.quantization else name


def data_of(operator: Operator) -> Tensor | None:
    return operator.inputs[_DATA_PLACES.get(operator.builtin, 0)] if operator.inputs else None


def operands(operator: Operator) -> list[Tensor]:
    """The inputs that are not left out."""
    return [x for x in operator.inputs if x is not None]


def is_constant(x: Tensor | None) -> bool:
    return x is None or x.data is not None


# Objections that several runtimes have


def empty_tensors(operator: Operator) -> str | None:
    is_empty = any(0 in x.shape for x in (*operands(operator), *operator.outputs))
    return "on an empty tensor" if is_empty else None


def computed_parameters(operator: Operator) -> str | None:
    """For a kernel that reads all but its data when the file is loaded."""
    data = data_of(operator)
    are_known = all(is_constant(x) for x in operator.inputs if x is not data)
    return None if are_known else "with parameters that are computed at run time"


def only_constants(operator: Operator) -> str | None:
    return "on constants alone" if all(map(is_constant, operator.inputs)) else None


def hybrid_weights(layer: Operator) -> str | None:
    is_hybrid = layer.outputs[0].quantization is None and operands(layer)[1].quantization
    return "on floats with quantized weights" if is_hybrid else None


def channel_groups(conv: Operator) -> str | None:
    x, weights, *_ = operands(conv)
    if conv.builtin == "CONV_2D":
        return "with groups" if x.shape[-1] != weights.shape[-1] else None
    multiplies = conv.options["depth_multiplier"] > 1
    return "with a depth multiplier" if multiplies else None


def option(name: str) -> Objection:
    """Objects if that option is set."""
    return lambda operator: f"with {name}" if operator.options.get(name) else None
