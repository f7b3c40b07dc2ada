import json
import os
import shlex
import shutil
import sys
import tarfile
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
import tensorflow as tf

from canonical.runtimes.litert import LiteRtSession
from moco_py.verification.golden import find_models
from tests.support.command import (
    DIGITS,
    TESTDATA,
    fails,
    moco,
    node,
    placeholder,
    process,
    succeeds,
)
from tests.support.harness import floats, ints, trace, v1, weights
from tests.support.saved import saved_checkpoint

FEEDS = DIGITS.with_name("feeds.npz")
BOTH = "--formats=onnx,tflite"


@pytest.fixture
def folder(tmp_path):
    shutil.copy(DIGITS, tmp_path)
    (tmp_path / "digits.flags").write_text("--outputs=probabilities\n")
    assert succeeds("golden", "record", tmp_path, BOTH) == "recorded 1 model\n"
    return tmp_path


def checked(folder, *flags):
    """The JSON of the only model's formats."""
    result = moco("golden", "check", folder, "--json", *flags)
    found = json.loads(result.out)
    assert result.status == (not found["matches"])
    (model,) = found["models"]
    return model["formats"]


def changes(folder, *flags):
    kinds = ("results_changed", "structure_changed")
    return {name: [x[kind] for kind in kinds] for name, x in checked(folder, *flags).items()}


def rewritten(folder, *flags):
    """The endings of the files that recording replaces."""
    before = {path: path.stat().st_ino for path in folder.iterdir()}
    succeeds("golden", "record", folder, *flags)
    new = (path for path in folder.iterdir() if before.get(path) != path.stat().st_ino)
    return sorted(path.name.partition(".golden")[2] for path in new)


def change_a_weight(folder):
    graph_def = v1.GraphDef.FromString(DIGITS.read_bytes())
    tensor = max(graph_def.node, key=lambda node: node.ByteSize()).attr["value"].tensor
    tensor.tensor_content = tensor.tensor_content[4:] + bytes(4)
    (folder / "digits.pb").write_bytes(graph_def.SerializeToString())


def test_the_projects_own_goldens_hold():
    assert succeeds("golden", "check", TESTDATA / "golden").endswith(" match\n")


def test_goldens_of_version_1_still_hold():
    assert succeeds("golden", "check", TESTDATA / "formats" / "golden1") == "2 of 2 match\n"


def test_a_fresh_record_matches_even_after_a_windows_checkout(folder):
    text = folder / "digits.pb.golden.txt"
    assert '"probabilities:0"' in text.read_text()
    text.write_bytes(b"\xef\xbb\xbf" + text.read_bytes().replace(b"\n", b"\r\n"))
    assert succeeds("golden", "check", folder) == "1 of 1 match\n"


def test_goldens_of_version_2_still_give_their_results():
    found = succeeds("golden", "check", TESTDATA / "formats" / "golden2", "--results_only")
    assert found.endswith("1 of 1 match\n")
    formats = checked(TESTDATA / "formats" / "golden2", "--results_only")
    assert {name: len(x["outputs"]) for name, x in formats.items()} == dict.fromkeys(
        ("canon", "onnx", "tflite"), 1
    )


def test_goldens_of_version_2_with_checksums_still_open():
    folder = TESTDATA / "formats" / "golden2_checksums"
    assert succeeds("golden", "check", folder, "--results_only").endswith("1 of 1 match\n")


def test_a_folder_of_version_1_may_hold_other_kinds_of_model_and_is_left_as_it_is(tmp_path):
    shutil.copytree(TESTDATA / "formats" / "golden1", tmp_path, dirs_exist_ok=True)
    assert rewritten(tmp_path) == []
    (tmp_path / "source.keras").touch()
    assert succeeds("golden", "check", tmp_path) == "2 of 2 match\n"


def test_a_changed_graph_gives_a_diff_and_passes_on_its_results(folder):
    result = moco("golden", "check", folder, "--nofuse_pad")
    assert result.status == 1
    assert "digits.pb as canon: only the structure changed\n" in result.out
    assert "\n  +  %pad.1 = Pad(%relu.1)" in result.out
    assert '\n  +operator "Pad" 1' in result.out
    assert changes(folder, "--nofuse_pad")["onnx"] == [False, True]
    assert "%pad" not in succeeds("golden", "check", folder, "--nofuse_pad", "--results_only")
    succeeds(*shlex.split(result.out.rpartition("run: moco")[2]))
    succeeds("golden", "check", folder, "--nofuse_pad")


def test_a_changed_weight_changes_the_results_alone(folder):
    change_a_weight(folder)
    result = moco("golden", "check", folder, "--results_only")
    assert result.status == 1
    assert "as tflite: the results changed\n  output 'probabilities:0' changed: error" in result.out
    assert changes(folder) == {name: [True, False] for name in ("canon", "onnx", "tflite")}
    succeeds("golden", "check", folder, "--tolerance=10")


@pytest.mark.parametrize(
    "read",
    [
        lambda table, ids: tf.gather(table, ids),
        lambda table, ids: tf.argmax(tf.gather(table, ids), 1),
        lambda table, ids: tf.nn.dropout(tf.gather(table, ids), 0.5),
    ],
    ids=["unread row", "arg-max", "dropout"],
)
def test_one_weight_that_the_results_do_not_show_fails_the_check(tmp_path, write, read):
    def save(table):
        write("m.pb", trace(lambda ids: read(table, ids), ints(2)).data)

    save(table := weights(500, 8))
    succeeds("golden", "record", tmp_path)
    save(np.nextafter(table, 9))  # As another machine might round them.
    succeeds("golden", "check", tmp_path)
    table[321, 5] += 0.02
    save(table)
    assert "as canon: the weights changed" in moco("golden", "check", tmp_path).out
    found = checked(tmp_path)["canon"]
    assert (found["matches"], found["changed_weights"]) == (False, ["@0"])
    succeeds("golden", "check", tmp_path, "--results_only")
    assert rewritten(tmp_path) == [".npz"]
    succeeds("golden", "check", tmp_path)


def test_results_come_from_the_real_runtime(folder, monkeypatch):
    run = LiteRtSession._run
    monkeypatch.setattr(LiteRtSession, "_run", lambda *both: [y * 1.01 for y in run(*both)])
    formats = checked(folder)
    assert [name for name, found in formats.items() if not found["matches"]] == ["tflite"]
    assert formats["tflite"]["outputs"]["probabilities:0"]["error"] == pytest.approx(0.01, 1e-2)


def test_checking_needs_the_runtimes_but_no_tensorflow(folder, monkeypatch):
    absent = "sys.modules.update(tensorflow=None, onnx=None)"
    assert process("golden", "check", folder, prelude=absent) == (0, "1 of 1 match\n", "")
    monkeypatch.setitem(sys.modules, "ai_edge_litert", None)
    assert "moco-tf[tflite]" in fails("golden", "check", folder)
    assert list(checked(folder, "--formats=onnx")) == ["canon", "onnx"]


def test_recording_again_writes_only_what_changed(folder):
    assert rewritten(folder) == []
    assert rewritten(folder, "--opset=17") == [".onnx.txt"]
    inputs = np.load(folder / "digits.pb.golden.npz")["input image:0"]
    change_a_weight(folder)
    assert rewritten(folder, "--opset=17") == [".npz", ".onnx.npz", ".tflite.npz"]
    assert (np.load(folder / "digits.pb.golden.npz")["input image:0"] == inputs).all()
    (folder / "digits.pb.golden.npz").write_text("damaged")
    assert "damaged" in checked(folder)["canon"]["error"]
    assert rewritten(folder, "--opset=17") == [".npz"]


def test_real_inputs_are_kept_for_later_checks(folder):
    succeeds("golden", "record", folder, f"--feeds={FEEDS}")
    assert rewritten(folder) == []
    recorded = np.load(folder / "digits.pb.golden.tflite.npz")["output probabilities:0"]
    assert recorded.argmax(1).tolist() == list(range(10))
    succeeds("golden", "check", folder)


def test_a_calibrated_model_for_a_microcontroller(tmp_path, write):
    pytest.importorskip("tflite_micro")
    shutil.copy(DIGITS, tmp_path)
    flags = f"--outputs=probabilities --calibrate={FEEDS} --io_type=int8 --runtime=micro"
    write("digits.flags", "\n".join([*flags.split(), "--formats=tflite"]))
    succeeds("golden", "record", tmp_path, BOTH)
    text = (tmp_path / "digits.pb.golden.tflite.txt").read_text()
    assert "runtime micro\n" in text and 'input "image:0" i8[1,8,8,1] scale' in text
    assert changes(tmp_path) == {"canon": [False, False], "tflite": [False, False]}


def test_a_saved_model_as_the_folder_with_signatures_that_share_state(tmp_path, write):
    def save(step):
        module = tf.Module()
        module.total = tf.Variable([1.0, -2.0])
        spec = [tf.TensorSpec([2], name="x")]
        add = tf.function(
            lambda x: {"y": module.total.assign_add(x * step) * 0 + x},
            input_signature=spec,
            autograph=False,
        )
        read = tf.function(lambda x: {"y": module.total * x}, input_signature=spec, autograph=False)
        tf.saved_model.save(module, str(tmp_path), {"add": add, "read": read})

    save(3.0)
    write("saved_model.flags", "--signature=read\n--signature=add\n")
    assert "only TFLite holds" in fails("golden", "record", tmp_path, BOTH, status=2)
    assert succeeds("golden", "record", tmp_path, "--formats=tflite") == "recorded 1 model\n"
    succeeds("golden", "check", tmp_path)
    save(4.0)
    for found in checked(tmp_path).values():
        assert len(found["outputs"]) == 4
        assert [n for n, x in found["outputs"].items() if not x["matches"]] == ["again: read: y:0"]


def test_only_outputs_without_random_numbers_are_compared(tmp_path, write):
    noise = node("shape", "Shape", "x") + node(
        "noise", "RandomUniform", "shape", dtype="type: DT_FLOAT"
    )
    write(
        "m.pbtxt",
        placeholder("x", 3) + noise + node("y", "Mul", "x", "noise") + node("z", "Tanh", "x"),
    )
    succeeds("golden", "record", tmp_path, BOTH)
    for found in checked(tmp_path).values():
        assert (found["matches"], list(found["outputs"])) == (True, ["z:0"])
    succeeds("golden", "record", tmp_path, "--outputs=y")
    said = succeeds("golden", "check", tmp_path, "--outputs=y", "--results_only")
    assert "no results are recorded" in said


def test_a_checkpoint_and_an_archive(tmp_path, write):
    saved_checkpoint(tmp_path, lambda x: x @ v1.Variable(weights(3, 2)), floats(1, 3))
    with tarfile.open(tmp_path / "net.tar.gz", "w:gz") as archive:
        archive.add(DIGITS, "net/frozen.pb")
    write("net.flags", "--outputs=probabilities")
    assert succeeds("golden", "record", tmp_path, BOTH) == "recorded 2 models\n"
    assert "probabilities" in (tmp_path / "net.tar.gz.golden.onnx.txt").read_text()
    assert succeeds("golden", "check", tmp_path) == "2 of 2 match\n"
    assert succeeds("golden", "check", tmp_path / "model.ckpt.meta") == "1 of 1 match\n"


def test_models_are_told_from_other_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    graph = placeholder("x", 1)
    models = {"a.pbtxt": graph, "b.keras": "", "js/model.json": '{"weightsManifest": []}'}
    models |= {"run/m-2.meta": "", "saved/saved_model.pb": ""}
    others = {"labels.pbtxt": "item { id: 1 }", "model.json": '{"class_name": "Sequential"}'}
    others |= {"run/m-1.meta": "", "run/checkpoint": 'model_checkpoint_path: "m-2"'}
    others |= {"run/graph.pbtxt": graph, ".venv/c.pb": "", "old/2020/d.pb": "", "._a.pb": ""}
    others |= {"saved/fingerprint.pb": "", "saved/assets/e.pb": "", "m.onnx": "", "m.canon": ""}
    for name, text in (models | others).items():
        os.makedirs(Path(name).parent, exist_ok=True)
        Path(name).write_text(text)
    for name, attribute, member in (("whole", "model_config", "a.pb"), ("data", "size", "a.png")):
        with h5py.File(f"{name}.h5", "w") as file, zipfile.ZipFile(f"{name}.zip", "w") as archive:
            file.attrs[attribute] = "1"
            archive.writestr(member, "")
    assert list(map(str, find_models(Path(), ["old"]))) == [*models, "whole.h5", "whole.zip"]


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--formats=onx", "--formats cannot have 'onx'"),
        ("--json", "applies only to `moco golden check`"),
        ("--opset=15", "--opset does not apply"),
        ("--tolerance=nan", "cannot be nan"),
        ("--exclude=.", "--exclude cannot be"),
    ],
)
def test_a_wrong_flag_records_nothing(tmp_path, flag, cause):
    shutil.copy(DIGITS, tmp_path)
    assert cause in fails("golden", "record", tmp_path, flag, status=2)
    assert os.listdir(tmp_path) == ["digits.pb"]


def test_new_and_vanished_models_fail_the_check(folder):
    (folder / "digits.pb").rename(folder / "other.pb")
    result = moco("golden", "check", folder)
    assert result.status == 1
    assert "no golden files yet" in result.out
    assert "its model is gone" in result.out


def test_a_model_that_fails_leaves_every_record_as_it_was(folder):
    (folder / "digits.flags").unlink()
    (folder / "empty.pb").touch()
    assert "empty.pb" in fails("golden", "record", folder)
    assert '"probabilities:0"' in (folder / "digits.pb.golden.txt").read_text()
