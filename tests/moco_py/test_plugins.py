"""TensorFlow cannot run an op that it lacks, so each is compared with the ops that it replaced."""

import json

import pytest
import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

import canonical
import moco_py
from tests.support.command import fails, process, succeeds
from tests.support.harness import TARGETS, assert_same, floats, trace
from tests.support.plugins import temporary_plugins
from tests.support.runtimes import deploy
from tests.support.saved import saved_function

CUBE = """import moco_py

@moco_py.canonicalizer("Cube")
def cube(b, op):
    (x,) = op.inputs
    return x * x * x
"""
X = floats(2, 3)


@pytest.fixture(autouse=True)
def forget_plugins():
    with temporary_plugins():
        yield


def renamed(model, old, new):
    """The model with an op that TensorFlow lacks, and the answers from before the change."""
    assert model.answers
    graph_def = model.graph_def
    functions = graph_def.library.function
    for node in (*graph_def.node, *(node for one in functions for node in one.node_def)):
        if node.op == old:
            node.op = new
            del node.input[1:]
    model.data = graph_def.SerializeToString()
    return model


def cube_model():
    return renamed(trace(lambda x: tf.nn.relu(tf.pow(x, 3.0)) + 1, X), "Pow", "Cube")


@pytest.fixture
def cube_file(write):
    return write("cube.pb", cube_model().data)


@pytest.mark.parametrize("target", TARGETS)
def test_an_imported_plugin_converts_to_every_format(target):
    exec(CUBE, {"__name__": "cube"})
    assert cube_model().compare(target).ops["Mul"] == 2


@pytest.mark.parametrize("suffix", ["canon", "txt", "onnx", "tflite", "circle"])
def test_the_flag_loads_a_file_however_it_was_saved(write, cube_file, tmp_path, suffix):
    plugin = write("cube.py", "\ufeff" + CUBE.replace("\n", "\r\n"))
    assert "--plugin" in fails("convert", cube_file)
    succeeds("convert", cube_file, f"--plugin={plugin}", "-o", tmp_path / f"m.{suffix}")
    assert (tmp_path / f"m.{suffix}").stat().st_size


def test_a_plugin_has_a_knob_and_is_listed(write, cube_file):
    flags = ("--plugin", write("cube.py", CUBE))
    assert "CanonicalizeCube is off" in fails("convert", cube_file, "--nocanonicalize_cube", *flags)
    assert "Cube" in succeeds("ops", *flags).split()
    assert not json.loads(succeeds("inspect", cube_file, "--json", *flags))["unconvertible"]


def test_an_installed_package_registers_through_its_entry_point(write, cube_file, tmp_path):
    write("my_ops.py", CUBE)
    (tmp_path / "my_ops-1.0.dist-info").mkdir()
    write("my_ops-1.0.dist-info/METADATA", "Name: my-ops\nVersion: 1.0\n")
    write("my_ops-1.0.dist-info/entry_points.txt", "[moco_py.plugins]\ncube = my_ops\n")
    result = process("convert", cube_file, prelude=f"sys.path.append({str(tmp_path)!r})")
    assert result.out.count(" Mul(") == 2, result.err


def test_the_types_of_the_results_are_those_that_it_builds():
    model = renamed(trace(lambda x: tf.math.is_nan(x)[0], X), "IsNan", "IsOdd")
    moco_py.canonicalizer("IsOdd")(lambda b, op: ~b.equal(op.input(0), op.input(0)))
    graph = moco_py.infer(moco_py.import_graph(model.data))
    (node,) = (node for node in graph.nodes if node.op.name == "tf.IsOdd")
    assert str(node.output.type) == "bool[2,3]"
    model.check()


@pytest.mark.parametrize(
    "around",
    [
        lambda f, x: tf.while_loop(lambda y: y[0, 0] < 9, lambda y: [y + f(y) + 2], [x * x + 1])[0],
        lambda f, x: tf.cond(x[0, 0] > 0, lambda: f(x), lambda: f(-x)),
        tf.map_fn,
    ],
    ids=["loop", "branch", "map"],
)
def test_an_op_converts_inside_control_flow(around):
    model = renamed(trace(lambda x: around(tf.math.reciprocal, x), X), "Reciprocal", "Inverse")
    moco_py.canonicalizer("Inverse")(lambda b, op: 1 / op.input(0))
    model.check()


def test_the_builder_takes_names_of_dtypes_and_lists_of_positions():
    def build(x):
        return tf.gather(tf.cast(tf.cast(x, tf.int32), tf.float32), [2, 0], axis=1) / 2

    @moco_py.canonicalizer("Odd")
    def odd(b, op):
        x = op.input(0)
        whole = b.cast(b.cast(x, "int32"), "float32")
        return b.gather(whole, [2, 0], -1) / b.scalar(b.size(x, 0), "float32")

    model = renamed(trace(lambda x: tf.sin(x), X), "Sin", "Odd")
    assert_same(deploy(model.convert().graph, "onnx")({"x0:0": X}), [build(X).numpy()])


def test_an_unknown_size_from_a_shape_points_to_the_builder():
    model = renamed(trace(lambda x: tf.sin(x), X, also=[[floats(5, 3)]]), "Sin", "Flat")
    moco_py.canonicalizer("Flat")(lambda b, op: b.reshape(op.input(0), op.input(0).shape))
    with pytest.raises(canonical.UnsupportedError, match=r"take it from b\.size"):
        model.convert()


def test_an_attribute_is_read_or_ignored_by_name():
    model = renamed(trace(lambda x: tf.nn.leaky_relu(x, 0.25), X), "LeakyRelu", "Leaky")
    register = moco_py.canonicalizer

    register("Leaky")(lambda b, op: op.input(0))
    with pytest.raises(canonical.UnsupportedError, match="never reads 'alpha'"):
        model.convert()
    register("Leaky", ignores=["alpha"])(lambda b, op: b.maximum(op.input(0), op.input(0) / 4))
    model.check()
    register("Leaky")(lambda b, op: b.maximum(op.input(0), op.input(0) * op["alpha"]))
    model.check()


@pytest.mark.parametrize("in_function", [False, True])
def test_several_results_are_never_mixed_up(in_function):
    def build(x):
        values, indices = tf.math.top_k(x, 2)
        return tf.cast(indices, tf.float32) * 10 + values

    model = renamed(trace(tf.function(build) if in_function else build, X), "TopKV2", "Best")

    def best(b, op):
        x = op.input(0)
        values, indices = b.emit_all(canonical.ops.TopK, x, k=2)
        return {"values": values, "indices": indices}

    register = moco_py.canonicalizer("Best", ignores=["sorted", "Tk", "index_type"], replace=True)
    register(best)
    model.check()
    register(lambda b, op: list(best(b, op).values()))
    if in_function:
        with pytest.raises(canonical.UnsupportedError, match="reads its results by name"):
            model.convert()
    else:
        model.check()


@pytest.mark.parametrize("is_listed", [False, True])
def test_nor_are_they_in_a_saved_model_whether_or_not_it_lists_the_op(tmp_path, is_listed):
    def build(x):
        values, indices = tf.math.top_k(x, 2)
        return tf.cast(indices, tf.float32) * 10 + values

    model = saved_function(tmp_path, build, [], X)
    path = tmp_path / "saved_model.pb"
    saved = SavedModel.FromString(path.read_bytes().replace(b"TopKV2", b"Best_2"))
    if not is_listed:
        saved.meta_graphs[0].meta_info_def.ClearField("stripped_op_list")
    path.write_bytes(saved.SerializeToString())

    @moco_py.canonicalizer("Best_2", ignores=["sorted", "Tk", "index_type"], replace=True)
    def best(b, op):
        values, indices = b.emit_all(canonical.ops.TopK, op.input(0), k=2)
        return {"values": values, "indices": indices}

    model.compare()


def test_replacing_a_built_in_op_must_be_asked_for():
    def clipped(b, op):
        return b.minimum(b.maximum(op.input(0), 0), 1)

    with pytest.raises(canonical.UsageError, match="replace=True"):
        moco_py.canonicalizer("Relu")(clipped)
    moco_py.canonicalizer("Relu", replace=True)(clipped)
    graph = trace(tf.nn.relu, X).convert().graph
    assert_same(deploy(graph, "canon")({"x0:0": X}), [X.clip(0, 1)])


def test_what_the_importer_takes_apart_cannot_be_replaced():
    with pytest.raises(canonical.UsageError, match="Switch is taken apart on import"):
        moco_py.canonicalizer("Switch", replace=True)(lambda b, op: op.inputs)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("x * x * x", "x * y", "cube.py, line 6: NameError: name 'y' is not defined"),
        ("x * x * x", "b.reshape(x, [7])", "cube.py, line 6: "),
        ("x * x * x", "b.nothing(x)", "cube.py, line 6: AttributeError"),
        ("x * x * x", 'b.cast(x, "int32") * 0.5', "line 6: int32 cannot hold 0.5"),
        ("x * x * x", "x *", "cube.py, line 6: SyntaxError"),
        ("return x * x * x", "raise SystemExit(0)", "cube.py, line 6: SystemExit"),
        ("import moco_py", "raise SystemExit(0)", "cube.py, line 1: SystemExit"),
        ("x * x * x", "type(b)().const(1.0)", "a value of another graph"),
        ("return x * x * x", "x * x", "returned NoneType"),
        ("import moco_py", "import nowhere", "cube.py, line 1: ModuleNotFoundError"),
        ('("Cube")', "", "cube.py, line 3: a canonicalizer needs its op's name"),
        ('"Cube"', '"Relu"', "cube.py, line 3: Relu has a canonicalizer already"),
    ],
)
def test_a_fault_is_reported_as_the_plugins(write, cube_file, old, new, cause):
    plugin = write("cube.py", CUBE.replace(old, new))
    message = fails("convert", cube_file, f"--plugin={plugin}")
    assert cause in message
    assert "plug-in" in message


def test_a_missing_plugin_is_named(cube_file):
    assert "cannot read the plug-in 'no.py'" in fails("convert", cube_file, "--plugin=no.py")


def test_a_plugin_for_an_op_that_tensorflow_has_can_be_verified(write, tmp_path):
    path = write("m.pb", trace(lambda x: tf.raw_ops.BesselJ0(x=tf.tanh(x) / 10), X).data)
    plugin = CUBE.replace("Cube", "BesselJ0").replace("x * x * x", "1 - x * x / 4")
    flags = (f"--plugin={write('j0.py', plugin)}", "--verify")
    succeeds("convert", path, "-o", tmp_path / "m.onnx", *flags)


def test_an_op_that_tensorflow_lacks_cannot_be_verified(write, cube_file, tmp_path):
    flags = (f"--plugin={write('cube.py', CUBE)}", "-o", tmp_path / "m.onnx", "--verify")
    assert "TensorFlow has no op Cube" in fails("convert", cube_file, *flags)


def test_a_plugin_does_not_let_verify_read_files(write, tmp_path):
    def build(x):
        return x + tf.cast(tf.strings.length(tf.io.read_file(str(tmp_path / "m.pb"))), tf.float32)

    moco_py.canonicalizer("ReadFile")(lambda b, op: b.const(b""))
    path = write("m.pb", trace(build, X).data)
    assert "will not run" in fails("convert", path, "-o", tmp_path / "m.onnx", "--verify")


@pytest.mark.parametrize("op", ["TFLite_Detection_PostProcess", "Addons>GatherTree"])
def test_a_plugin_takes_over_a_custom_op_that_is_built_in(op):
    moco_py.canonicalizer(op)(lambda b, op: op.input(0) * op.input(0) * op.input(0))
    renamed(trace(lambda x: tf.pow(x, 3.0), X), "Pow", op).compare()
