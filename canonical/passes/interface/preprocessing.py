"""Makes a model take raw values: it then casts and normalizes its inputs itself."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable
from typing import TypeAlias

from canonical import ops
from canonical.analysis.constants import fitted_factor
from canonical.analysis.preprocessing import MIN_IMAGE_RANK, along_channels
from canonical.analysis.quantization import narrowed
from canonical.builder import Builder
from canonical.errors import UsageError, suggestion
from canonical.ir import Array, Graph, Node, Value
from canonical.ir.types import U8
from canonical.rewrite import Knobs, Pass, Phase

# By an input's name, one number or one for each channel. The name is empty if none was given.
Numbers: TypeAlias = dict[str, list[float]]

_NAMED = r"\s*([^\s\[\],]*)\s*\[([^\[\]]*)\]\s*,?"


def _numbers(text: str) -> Numbers:
    """Reads `1,2,3` or `a[1,2,3],b[4]`, and Python's spelling of a list, tuple or array."""
    if re.fullmatch(f"(?:{_NAMED})+", text):
        entries = re.findall(_NAMED, text)
    else:
        entries = [("", text.strip("() "))]
    try:
        numbers = {
            name: list(map(float, listed.replace(",", " ").split())) for name, listed in entries
        }
    except ValueError:
        numbers = {}
    if len(numbers) < len(entries) or not all(numbers.values()):
        raise ValueError("write 127.5, or 1,2,3 by channel, or a[1,2,3],b[4] by input")
    if not all(math.isfinite(number) for listed in numbers.values() for number in listed):
        raise ValueError("the numbers must be finite")
    return numbers


def _divisors(text: str) -> Numbers:
    numbers = _numbers(text)
    if any(number <= 0 for listed in numbers.values() for number in listed):
        raise ValueError("a standard deviation is positive")
    return numbers


# Each edit goes before those that were made earlier, so the model computes them in reverse.
Std = Pass(
    "Std",
    "Makes the model divide its input by this, after it has subtracted any mean.",
    phases=[Phase.EDIT],
    default=False,
    parse=_divisors,
)
Mean = Pass(
    "Mean",
    "Makes the model subtract this from its input: one number, or one for each channel.",
    phases=[Phase.EDIT],
    default=False,
    parse=_numbers,
)
Uint8Input = Pass(
    "Uint8Input",
    "Makes the model take its images as uint8, and cast them itself.",
    phases=[Phase.EDIT],
    default=False,
)


@Std.transform
def divide_by_std(graph: Graph, knobs: Knobs) -> int:
    """
    Before: model(x)
    After:  model(x/std)
    """
    return _apply(graph, Std, knobs[Std], lambda x, std: x / std)


@Mean.transform
def subtract_mean(graph: Graph, knobs: Knobs) -> int:
    """
    Before: model(x)
    After:  model(x − mean)

    The channels are the last axis if it has as many as there are numbers, and else the second.
    """
    return _apply(graph, Mean, knobs[Mean], lambda x, mean: x - mean)


@Uint8Input.transform
def take_bytes(graph: Graph, knobs: Knobs) -> int:
    """
    Before: model(x)
    After:  model(cast(x)), where x is u8

    This is done for the only float input, or else for each that has three axes or more.
    """
    inputs = _float_inputs(graph)
    images = {n: x for n, x in inputs.items() if len(inputs) == 1 or x.rank >= MIN_IMAGE_RANK}
    if not images:
        raise UsageError(f"--uint8_input finds no float image among the inputs: {_listed(graph)}")
    b = Builder(graph)
    for name, x in images.items():
        b.origin = name.rpartition(":")[0] or name
        pixels = graph.inputs[graph.inputs.index(x)] = Value(graph, None, x.type._replace(dtype=U8))
        graph.redirect(x, b.cast(pixels, x.dtype), list(x.users))
    graph.set_outputs(graph.outputs)
    graph.notes[Uint8Input.flag] = json.dumps({name: x.dtype.name for name, x in images.items()})
    return len(images)


def _apply(graph: Graph, knob: Pass, given: Numbers, step: Callable[[Value, Array], Value]) -> int:
    b, inputs, noted = Builder(graph), _float_inputs(graph), {}
    for key, numbers in given.items():
        name = _input_named(graph, knob, key)
        x, constant = inputs[name], along_channels(numbers, inputs[name].shape)
        if name in noted:
            raise UsageError(f"--{knob.flag} names '{name}' twice")
        if constant is None:
            raise UsageError(
                f"--{knob.flag} has {len(numbers)} numbers, but '{name}' is {x.type}",
                hint="give one, or one for each channel; --inputs can say how many there are",
            )
        if fitted_factor(constant, x.dtype) is None:
            raise UsageError(f"--{knob.flag} has a number that '{name}' ({x.type}) cannot hold")
        b.origin = name.rpartition(":")[0] or name
        x, constant = _nearest_to_layer(x, constant, crosses_padding=knob is Std)
        readers = list(x.users)
        graph.redirect(x, step(x, constant), readers)
        noted[name] = numbers
    graph.set_outputs(graph.outputs)
    graph.notes[knob.flag] = json.dumps(noted)
    return len(noted)


def _nearest_to_layer(x: Value, constant: Array, crosses_padding: bool) -> tuple[Value, Array]:
    """x and the constant after the transposes of an NCHW model, where a filter can absorb it."""
    while (user := x.only_user) is not None:
        spread = constant.reshape((1,) * (x.rank - constant.ndim) + constant.shape)
        if user.op is ops.Transpose:
            constant = narrowed(spread.transpose(user["perm"]))
        elif not (crosses_padding and _pads_other_axes_with_zeros(user, spread)):
            break
        x = user.output
    return x, constant


def _pads_other_axes_with_zeros(node: Node, constant: Array) -> bool:
    if node.op is not ops.Pad or len(node.inputs) > 1:
        return False
    return all(n in (1, size) for n, size in zip(constant.shape, node.output.shape, strict=True))


def _float_inputs(graph: Graph) -> dict[str, Value]:
    return {name: x for name, x in graph.ends().inputs.items() if x.dtype.kind == "f"}


def _listed(graph: Graph) -> str:
    return ", ".join(f"'{name}' {x.type}" for name, x in graph.ends().inputs.items()) or "none"


def _input_named(graph: Graph, knob: Pass, key: str) -> str:
    """Without a name, the only float input."""
    names = list(_float_inputs(graph))
    if not names:
        raise UsageError(f"--{knob.flag} needs a float input, but the inputs are: {_listed(graph)}")
    if not key and len(names) > 1:
        raise UsageError(
            f"--{knob.flag} must name its input, since there are several: {_listed(graph)}",
            hint=f"write --{knob.flag}='{names[0]}[1,2,3]', with a comma before any other input",
        )
    for name in names:
        if key in ("", name, name.removesuffix(":0")):
            return name
    hint = suggestion(key, names) or f"the inputs are: {_listed(graph)}"
    raise UsageError(f"--{knob.flag} names '{key}', which is no float input", hint=hint)
