"""Inference, the knobs of canonicalizers, and the report of leftovers."""

import pytest
import tensorflow as tf

import canonical
import moco_py
from canonical.rewrite.knobs import find_knob
from tests.support.command import node, placeholder
from tests.support.harness import floats, op_counts, trace, weights

ONES_CANONICALIZERS = """Add AvgPool BiasAdd ConcatV2 Const Conv2DBackpropInput Conv2D
    DepthwiseConv2dNative Identity Maximum MaxPool Mean Mul Pad Placeholder RealDiv Relu Relu6
    Reshape Rsqrt Softmax Sqrt Squeeze StopGradient Sub Tanh TFPush"""
ONES_KNOBS = """ResolveFusedBatchNorm FuseBinaryIntoPreceding ResolveConstantShape
    ResolveReshapeWildcardDim ResolveSquaredDifference RemoveTFIdentityNode RemoveDeadNode
    SqueezeReduceNode ConstantFolding ReorderDecode ReorderDecodeTensorBiasAdd ReorderDecodeReLU
    SimplifyDomainConversion RemoveForwardNode ResolveDuplicateReshape ResolveRedundantReshape
    ConstantFoldAdd ConstantFoldMul ConstantFoldPack ConstantFoldStridedSlice"""


@pytest.fixture(scope="module")
def model():
    def build(x):
        y = tf.nn.bias_add(tf.nn.conv2d(x, weights(3, 3, 2, 4), 2, "SAME"), weights(4))
        return tf.argmax(tf.reshape(tf.nn.relu(y), [tf.shape(x)[0], -1]), 1)

    return trace(build, floats(1, 8, 8, 2), also=[[floats(3, 8, 8, 2)]]).data


def types(graph):
    return {node.op.name: str(node.output.type) for node in graph.nodes}


def test_ones_names_are_all_knobs():
    names = [*ONES_KNOBS.split(), *(f"Canonicalize{op}" for op in ONES_CANONICALIZERS.split())]
    assert [name for name in names if find_knob(name) is None] == []


def test_inference_annotates_the_tf_dialect(model):
    assert types(moco_py.convert(model, stop_after="import"))["tf.Conv2D"] == "tf.unknown[*]"
    inferred = moco_py.convert(model, stop_after="infer")
    wanted = {
        "tf.Conv2D": "f32[x0_0,4,4,4]",
        "tf.Reshape": "f32[x0_0,64]",
        "tf.ArgMax": "i64[x0_0]",
    }
    assert wanted.items() <= types(inferred).items()
    text = canonical.to_text(inferred)
    assert canonical.to_text(canonical.from_text(text)) == text


def test_a_knob_that_is_off_leaves_a_typed_tf_node_in_a_mixed_graph(model):
    mixed = moco_py.convert(model, knobs={"CanonicalizeConv2D": 0}, stop_after="canonicalize")
    assert op_counts(mixed).keys() == {"tf.Conv2D", "Add", "Relu", "Reshape", "ArgMax"}
    conv = next(node for node in mixed.nodes if node.op.is_foreign)
    conv.output.type = canonical.TensorType(conv.output.dtype, (), ranked=False)
    moco_py.infer(mixed)
    assert types(mixed)["tf.Conv2D"] == "f32[x0_0,4,4,4]"


def test_leftovers_are_reported_together(model):
    with pytest.raises(canonical.UnsupportedError) as caught:
        moco_py.convert(model, knobs={"canonicalize_conv2d": False, "CanonicalizeBiasAdd": False})
    assert caught.value.message.splitlines() == [
        "2 ops on the way to 'y0:0' cannot be converted",
        "  Conv2D   'Conv2D'   CanonicalizeConv2D is off",
        "  BiasAdd  'BiasAdd'  CanonicalizeBiasAdd is off",
    ]
    assert "--canonicalize_conv2d" in caught.value.hint


@pytest.mark.parametrize(
    ("op", "attrs", "cause"),
    [
        ("Relu", {"slope": "f: 0.1"}, "has the unknown attribute 'slope'"),
        ("Cast", {"DstT": "type: DT_HALF", "Truncate": "b: true"}, "Truncate=True"),
        ("Cast", {"DstT": "type: DT_STRING"}, "cannot cast to string"),
        ("LeakyRelu", {"alpha": 's: "steep"'}, "'alpha' must be of type float"),
        ("Relu", {"T": "type: DT_INT32"}, "needs its input 'features' to be int32, not float32"),
        ("Mul", {}, "lacks its input 'y'"),
    ],
)
def test_what_is_not_handled_is_refused_by_name(op, attrs, cause):
    with pytest.raises(canonical.Error, match=cause):
        moco_py.convert((placeholder("x", 2) + node("y", op, "x", **attrs)).encode())
