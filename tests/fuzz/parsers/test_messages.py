"""Damage that once crashed the command, with what it says now."""

import json
import shutil

import pytest

from moco_py.reader.schema import container_class
from tests.fuzz.parsers.inputs import copy_of
from tests.support.command import fails, node, placeholder, process, succeeds


def test_a_placeholder_attribute_outside_a_function(write):
    graph = placeholder("x", 2) + node("y", "Relu", "x", T='placeholder: "T"')
    message = fails("convert", write("m.pbtxt", graph))
    assert "Relu 'y': the attribute 'T' is a placeholder outside a function" in message


def calling(declared="type", argument='type_attr: "T"', used="T", result="r:activations:0"):
    return f"""library {{ function {{
      signature {{
        name: "f" attr {{ name: "T" type: "{declared}" }}
        input_arg {{ name: "a" {argument} }} output_arg {{ name: "b" type: DT_FLOAT }}
      }}
      node_def {{
        name: "r" op: "LeakyRelu" input: "a" attr {{ key: "{used}" value {{ placeholder: "T" }} }}
      }}
      ret {{ key: "b" value: "{result}" }}
    }} }}"""


@pytest.mark.parametrize(
    ("given", "changes", "cause"),
    [
        ("i: 3", {}, "'T' must be of type type"),
        ("i: 3", {"declared": "int"}, "'T' must be of type type"),
        ("type: DT_FLOAT", {"used": "alpha"}, "'alpha' must be of type float"),
        ("type: DT_FLOAT", {"argument": 'number_attr: "T"'}, "'T' must be of type int"),
        ("type: DT_FLOAT", {"result": "r:activations:0000000007"}, "there is no tensor"),
    ],
)
def test_a_function_that_is_given_the_wrong_kind_of_attribute(write, given, changes, cause):
    def model(given, **changes):
        graph = placeholder("x", 2) + node("y", "f", "x", T=given)
        return write("m.pbtxt", graph + calling(**changes))

    assert "LeakyRelu" in succeeds("convert", model("type: DT_FLOAT"))
    assert cause in fails("convert", model(given, **changes))


def test_an_archive_with_signatures_of_which_none_is_the_default(tmp_path):
    folder = copy_of("tf1", tmp_path)
    saved = container_class("SavedModel").FromString((folder / "saved_model.pb").read_bytes())
    signatures = saved.meta_graphs[0].signature_def
    for key in ("one", "two"):
        signatures[key].CopyFrom(signatures["serving_default"])
    del signatures["serving_default"]
    (folder / "saved_model.pb").write_bytes(saved.SerializeToString())
    packed = shutil.make_archive(str(tmp_path / "m"), "zip", folder)
    assert "choose with --signature from: one, two" in fails("convert", packed)
    assert "--signature=one" in succeeds("inspect", packed)


def test_a_variable_that_is_stored_as_a_table(tmp_path):
    """The SavedModel says that the table is a variable, and the checkpoint that it is not."""
    folder = copy_of("tables", tmp_path)
    saved = container_class("SavedModel").FromString((folder / "saved_model.pb").read_bytes())
    objects = saved.meta_graphs[0].object_graph_def.nodes
    [counts] = [child.node_id for child in objects[0].children if child.local_name == "counts"]
    objects[counts].user_object.SetInParent()
    (folder / "saved_model.pb").write_bytes(saved.SerializeToString())
    assert "variables' lacks 'counts/" in fails("convert", folder)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda d: d["modelTopology"].update({"\ud800": 1}), "surrogates not allowed"),
        (lambda d: d["weightsManifest"][0].update(paths=["\ud800"]), "surrogates not allowed"),
        (lambda d: d["weightsManifest"][0].update(paths=["a\0"]), "the name 'a\\x00'"),
        (lambda d: d["weightsManifest"][0].update(paths=["a", "./a"]), "lists a shard twice"),
        (lambda d: d["signature"]["outputs"]["scores"].update(dtype=True), "Bool value True"),
    ],
)
def test_a_manifest_with_values_that_only_json_allows(tmp_path, edit, cause):
    path = copy_of("tfjs_fused", tmp_path) / "model.json"
    description = json.loads(path.read_bytes())
    edit(description)
    path.write_text(json.dumps(description))
    assert cause in fails("convert", path)


def test_a_canon_file_with_a_dtype_that_numpy_lacks(write):
    header = b'{"graph":{"dtype":"F8_E4M3","shape":[1],"data_offsets":[0,1]}}'
    path = write("m.canon", len(header).to_bytes(8, "little") + header + b"\0")
    assert "a tensor has a dtype that NumPy lacks" in fails("inspect", path)


def text_form(op, name="x"):
    return f'canon 2\ngraph(%x "{name}": f32[2,2]) {{\n%y = {op} : f32[2,2]\nreturn %y "y"\n}}'


@pytest.mark.parametrize(
    ("op", "key"),
    [
        ('LeakyRelu(%x) alpha="a"', "alpha"),
        (f"LeakyRelu(%x) alpha={10**400}", "alpha"),
        ("Softmax(%x) axis=1.0", "axis"),
        ('CumSum(%x) axis=0 exclusive="false" reverse=false', "exclusive"),
        ("Transpose(%x) perm=[1,0.0]", "perm"),
    ],
    ids=lambda value: value[:24],
)
def test_an_attribute_of_the_wrong_type(write, op, key):
    message = fails("inspect", write("m.txt", text_form(op)))
    assert f"line 3: the attribute '{key}' of {op.partition('(')[0]} has the wrong type" in message


def test_a_name_that_the_locale_lacks_is_shown_escaped(write):
    path = write("m.txt", text_form("Relu(%x)", "café\\udcff"))
    assert "caf\\xe9\\udcff" in process("inspect", path, env={"PYTHONIOENCODING": "ascii"}).out
