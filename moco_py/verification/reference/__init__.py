"""TensorFlow's own answers for a model."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from canonical.errors import RunError, UnsupportedError
from canonical.ir import Array
from canonical.ir.strings import as_strings
from canonical.runtimes import packages
from moco_py.importer.index import NodeIndex
from moco_py.importer.interface import declared_dtype
from moco_py.importer.specs import Tensor
from moco_py.reader import dtypes
from moco_py.reader.composites import has_dummy_body
from moco_py.reader.registry import DETECTION_POSTPROCESS
from moco_py.sources.tensorflow_package import import_tensorflow
from moco_py.verification.reference.draws import pin_draws
from moco_py.verification.reference.harmless_ops import VARIABLE_OPS
from moco_py.verification.reference.jitter import add_jitter
from moco_py.verification.reference.programs import Program, flat_program, original_program
from moco_py.verification.reference.restoring import PREFIX, StoredVariables, text_constant
from moco_py.verification.reference.sandbox import Part, Sandbox, fed_name
from moco_py.verification.reference.tables import initializers, name_tables

_PURPOSE = "to verify a conversion"
_EFFECTS = "moco_effects"


class Entry(NamedTuple):
    """One way to call a model: the part of its graph between `fed` and `outputs`."""

    nodes: NodeIndex
    fed: Sequence[str]
    outputs: Sequence[str]


class Reference:
    """Runs entries as written and on the CPU, in one session, so that they share variables."""

    def __init__(
        self,
        entries: Mapping[str, Entry],
        flat: bool = False,
        draw: float | None = None,
        jitter: float | None = None,
    ) -> None:
        """With `flat`, it runs moco's flat graph of a TF2 SavedModel, and not the saved one.

        `draw` pins the random ops. With `jitter`, each run rounds differently: values move by
        up to that share of themselves, or by a rounding error if that is more.
        """
        self._draw, self._jitter = draw, jitter
        models = [entry.nodes.model for entry in entries.values()]
        self._stored = None
        for model in models:
            if model.original and model.original.checkpoint and not self._stored:
                tf = import_tensorflow(
                    _PURPOSE, any(_is_channels_first(m.graph_def) for m in models)
                )
                self._stored = StoredVariables(tf, model.original.checkpoint)
        self._scopes = {key: f"entry{number}" for number, key in enumerate(entries)}
        self._names: dict[str, Program] = {}
        self._fed: dict[str, set[Tensor]] = {}
        self._setup: list[str] = []
        parts = {key: self._part(key, entry, flat) for key, entry in entries.items()}
        self.writes = any(part.writes for part in parts.values())
        self.refused_sources = sorted({x for part in parts.values() for x in part.refused_sources})
        self._load(parts)
        self.restart()

    def _part(self, key: str, entry: Entry, flat: bool) -> Part:
        model = entry.nodes.model
        with model.unchanged():
            program = (flat_program if flat else original_program)(model, self._stored)
        graph_def, prefix = program.graph_def, self._stored.prefix if self._stored else None
        # A signature's writes still happen when only some of its outputs are asked for.
        effects = (model.outputs or ()) if model.variables else ()
        groups = {_EFFECTS: [program.tensor(name).node for name in effects]}
        has_own_nodes = program.tensors is None
        steps = [*program.setup, *(initializers(entry.nodes) if has_own_nodes else ())]
        groups |= {f"moco_setup/{number}": list(ops) for number, ops in enumerate(steps)}
        for name, ops in groups.items():
            awaited = dict.fromkeys(f"^{Tensor.parse(op).node}" for op in ops)
            graph_def.node.add(name=name, op="NoOp", input=awaited)
        graph_def.node.append(text_constant(PREFIX, prefix or ""))
        for node in graph_def.node:
            if node.op in VARIABLE_OPS and not node.attr["shared_name"].s:
                node.attr["shared_name"].s = node.name.encode()
        name_tables(graph_def, self._scopes[key])

        fed = {program.tensor(name): _dtype_number(entry.nodes, name) for name in entry.fed}
        setup = [name for name in groups if name != _EFFECTS]
        self._names[key], self._fed[key] = program._replace(graph_def=None), set(fed)
        self._setup += [f"{self._scopes[key]}/{name}" for name in setup]
        assets = model.assets.folder if model.assets else None
        sandbox = Sandbox(graph_def, prefix, model.original is not None, assets)
        return sandbox.part(fed, list(map(program.tensor, entry.outputs)), _EFFECTS, setup)

    def _load(self, parts: Mapping[str, Part]) -> None:
        channels_first = any(_is_channels_first(part.graph_def) for part in parts.values())
        self._tf = tf = import_tensorflow(_PURPOSE, channels_first)
        from tensorflow.python.framework import op_def_registry

        for part in parts.values():
            if any(map(has_dummy_body, part.graph_def.library.function)):
                raise _lacking(DETECTION_POSTPROCESS)
            functions = {function.signature.name for function in part.graph_def.library.function}
            for op in {node.op for node in _nodes(part.graph_def)} - functions:
                if op_def_registry.get(op) is None:
                    raise _lacking(op)
                if op.startswith("CudnnRNN"):
                    message = f"TensorFlow runs {op} only on a GPU, and verify uses the CPU"
                    hint = "the model still converts; compare `moco run` with it on a GPU"
                    raise RunError(message, hint=hint)
        config = tf.compat.v1.ConfigProto(device_count={"GPU": 0})
        config.graph_options.rewrite_options.disable_meta_optimizer = True
        if self._jitter is not None:  # On the caller's thread alone, noise comes in a fixed order.
            config.inter_op_parallelism_threads = -1
        for part in parts.values():
            if self._jitter is not None:
                add_jitter(tf, part.graph_def, self._jitter)
            if self._draw is not None:
                pin_draws(tf, part.graph_def, self._draw)
        with tf.Graph().as_default() as graph, self._failing_to("load"):
            for key, part in parts.items():
                for node in _nodes(part.graph_def):
                    if node.op in ("PartitionedCall", "StatefulPartitionedCall"):
                        node.attr["config_proto"].s = config.SerializeToString()
                graph_def = tf.compat.v1.GraphDef.FromString(part.graph_def.SerializeToString())
                tf.import_graph_def(graph_def, name=self._scopes[key])
        self._session = tf.compat.v1.Session(graph=graph, config=config)

    def restart(self) -> None:
        """Gives the variables their first values."""
        for op in self._setup:
            with self._failing_to("restore"):
                self._run(op, {})

    def run(self, key: str, tensors: Sequence[str], feeds: Mapping[str, Any]) -> list[Array]:
        with self._failing_to("run"):
            fetched = [self._tensor(key, name) for name in tensors]
            if any(tensor.dtype == self._tf.resource for tensor in fetched):
                raise ValueError("a variable's handle has no value")
            fed = {self._tensor(key, name): feed for name, feed in feeds.items()}
            *results, _ = self._run([*fetched, f"{self._scopes[key]}/{_EFFECTS}"], fed)
        return list(map(_as_array, results))

    def variable(self, key: str, name: str) -> Array:
        """The present value of a variable that the graph has under this name."""
        with self._failing_to("run"), self._session.graph.as_default():
            value = self._tensor(key, name)
            if value.dtype == self._tf.resource:
                value = self._tf.raw_ops.ReadVariableOp(
                    resource=value, dtype=value.op.get_attr("dtype")
                )
            return _as_array(self._run(value, {}))

    def _tensor(self, key: str, name: str) -> Any:
        tensor = self._names[key].tensor(name)
        own = Tensor(fed_name(tensor)) if tensor in self._fed[key] else tensor
        return self._session.graph.get_tensor_by_name(f"{self._scopes[key]}/{own}")

    def _run(self, fetched: Any, fed: Mapping[Any, Any]) -> Any:
        return packages.interruptibly(lambda: self._session.run(fetched, fed))

    @contextmanager
    def _failing_to(self, verb: str) -> Iterator[None]:
        try:
            yield
        except (KeyError, ValueError, self._tf.errors.OpError) as error:
            cause = _cause(error)
            for scope in self._scopes.values():
                cause = cause.replace(f"{scope}/", "")
            refused = "".join(f"\nit was not given {x}" for x in self.refused_sources[:3])
            raise RunError(f"TensorFlow cannot {verb} the model: {cause}{refused}") from error


def _lacking(op: str) -> RunError:
    hint = "cut it off with --inputs or --outputs, to verify the rest"
    return RunError(f"TensorFlow has no op {op} to compare with", hint=hint)


def _dtype_number(index: NodeIndex, name: str) -> int:
    dtype = declared_dtype(index, Tensor.parse(name))
    if dtype == dtypes.UNKNOWN:
        raise UnsupportedError(f"the type of '{name}' is unknown, so it cannot be fed")
    return dtypes.to_number(dtype)


def _as_array(result: Any) -> Array:
    if isinstance(result, bytes):
        return as_strings(result)
    array = np.array(result)  # A copy, as it may share a variable's memory.
    if array.dtype.name == "bfloat16":
        return array.astype(np.float32)
    # A quantized tensor comes as a record of one field.
    return array.view(array.dtype[0]) if array.dtype.names else array


def _cause(error: Exception) -> str:
    lines = [line.strip() for line in str(error).splitlines()]
    noise = ("Graph execution error", "Detected at", "Node:", "File ", "<stack")
    return next((line for line in lines if line and not line.startswith(noise)), "")[:300]


def _nodes(graph_def: Any) -> list[Any]:
    return [*graph_def.node, *(n for f in graph_def.library.function for n in f.node_def)]


def _is_channels_first(graph_def: Any) -> bool:
    windows = [n for n in _nodes(graph_def) if "strides" in n.attr and "data_format" in n.attr]
    return any(node.attr["data_format"].s.startswith(b"NC") for node in windows)
