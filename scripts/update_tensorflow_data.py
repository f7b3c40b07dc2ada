"""Regenerates the protobuf schemas and the op registry that moco ships, from TensorFlow."""

import copy
from pathlib import Path

import tensorflow as tf
from google.protobuf import descriptor_pb2
from tensorflow.compiler.xla import xla_data_pb2
from tensorflow.core.framework import attr_value_pb2, graph_pb2, op_def_pb2
from tensorflow.core.protobuf import saved_model_pb2, tensor_bundle_pb2
from tensorflow.core.util import saved_tensor_slice_pb2
from tensorflow.python.client import pywrap_tf_session as session
from tensorflow.python.framework import op_def_registry
from tensorflow.python.training import checkpoint_state_pb2

DATA = Path(__file__).parent.parent / "moco_py" / "reader" / "data"

# Ops for TensorFlow's own use are left out of its list, but Grappler writes these into graphs.
INTERNAL_OPS = [
    "_FusedBatchNormEx",
    "_FusedConv2D",
    "_FusedDepthwiseConv2dNative",
    "_FusedMatMul",
    "_ParallelConcatStart",
    "_ParallelConcatUpdate",
    "_SwitchN",
    "_UnaryOpsComposition",
]


CONTAINERS = [saved_model_pb2, tensor_bundle_pb2, saved_tensor_slice_pb2, checkpoint_state_pb2]


def proto_files(modules) -> dict[str, descriptor_pb2.FileDescriptorProto]:
    """The modules' files and all that they import, each after its own imports."""
    files = {}

    def add(file):
        for dependency in file.dependencies:
            add(dependency)
        files.setdefault(
            file.name, descriptor_pb2.FileDescriptorProto.FromString(file.serialized_pb)
        )

    for module in modules:
        add(module.DESCRIPTOR)
    return files


def schemas() -> dict[str, descriptor_pb2.FileDescriptorSet]:
    """What a GraphDef needs, and apart from it what only containers or XLA's ops need."""
    graph = proto_files([graph_pb2])
    containers = [file for name, file in proto_files(CONTAINERS).items() if name not in graph]
    return {
        "schema.binpb": descriptor_pb2.FileDescriptorSet(file=graph.values()),
        "containers.binpb": descriptor_pb2.FileDescriptorSet(file=containers),
        "xla.binpb": descriptor_pb2.FileDescriptorSet(file=proto_files([xla_data_pb2]).values()),
    }


def registry() -> attr_value_pb2.NameAttrList:
    """By name, the bytes of each OpDef, so that a conversion parses only those that it needs."""
    listed = op_def_pb2.OpList.FromString(session.TF_GetBuffer(session.TF_GetAllOpList()))
    ops = {
        op.name: op for op in [*listed.op, *filter(None, map(op_def_registry.get, INTERNAL_OPS))]
    }
    result = attr_value_pb2.NameAttrList()
    for name, op in ops.items():
        op = copy.deepcopy(op)
        op.summary = op.description = ""
        for part in (*op.input_arg, *op.output_arg, *op.attr):
            part.description = ""
        for attr in op.attr:
            attr.ClearField("allowed_values")
        result.attr[name].s = op.SerializeToString(deterministic=True)
    return result


if __name__ == "__main__":
    for name, schema in schemas().items():
        (DATA / name).write_bytes(schema.SerializeToString(deterministic=True))
    (DATA / "ops.binpb").write_bytes(registry().SerializeToString(deterministic=True))
    (DATA / "NOTICE.txt").write_text(
        f"The .binpb files are generated from TensorFlow {tf.__version__} by\n"
        "scripts/update_tensorflow_data.py. TensorFlow is copyright The TensorFlow Authors,\n"
        "under the Apache License, Version 2.0.\n"
    )
