"""Structured control flow."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from canonical.errors import InvalidGraphError, require
from canonical.ir import Array, Dim, Graph, Op, TensorType, Trait, Value
from canonical.ir.dims import unknown
from canonical.ir.types import BOOL


class Region(Protocol):
    """A branch, loop condition or loop body, as the function that a kernel calls."""

    graph: Graph

    def __call__(self, *inputs: Array) -> list[Array]: ...


def _check_fit(what: str, values: Sequence[Value], wanted: Sequence[Value]) -> None:
    if len(values) != len(wanted) or not all(map(Value.admits, values, wanted)):
        shown = [", ".join(str(x.type) for x in listed) for listed in (values, wanted)]
        raise InvalidGraphError(f"{what} are ({shown[0]}), not ({shown[1]})")


class If(Op):
    """Runs the region `then` or `otherwise`, as a bool scalar says, on the remaining inputs."""

    traits = (Trait.VOLATILE,)
    regions = ("then", "otherwise")

    @staticmethod
    def infer(condition: Value, *inputs: Value, then: Graph, otherwise: Graph) -> list[TensorType]:
        require(condition.type == TensorType(BOOL, ()), "the condition must be bool[]")
        _check_fit("the inputs", inputs, then.inputs)
        _check_fit("the inputs", inputs, otherwise.inputs)
        # A region's unknown sizes mean something outside only if they came from there.
        outer = {dim for value in inputs for dim in value.shape}

        def either(a: Dim, b: Dim) -> Dim:
            return a if a == b and (isinstance(a, int) or a in outer) else unknown()

        types = []
        for x, y in zip(then.outputs, otherwise.outputs, strict=True):
            if x.dtype != y.dtype or x.rank != y.rank:
                raise InvalidGraphError(f"one branch gives {x.type} and the other {y.type}")
            types.append(TensorType(x.dtype, tuple(map(either, x.shape, y.shape))))
        return types

    @staticmethod
    def run(condition: Array, *inputs: Array, then: Region, otherwise: Region) -> list[Array]:
        return (then if condition else otherwise)(*inputs)


class While(Op):
    """Runs the region `body` for as long as the region `condition` gives true.

    Both take all the inputs. The leading inputs are the loop-carried values: the body's results
    replace them, and their last values are the results. The other inputs are invariant.
    """

    traits = (Trait.VOLATILE,)
    regions = ("condition", "body")

    @staticmethod
    def infer(*inputs: Value, condition: Graph, body: Graph) -> list[TensorType]:
        state = body.inputs[: len(body.outputs)]
        _check_fit("the inputs", inputs, condition.inputs)
        _check_fit("the inputs", inputs, body.inputs)
        _check_fit("the body's results", body.outputs, state)
        verdicts = [value.type for value in condition.outputs]
        require(verdicts == [TensorType(BOOL, ())], "the condition must give bool[]")

        def final(inner: Dim, initial: Dim) -> Dim:
            return inner if isinstance(inner, int) or inner == initial else unknown()

        return [
            TensorType(inner.dtype, tuple(map(final, inner.shape, initial.shape)))
            for inner, initial in zip(state, inputs, strict=False)
        ]

    @staticmethod
    def run(*inputs: Array, condition: Region, body: Region) -> list[Array]:
        values, state_count = list(inputs), len(body.graph.outputs)
        while condition(*values)[0]:
            values[:state_count] = body(*values)
        return values[:state_count]
