import base64
import json

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf.json_format import MessageToDict

import moco_py
from canonical.ir.mapping import files_behind
from moco_py.sources import model_files, open_model
from tests.support.command import fails
from tests.support.exporters import X, assert_gives, results
from tests.support.harness import floats, op_counts, v1, weights

NARROWED = {"int64": "int32", "float64": "float32"}


def stored(name, value, quantize):
    """The manifest's entry and the bytes."""
    if value.dtype == object:
        data = b"".join(len(text).to_bytes(4, "little") + text for text in value.flat)
        return {"name": name, "shape": value.shape, "dtype": "string"}, data
    value = value.astype(NARROWED.get(value.dtype.name, value.dtype))
    entry = {"name": name, "shape": value.shape, "dtype": value.dtype.name}
    if quantize and value.dtype == "float32":
        entry["quantization"] = {"dtype": quantize, "original_dtype": "float32"}
        if quantize != "float16":
            entry["quantization"] |= {"min": -2.0, "scale": 1 / 32}
            value = (value + 2) * 32
        value = value.astype(quantize)
    return entry, value.tobytes()


def save_tfjs(folder, build, x=X, shard_bytes=20, quantize=None, edit=None):
    """Writes the graph as tensorflowjs_converter does, and gives TensorFlow's answer."""
    with tf.Graph().as_default() as graph, v1.Session() as session:
        y = tf.identity(build(v1.placeholder(tf.float32, x.shape, "x")))
        want = session.run(y, {"x:0": x})
    graph_def, entries, data = graph.as_graph_def(), [], b""
    inner = [(f"{f.signature.name}/", f.node_def) for f in graph_def.library.function]
    for prefix, nodes in [("", graph_def.node), *inner]:
        for node in [node for node in nodes if node.op == "Const"]:
            for reader in nodes if prefix else ():
                reader.input[:] = [prefix * s.startswith(f"{node.name}:") + s for s in reader.input]
            node.name, tensor = prefix + node.name, node.attr["value"].tensor
            entry, more = stored(node.name, tf.make_ndarray(tensor), quantize)
            tensor.CopyFrom(type(tensor)(dtype=tensor.dtype, tensor_shape=tensor.tensor_shape))
            entries, data = [*entries, entry], data + more
    paths = [f"group1-shard{n}.bin" for n in range(-(-len(data) // shard_bytes))]
    for n, path in enumerate(paths):
        (folder / path).write_bytes(data[n * shard_bytes :][:shard_bytes])
    signature = {
        "inputs": {"x": {"name": "x:0"}, "gone": {"name": "unknown:0", "resourceId": 1}},
        "outputs": {"scores": {"name": y.name, "dtype": "DT_FLOAT"}},
    }
    description = {
        "format": "graph-model",
        "signature": signature,
        "modelTopology": MessageToDict(graph_def),
        "weightsManifest": [{"paths": paths, "weights": entries}],
    }
    if edit:
        edit(description)
    (folder / "model.json").write_text(json.dumps(description), "utf-8-sig")
    return want


def dense(x):
    return x @ weights(3, 4) + weights(4)


def test_weights_of_every_type_across_shards(tmp_path):
    def build(x):
        tf.constant([b"unused", b""])
        picked = tf.gather(dense(x), np.array([3, 0, 1], "int64"), axis=1)
        precise = tf.cast(tf.cast(picked, tf.float64) * weights(3, dtype="float64"), tf.float32)
        masked = tf.where([True, False, True], precise, x) + tf.math.imag(np.complex64(1 + 2j))
        return tf.cond(x[0, 0] > 9, lambda: masked, lambda: masked * weights(3))

    want = save_tfjs(tmp_path, build)
    assert list(results(tmp_path)) == ["scores:0"]
    assert_gives(tmp_path / "model.json", [want])
    assert set(model_files(tmp_path)) == set(tmp_path.iterdir())


@pytest.mark.parametrize("quantize", ["uint8", "uint16", "float16"])
def test_quantized_weights(tmp_path, quantize):
    kernel = np.round(weights(3, 4) * 32) / 32
    assert_gives(tmp_path, [save_tfjs(tmp_path, lambda x: x @ kernel, quantize=quantize)])


def test_weights_within_a_large_shard_are_views(tmp_path):
    save_tfjs(tmp_path, lambda x: x @ weights(3, 100_000), shard_bytes=4 << 20)
    assert len(files_behind(open_model(tmp_path).contents.values())) == 1


IMAGE = floats(1, 5, 5, 2)
BASES = {
    "FusedDepthwiseConv2dNative": lambda x: tf.raw_ops.DepthwiseConv2dNative(
        input=x, filter=weights(3, 3, 2, 2), strides=[1, 2, 2, 1], padding="SAME", name="base"
    ),
    "_FusedConv2D": lambda x: tf.nn.conv2d(x, weights(3, 3, 2, 4), 1, "VALID", name="base"),
    "_FusedMatMul": lambda x: tf.matmul(x[0, 0], weights(4, 2), transpose_b=True, name="base"),
    "Prelu": lambda x: tf.identity(tf.concat([x, -x], 3), name="base"),
}
STEPS = {
    "NoOp": lambda x: x,
    "BiasAdd": lambda x: x + tf.constant(weights(4), name="BiasAdd"),
    "Prelu": lambda x: tf.where(x > 0, x, x * tf.constant(weights(4, seed=1), name="Prelu")),
    "Relu6": tf.nn.relu6,
    "Elu": tf.nn.elu,
    "Softsign": tf.nn.softsign,
}


def save_fused(folder, op, steps, **options):
    def build(x):
        y = BASES[op](x)
        for step in steps:
            y = STEPS[step](y)
        return y

    def fuse(description):
        nodes = description["modelTopology"]["node"]
        base = next(node for node in nodes if node["name"] == "base")
        base["op"], nodes[-1]["input"] = op, ["base"]
        base["input"] += [step for step in steps if step in ("BiasAdd", "Prelu")]
        fused = {"list": {"s": [base64.b64encode(step.encode()).decode() for step in steps]}}
        base["attr"] |= {"fused_ops": fused, "num_args": {"i": str(len(steps))}}
        if op == "Prelu":
            del base["attr"]

    return save_tfjs(folder, build, IMAGE, edit=fuse, **options)


@pytest.mark.parametrize(
    ("op", "steps"),
    [
        ("FusedDepthwiseConv2dNative", ["BiasAdd", "Relu6"]),
        ("FusedDepthwiseConv2dNative", ["NoOp", "Elu"]),
        ("FusedDepthwiseConv2dNative", ["BiasAdd", "Prelu"]),
        ("_FusedConv2D", ["BiasAdd", "Relu6"]),
        ("_FusedConv2D", ["BiasAdd", "Prelu"]),
        ("_FusedMatMul", ["BiasAdd", "Prelu"]),
        ("Prelu", ["Prelu"]),
    ],
)
def test_the_fused_ops_of_tfjs(tmp_path, op, steps):
    assert_gives(tmp_path, [save_fused(tmp_path, op, steps)], {"x": IMAGE})
    assert op_counts(moco_py.convert(tmp_path, target="onnx"))["PRelu"] == steps.count("Prelu")


def test_an_unknown_fused_step_is_refused_by_name(tmp_path):
    save_fused(tmp_path, "FusedDepthwiseConv2dNative", ["BiasAdd", "Softsign"])
    assert "has Softsign among its fused_ops" in fails("convert", tmp_path)


def test_missing_and_truncated_shards_are_named(tmp_path):
    save_tfjs(tmp_path, dense)
    shard = tmp_path / "group1-shard1.bin"
    shard.write_bytes(shard.read_bytes()[:-1])
    assert f"'{shard}' is truncated" in fails("convert", tmp_path)
    shard.unlink()
    assert f"'{shard}' is missing" in fails("convert", tmp_path)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda d: d.update(modelTopology={"model_config": {}}), "a TF.js layers model"),
        (lambda d: d.pop("modelTopology"), "it lacks 'modelTopology'"),
        (lambda d: d.update(weightsManifest=[]), "has no weights for 'matmul/b'"),
        (lambda d: d.update(weightsManifest=3), "not a TF.js graph model"),
        (lambda d: d["weightsManifest"][0].update(paths=["../w.bin"]), "outside its folder"),
        (lambda d: d["weightsManifest"][0]["weights"][0].update(shape=[4, 3]), "float32[4, 3]"),
        (lambda d: d["weightsManifest"][0]["weights"][0].update(dtype="int4"), "type 'int4'"),
    ],
)
def test_a_bad_description(tmp_path, edit, cause):
    save_tfjs(tmp_path, dense, edit=edit)
    assert cause in fails("convert", tmp_path)
