"""Has TensorFlow trace a call into a temporary SavedModel, which is then read as any other."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from canonical.errors import Error, UnsupportedError
from moco_py.reader.model import Model, ModelSignature
from moco_py.sources.names import Names
from moco_py.sources.saved_model import open_saved_model
from moco_py.sources.saved_model.traces import SPARSE_PARTS, output_key
from moco_py.sources.temporary import TemporaryFolder
from moco_py.sources.tensorflow_package import cause_of, quietly

# By an input's name, the sizes that the user gave. None is an unknown size.
Shapes = Mapping[str, Sequence[int | None]]


class Call(NamedTuple):
    function: Callable[..., Any]
    # Nested in any way, with a TypeSpec for each tensor.
    arguments: Sequence[Any]
    # One for each leaf, as tf.nest flattens them. By default outputs go by their keys.
    input_names: Sequence[str]
    output_names: Sequence[str] | None = None

    def with_shapes(self, shapes: Shapes, tf: Any) -> Call:
        leaves = [
            tf.TensorSpec(shapes[name], leaf.dtype)
            if name in shapes and isinstance(leaf, tf.TensorSpec)
            else leaf
            for name, leaf in zip(self.input_names, tf.nest.flatten(self.arguments), strict=True)
        ]
        return self._replace(arguments=tf.nest.pack_sequence_as(self.arguments, leaves))


def leaf_paths(structure: Any, tf: Any) -> list[tuple[Any, ...]]:
    return list(tf.__internal__.nest.yield_flat_paths(structure))


@contextmanager
def tracing() -> Iterator[None]:
    """Surrounds work in which TensorFlow runs the model's Python code, which may raise anything."""
    try:
        with quietly():
            yield
    except Error:
        raise
    except Exception as error:
        raise Error(f"TensorFlow cannot trace and save the model: {cause_of(error)}") from error


def open_call(call: Call, tf: Any, autograph: bool = True) -> Model:
    """Nothing is run, so no variable changes."""
    with tracing():
        concrete, input_names, output_names = _trace(call, tf, autograph)
        root = _holder_of_captures(concrete, tf)
        temporary = TemporaryFolder("traced")
    try:
        with tracing():
            tf.saved_model.save(root, str(temporary.folder), concrete)
        model = open_saved_model(temporary.folder / "saved_model.pb", None, None)
    except BaseException:
        temporary.remove()
        raise
    return temporary.held_by(_with_names(model, input_names, output_names))


def _trace(call: Call, tf: Any, autograph: bool) -> tuple[Any, list[str], list[str]]:
    """A signature is sorted and in lower case, so its tensors get numbers and not their names."""
    leaves = tf.nest.flatten(call.arguments, expand_composites=True)
    fed = [place for place, leaf in enumerate(leaves) if isinstance(leaf, tf.TensorSpec)]
    specs = [tf.TensorSpec(leaves[n].shape, leaves[n].dtype, f"input_{n:06}") for n in fed]
    output_names: list[str] = []

    def serve(*tensors: Any) -> dict[str, Any]:
        given = dict(zip(fed, tensors, strict=True))
        filled = [given.get(place, leaf) for place, leaf in enumerate(leaves)]
        results = call.function(*tf.nest.pack_sequence_as(call.arguments, filled, True))
        names = call.output_names or list(map(output_key, leaf_paths(results, tf)))
        parts = [(n, y) for n, y in _named_parts(names, results, tf) if y is not None]
        if not parts:
            raise UnsupportedError("the function returns no tensor")
        output_names[:] = [name for name, _ in parts]
        return {f"output_{n:06}": tf.convert_to_tensor(y) for n, (_, y) in enumerate(parts)}

    concrete = tf.function(
        serve, input_signature=specs, autograph=autograph
    ).get_concrete_function()
    inputs = list(_named_parts(call.input_names, call.arguments, tf))
    return concrete, [inputs[place][0] for place in fed], output_names


def _named_parts(names: Sequence[str], structure: Any, tf: Any) -> Iterator[tuple[str, Any]]:
    """A sparse or ragged tensor has several parts."""
    for name, leaf in zip(names, tf.nest.flatten(structure), strict=True):
        parts = [leaf] if isinstance(leaf, tf.Variable) else tf.nest.flatten(leaf, True)
        is_sparse = isinstance(leaf, tf.SparseTensor | tf.SparseTensorSpec)
        for suffix, part in zip(
            SPARSE_PARTS if is_sparse else range(len(parts)), parts, strict=True
        ):
            yield name if len(parts) == 1 else f"{name}_{suffix}", part


def _holder_of_captures(concrete: Any, tf: Any) -> Any:
    """Saving the model itself would trace all its layers, and write its optimizer."""
    root = tf.Module()
    root.captured_variables = list(concrete.variables)
    root.tables = []
    variables = {id(variable.handle) for variable in root.captured_variables}
    for captured in concrete.captured_inputs:
        if captured.dtype == tf.resource and id(captured) not in variables:
            # A table's handle has a weak reference to its table.
            table = getattr(captured, "_parent_trackable", lambda: None)()
            if not isinstance(table, tf.saved_model.experimental.TrackableResource):
                message = "the model uses a resource that is neither a variable nor a lookup table"
                raise UnsupportedError(message, hint="convert the part that comes after it")
            root.tables.append(table)
    return root


def _with_names(model: Model, input_names: list[str], output_names: list[str]) -> Model:
    """Renames the numbered nodes, and any other node that has one of the names."""
    assert model.original is not None and model.signature is not None
    inputs, outputs = model.signatures[model.signature]
    names = Names()
    new = {
        tensor.removesuffix(":0"): names.claim(re.sub(r"[\s:^,\[\]]", "_", wanted))
        for tensor, wanted in zip([*inputs, *outputs], input_names + output_names, strict=True)
    }
    for node in model.graph_def.node:
        if node.name not in new:
            new[node.name] = names.claim(node.name)

    def renamed(tensor: str) -> str:
        node = tensor.removeprefix("^").partition(":")[0]
        return tensor.replace(node, new[node], 1)

    def rekeyed(by_name: Mapping[str, Any]) -> dict[str, Any]:
        return {renamed(name): value for name, value in by_name.items()}

    for node in model.graph_def.node:
        node.name, node.input[:] = new[node.name], list(map(renamed, node.input))
    inputs, outputs = (
        {name: spec._replace(key=name.removesuffix(":0")) for name, spec in rekeyed(ends).items()}
        for ends in (inputs, outputs)
    )
    return model._replace(
        contents=rekeyed(model.contents),
        inputs=list(inputs),
        outputs=list(outputs),
        variables=rekeyed(model.variables),
        tables=rekeyed(model.tables),
        init_ops=list(map(renamed, model.init_ops)),
        signatures={model.signature: ModelSignature(inputs, outputs)},
        original=model.original._replace(tensors=rekeyed(model.original.tensors)),
    )
