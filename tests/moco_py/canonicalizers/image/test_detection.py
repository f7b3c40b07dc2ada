"""TensorFlow lacks TFLite_Detection_PostProcess, so the answers come from LiteRT's kernel."""

import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

import canonical
import moco_py
from tests.canonical.formats.tflite.files import operator_counts
from tests.support.command import fails, succeeds
from tests.support.harness import Cases, Model, assert_same, floats, v1
from tests.support.runtimes import deploy

cases = Cases()

OP = "TFLite_Detection_PostProcess"
COUNT = 40
ANCHORS = np.hstack([floats(COUNT, 2, low=0.2, high=0.8), floats(COUNT, 2, low=0.2, high=0.5)])
ANCHORS[5:8] = [0.5, 0.5, 0, 0.3]  # Boxes without area suppress nothing.
OPTIONS = {
    "num_classes": 3,
    "max_detections": 8,
    "max_classes_per_detection": 1,
    "nms_score_threshold": 0.5,
    "nms_iou_threshold": 0.3,
    "y_scale": 10.0,
    "x_scale": 8.0,
    "h_scale": 5.0,
    "w_scale": 4.0,
}


def attributes(options):
    fields = {bool: "b", int: "i", float: "f"}
    return {key: v1.AttrValue(**{fields[type(value)]: value}) for key, value in options.items()}


def tf1_export(columns=4, coordinates=4, batch=1, **changes):
    """As export_tflite_ssd_graph.py appends the op. A change to None leaves an option out."""
    with tf.Graph().as_default() as graph:
        v1.placeholder(tf.float32, [batch, COUNT, coordinates], "encodings")
        v1.placeholder(tf.float32, [batch, COUNT, columns], "scores")
        tf.constant(ANCHORS, name="anchors")
    options = {key: value for key, value in (OPTIONS | changes).items() if value is not None}
    attrs = attributes(options | {"_output_quantized": True})
    graph_def = graph.as_graph_def()
    graph_def.node.add(name=OP, op=OP, input=["encodings", "scores", "anchors"], attr=attrs)
    return graph_def.SerializeToString()


def samples(columns, coordinates, has_ties):
    """With many detections, with a few, and with none."""
    for seed, high in enumerate([1, 0.51, 0.4]):
        scores = floats(1, COUNT, columns, low=-0.3, high=high, seed=seed)
        if has_ties:  # Some are the threshold itself.
            scores = np.round(scores * 8) / 8
        yield {"encodings:0": floats(1, COUNT, coordinates, seed=seed), "scores:0": scores}


def with_unwritten_rows_zeroed(results, options):
    """LiteRT leaves in them whatever the memory held."""
    *tables, count = results
    rows = np.arange(tables[0].shape[1])
    width = 1 if options.get("use_regular_nms") else options["max_classes_per_detection"]
    for table in tables:
        table[0, (rows // width >= count) | (rows % width >= options["num_classes"])] = 0
    return [*tables, count]


REGULAR = {"use_regular_nms": True}


@pytest.mark.parametrize(
    ("columns", "coordinates", "has_ties", "changes"),
    [
        (4, 4, False, {}),
        (3, 10, True, {"max_detections": 50, "use_regular_nms": False}),
        (4, 4, False, {"max_classes_per_detection": 2}),
        (4, 4, False, {"max_classes_per_detection": 5}),
        (2, 4, True, {"num_classes": 1, "nms_score_threshold": 0.0, "max_detections": 40}),
        (4, 4, False, REGULAR),
        (3, 6, True, REGULAR | {"detections_per_class": 2, "max_classes_per_detection": 2}),
        (4, 4, True, REGULAR | {"max_detections": 130, "nms_iou_threshold": 1.0}),
        (4, 4, True, REGULAR | {"max_detections": 20}),
    ],
)
def test_every_format_gives_what_litert_does(columns, coordinates, has_ties, changes):
    graph = moco_py.convert(tf1_export(columns, coordinates, **changes))
    assert graph.output_names == [f"{OP}:{port}" for port in range(4)]
    assert operator_counts(graph) == {"CUSTOM": 1}
    litert, *others = (deploy(graph, target) for target in ("tflite", "canon", "onnx"))
    counts = []
    for feeds in samples(columns, coordinates, has_ties):
        want = with_unwritten_rows_zeroed(litert(feeds), OPTIONS | changes)
        counts.append(want[3].item())
        for run in others:
            assert_same(run(feeds), want)
    assert max(counts) > 5


@cases.add_model
def every_row_is_filled():
    feeds, graph_def = next(samples(4, 4, has_ties=False)), v1.GraphDef.FromString(tf1_export())
    model = Model(graph_def, [feeds], [f"{OP}:{port}" for port in range(4)])
    model.answers = [deploy(model.convert("tflite").graph, "tflite")(feeds)]
    return model


test_matches_litert = cases.test()


def test_a_runtime_that_lacks_the_operator_does_not_get_it(tmp_path):
    graph = moco_py.convert(tf1_export(), target="tflite", runtime="opencv")
    with pytest.raises(canonical.UnsupportedError, match=f"NonMaxSuppression +'{OP}'"):
        canonical.save(graph, tmp_path / "ssd.tflite")


@pytest.mark.parametrize("knobs", [{}, {"ComputeInHalf": True}])
def test_an_unknown_batch_takes_one_image(knobs):
    feeds = next(samples(4, 4, has_ties=True))
    want = deploy(moco_py.convert(tf1_export()), "canon")(feeds)
    for target in ("onnx", "tflite"):
        graph = moco_py.convert(tf1_export(batch=None), target=target, knobs=knobs)
        assert_same(deploy(graph, target)(feeds), want)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"batch": 2}, "takes one image, not 2"),
        ({"columns": 5}, "has 5 scores for num_classes=3"),
        ({"y_scale": None}, "lacks the attribute 'y_scale'"),
        ({"nms_iou_threshold": 0.0}, "nms_iou_threshold must lie in"),
        ({"soft_nms_sigma": 0.5}, "unknown attribute 'soft_nms_sigma'"),
    ],
)
def test_what_litert_would_reject_or_ignore_is_refused(changes, message):
    with pytest.raises(canonical.UnsupportedError, match=message):
        moco_py.convert(tf1_export(**changes))


def tf2_export(implements):
    """As export_tflite_graph_tf2.py ends a model, in a function that only returns zeros."""

    @tf.function(experimental_implements=implements, autograph=False)
    def dummy(encodings, scores, anchors):
        return [tf.constant(0.0) for _ in range(4)]

    @tf.function(input_signature=[tf.TensorSpec([1, COUNT, 8], name="x")], autograph=False)
    def serve(x):
        return dummy(x[..., :4], tf.sigmoid(x[..., 4:]), tf.constant(ANCHORS))[::-1]

    return serve


IMPLEMENTS = str(v1.NameAttrList(name=OP, attr=attributes(OPTIONS | REGULAR)))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ssd")
    tf.saved_model.save(tf.Module(), str(folder), tf2_export(IMPLEMENTS))
    return folder


def test_the_dummy_function_of_a_tf2_export_becomes_the_op(saved):
    x = floats(1, COUNT, 8)
    theirs = tf.lite.TFLiteConverter.from_saved_model(str(saved)).convert()
    answers = Interpreter(model_content=theirs).get_signature_runner()(x=x)
    want = [answers[name] for name in sorted(answers)]
    graph_def = tf2_export(IMPLEMENTS).get_concrete_function().graph.as_graph_def()
    for source in (saved, graph_def):
        graph = moco_py.convert(source)
        for target in ("onnx", "tflite"):
            assert_same(deploy(graph, target)({graph.input_names[0]: x}), want)


def test_the_hint_for_a_runtime_without_nms_stops_before_the_op(saved, tmp_path):
    message = fails("convert", saved, "-o", tmp_path / "ssd.onnx", "--runtime=opencv")
    assert "you must decode the boxes and suppress those that overlap yourself" in message


def test_verify_does_not_take_the_dummy_for_the_answer(saved, tmp_path):
    succeeds("convert", saved, "-o", tmp_path / "ssd.onnx")
    assert OP in fails("verify", saved, tmp_path / "ssd.onnx")


def test_a_dummy_without_the_options_is_refused():
    graph_def = tf2_export(OP).get_concrete_function().graph.as_graph_def()
    with pytest.raises(canonical.InvalidGraphError, match=f"stands for {OP}"):
        moco_py.convert(graph_def)


def test_a_declared_custom_op_stays_opaque(write):
    conf = f"""custom_op {{ name: "{OP}" op: "{OP}"
        attr {{ key: "dtype" value {{ type: DT_FLOAT }} }}
        attr {{ key: "output_shape" value {{ shape {{ dim {{ size: 8 }} }} }} }} }}"""
    graph = moco_py.convert(tf1_export(), customop=write("customop.conf", conf))
    (result,) = graph.outputs
    assert dict(result.node["options"]) == pytest.approx(OPTIONS)


@pytest.mark.parametrize("changes", [{}, REGULAR])
def test_micro_gives_what_litert_does(changes, monkeypatch):
    # Micro stops at a box without area.
    monkeypatch.setitem(globals(), "ANCHORS", np.maximum(ANCHORS, 0.1))
    graph = moco_py.convert(tf1_export(**changes))
    litert, micro = deploy(graph, "tflite"), deploy(graph, "tflite", runtime="micro")
    for feeds in samples(4, 4, has_ties=False):
        got, want = (
            with_unwritten_rows_zeroed(run(feeds), OPTIONS | changes) for run in (micro, litert)
        )
        assert_same(got, want)
