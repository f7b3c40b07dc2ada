"""What the report says, read from the data in the page."""

import json

import numpy as np
import pytest
import tensorflow as tf

from tests.support.command import DIGITS, succeeds
from tests.support.harness import floats, freeze, trace, weights
from tests.support.reports import check_counts, data_in, report_of

X = floats(2, 4)
ANY_BATCH = [[floats(3, 4)]]


@pytest.fixture
def facts(tmp_path):
    def facts(model, *flags):
        data = data_in(report_of(model, tmp_path, *flags).read_text("utf-8"))
        check_counts(data)
        return data

    return facts


def named(data, side, name):
    (node,) = [node for node in data[side]["nodes"] if node["name"] == name]
    return node


def fate(data, name):
    """The last step that acted on a TF node, its fate, and the ops that the page links to."""
    node = named(data, "before", name)
    linked = [data["after"]["nodes"][number]["op"] for number in node["counterparts"]]
    return node["steps"][-1][0], node["fate"], linked


def changes(data):
    return {step["name"]: step["operators"] for step in data["steps"]}


def groups(members):
    for member in members:
        if isinstance(member, dict):
            yield member
            yield from groups(member["members"])


def ops_in(picture, members):
    """Those of a group's own nodes, without the groups in it."""
    return [picture["nodes"][n]["op"] for n in members if isinstance(n, int)]


def mixed(x):
    scale = tf.sqrt(tf.abs(weights(4, 3), "abs"), "root")
    y = tf.identity(tf.tanh(x, "tanh"), "same")
    y = tf.add(tf.matmul(tf.multiply(y, 1.0, "times_one"), scale, name="dense"), weights(3), "bias")
    tf.exp(y, "unread")
    return tf.reshape(y, [tf.shape(x, name="shape")[0], 3, 1], "reshape")


def test_each_step_has_its_share_of_the_operators(facts):
    data = facts(trace(mixed, X, also=ANY_BATCH))
    assert changes(data) == {
        "Lowering": -5,  # Two Identity nodes, and Shape with its StridedSlice and Pack.
        "Folding while lowering": -2,  # Abs and Sqrt.
        "RemoveNoOps": -1,
        "FuseBinaryIntoPreceding": -1,
    }
    assert data["totals"][0] == ["operators", 12, 3]


def test_a_node_says_which_step_took_it_and_where_it_went(facts):
    data = facts(trace(mixed, X, also=ANY_BATCH))
    assert fate(data, "tanh") == ("Lowering", "kept", ["Tanh"])
    assert fate(data, "same") == ("Lowering", "bypassed", ["Tanh"])
    assert fate(data, "times_one") == ("RemoveNoOps", "bypassed", ["Tanh"])
    assert fate(data, "bias") == ("FuseBinaryIntoPreceding", "kept", ["MatMul"])
    assert fate(data, "abs") == ("Folding while lowering", "absorbed", ["MatMul"])
    assert fate(data, "shape") == ("Lowering", "absorbed", ["Reshape"])
    assert [(node["name"], node["steps"][0][0]) for node in data["leftOut"]] == [
        ("unread", "Import")
    ]


def test_a_node_that_is_bypassed_at_the_input_links_to_it(facts):
    data = facts(trace(lambda x: tf.tanh(tf.add(x, 0.0, "plus_zero")), X))
    assert fate(data, "plus_zero") == ("RemoveNoOps", "bypassed", ["input"])


def test_state_that_no_output_needs_is_said_to_be_dropped(facts, tmp_path):
    class Counting(tf.Module):
        @tf.function(input_signature=[tf.TensorSpec([2])])
        def __call__(self, x):
            self.total.assign_add(tf.reduce_sum(x))
            return tf.tanh(x)

    model = Counting()
    model.total = tf.Variable(0.0)
    tf.saved_model.save(model, str(tmp_path / "saved"), signatures=model.__call__)
    (total,) = [
        node for node in facts(tmp_path / "saved")["before"]["nodes"] if node["op"] == "Sum"
    ]
    assert total["steps"] == [["Lowering", "removed it, since no output needs it"]]
    assert total["fate"] == "dead"


def untaken_sine(x):
    is_training = tf.compat.v1.placeholder_with_default(False, [])
    return tf.cond(is_training, lambda: tf.sin(x), lambda: tf.cos(x))


def test_a_branch_that_is_never_taken_is_not_said_to_feed_the_result(facts):
    nodes = {node["op"]: node for node in facts(trace(untaken_sine, X))["before"]["nodes"]}
    assert (nodes["Sin"]["fate"], nodes["Cos"]["fate"]) == ("dead", "kept")
    assert [nodes[op]["steps"] for op in ("Sin", "StatelessIf")] == [
        [["Lowering", "removed it, since a constant condition keeps it from running"]],
        [["Lowering", "removed it, since its condition is constant"]],
    ]


def test_an_old_branch_that_is_never_taken_goes_at_import(facts):
    data = facts(trace(untaken_sine, X, v1_control_flow=True))
    (sine,) = [node for node in data["leftOut"] if node["op"] == "Sin"]
    assert sine["fate"] == "dead"
    assert sine["steps"] == [["Import", "removed it, since the outputs can be computed without it"]]


def test_the_counts_start_from_those_of_inspect(facts, tmp_path):
    assert dict(facts(DIGITS)["importCounts"]) == {
        "All nodes": 54,
        "Import": 0,
        "Constants": -19,
        "Identity of a constant": -14,
        "Inputs": -1,
    }
    counts = dict(facts(trace(loop_with_a_cond, X))["importCounts"])
    inspected = json.loads(succeeds("inspect", tmp_path / "m.pb", "--json"))
    assert counts["All nodes"] == sum(inspected["ops"].values())


def test_nodes_of_the_same_name_in_two_functions_are_told_apart(facts):
    def repeated(activation, x):
        def step(n, y):
            return n + 1, activation(y, name="activation")

        return tf.function(lambda x: tf.while_loop(lambda n, _: n < 50, step, (0, x))[1])(x)

    data = facts(freeze(lambda x: repeated(tf.sin, repeated(tf.cos, x)), X))
    nodes = [node for node in data["before"]["nodes"] if node["op"] in ("Cos", "Sin")]
    assert len({node["name"] for node in nodes}) == 1
    linked = [[data["after"]["nodes"][n]["op"] for n in node["counterparts"]] for node in nodes]
    assert linked == [["Cos"], ["Sin"]]


def loop_with_a_cond(x):
    def step(n, y):
        y = tf.matmul(y, weights(4, 4)) + x
        return n + 1, tf.cond(tf.reduce_max(y) > 1, lambda: tf.tanh(y), lambda: tf.exp(y))

    return tf.while_loop(lambda n, _: n < 50, step, (0, tf.ones([2, 4])), name="loop")[1]


@pytest.mark.parametrize("side", ["before", "after"])
@pytest.mark.parametrize("v1_control_flow", [False, True])
def test_regions_have_frames_and_loop_variables_are_no_constants(facts, side, v1_control_flow):
    picture = facts(trace(loop_with_a_cond, X, v1_control_flow=v1_control_flow))[side]
    nodes = picture["nodes"]
    frames = {one["label"]: one for one in groups(picture["tree"]) if one["kind"] == "region"}
    assert list(frames) == ["condition", "body", "then", "else"]
    assert "Less" in ops_in(picture, frames["condition"]["members"])
    assert "Tanh" in ops_in(picture, frames["then"]["members"])
    assert "Exp" in ops_in(picture, frames["else"]["members"])

    (product,) = [node for node in nodes if node["op"] == "MatMul"]
    state, matrix = product["inputs"]
    assert "constant" in matrix and "constant" not in state
    variable = nodes[state["from"]]
    while variable["op"].startswith("Identity"):
        variable = nodes[variable["reads"][0]]
    assert variable["kind"] == "variable"
    assert variable["inputs"][0]["constant"] == f"[{', '.join(['1.0'] * 8)}]"
    assert nodes[variable["next"]["from"]]["op"].endswith(("If", "Identity"))


def test_old_control_flow_links_to_what_it_became(facts):
    data = facts(trace(loop_with_a_cond, X, v1_control_flow=True))
    heirs = {node["name"]: node["heir"] for node in data["leftOut"]}
    assert data["before"]["nodes"][heirs["loop/Enter"]]["op"].endswith("While")
    assert data["before"]["nodes"][heirs["loop/cond/Switch"]]["op"].endswith("If")


def test_import_says_what_it_did_inside_an_old_loop(facts):
    data = facts(trace(loop_with_a_cond, X, v1_control_flow=True))
    (identity,) = [node for node in data["leftOut"] if node["name"] == "loop/Identity_1"]
    assert identity["steps"] == [["Import", "removed it, since it changes nothing"]]
    assert data["before"]["nodes"][identity["heir"]]["op"] == "MatMul"
    (switch,) = [node for node in data["leftOut"] if node["name"] == "loop/Switch_1"]
    assert switch["steps"] == [["Import", "made it part of a loop or a conditional"]]
    assert data["before"]["nodes"][switch["heir"]]["op"] == "While"


@pytest.mark.parametrize(
    "flag",
    [
        "--nooptimize",
        "--notrack_origins",
        "--batch=3",
        "--quantize_weights",
        "--compute_in_half",
        "--plain_names",
        "--stop_after=import",
        "--stop_after=infer",
        "--stop_after=canonicalize",
    ],
)
def test_the_counts_add_up_whatever_is_asked_for(facts, flag):
    data = facts(DIGITS, flag)
    assert named(data, "before", "image:0")["kind"] == "input"
    is_tracked = flag != "--notrack_origins"
    assert named(data, "before", "net/conv2d/Conv2D").get("fate") == (
        "kept" if is_tracked else None
    )


def test_calibration_is_a_step_of_its_own(facts, tmp_path):
    np.save(tmp_path / "samples.npy", floats(12, 8, 8, 1, low=0, high=16))
    data = facts(DIGITS, f"--calibrate={tmp_path / 'samples.npy'}", "-o", tmp_path / "m.onnx")
    assert changes(data)["Calibration"] > 0
    assert "Conv" in fate(data, "net/conv2d/Conv2D")[2]


@pytest.mark.parametrize("suffix", ["canon", "onnx", "tflite"])
def test_a_report_changes_nothing_in_the_converted_file(tmp_path, suffix):
    plain, reported = tmp_path / f"plain.{suffix}", tmp_path / f"reported.{suffix}"
    succeeds("convert", DIGITS, "-o", plain)
    report_of(DIGITS, tmp_path, "-o", reported)
    assert plain.read_bytes() == reported.read_bytes()
