"""The text form and the .canon file."""

import numpy as np
import pytest
import safetensors.numpy

import canonical
from canonical import Builder, ops
from canonical.formats.text.printer import VERSION
from canonical.ir import dims
from canonical.ir.types import F32, I32, STRING, is_splat
from canonical.targets import TARGETS
from tests.support.command import TESTDATA
from tests.support.harness import assert_same, floats, weights

ODD_NAME = 'a "quoted"\n# näme\\:0'
FEEDS = {ODD_NAME: floats(3, 7, 20)}


def sample_graph():
    """Every kind of attribute, size, constant and region."""
    b = Builder()
    b.graph.notes["fixed"] = '{"k:0": 1.0}'
    x = b.input(ODD_NAME, F32, [dims.named("n"), dims.named("t"), 20])
    b.graph.target = TARGETS["onnx"]
    b.origin = ("scope/a", ("b",))
    kernel = b.const(weights(3, 20, 20))
    y = b.conv(x, kernel, b.const(np.full(20, 0.5, F32)), strides=(2,), padding="same")
    y = b.pad(y, [(0, 0), (b.size(x, 0), 1), (0, 0)], b.const(-np.inf, F32))
    y = b.emit(ops.LeakyRelu, b.maximum(y, b.full([20], -1e-7, F32)), alpha=0.1)

    def step(i, rows):
        grown = b.cond(
            b.less(i, 1),
            lambda: [b.concat([rows, rows], 0)],
            lambda: [rows + b.slice(kernel, 0, 1, 2).data[0, 0]],
        )
        return [i + 1, *grown]

    _, rows = b.loop(lambda i, _: b.less(i, 2), step, [b.const(0, I32), y])
    extremes = b.const([np.iinfo(np.int64).min, np.iinfo(np.int64).max])
    others = [
        b.const(np.array([True, False])),
        b.const(floats(17, dtype="float16")),
        b.const(np.zeros((0, 2))),
    ]
    outputs = [
        *b.split(rows, 2, [5, 15]),
        b.emit(ops.NonZero, b.less(x, 0), dtype=I32),
        extremes,
        *others,
    ]
    return b.finish({f"y{number}:0": value for number, value in enumerate(outputs)})


def sample_graph_of_strings():
    """Strings in the text and as a weight, and a table."""
    b = Builder()
    keys = b.const([b"", b"a\0", b"\xff", 'é "\n'.encode()])
    labels = b.const([b"label %d" % number for number in range(40)])
    words = b.emit(ops.StringLower, b.input("x:0", STRING, [dims.named("n")]), encoding="ascii")
    found = b.emit(ops.Lookup, words, keys, b.const([3, 39, 7, 12], I32), default=0)
    return b.finish({"y:0": b.gather(labels, found, 0)})


def results(graph):
    return list(canonical.run(graph, FEEDS).values())


@pytest.mark.parametrize("suffix", ["canon", "txt"])
def test_a_round_trip_changes_nothing(tmp_path, suffix):
    graph = sample_graph()
    canonical.save(graph, tmp_path / f"a.{suffix}")
    loaded = canonical.load(tmp_path / f"a.{suffix}")
    canonical.save(loaded, tmp_path / f"b.{suffix}")
    assert (tmp_path / f"a.{suffix}").read_bytes() == (tmp_path / f"b.{suffix}").read_bytes()
    assert (loaded.notes, loaded.target) == (graph.notes, graph.target)
    assert_same(results(loaded), results(graph), tolerance=0)


@pytest.mark.parametrize("suffix", ["canon", "txt"])
@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_files_of_every_version_open(version, suffix):
    graph = canonical.load(TESTDATA / "formats" / f"version{version}.{suffix}")
    assert_same(results(graph), results(sample_graph()))
    assert graph.target == (None if version == 1 else TARGETS["onnx"])


@pytest.mark.parametrize("suffix", ["canon", "txt"])
def test_files_of_version_2_with_strings_open(suffix):
    graph = canonical.load(TESTDATA / "formats" / f"version2_strings.{suffix}")
    feeds = {"x:0": [b"A\0", b"a", b"\xff", b"", 'é "\n']}
    for one in (graph, sample_graph_of_strings()):
        labels = canonical.run(one, feeds)["y:0"].tolist()
        assert labels == [b"label 39", b"label 0", b"label 7", b"label 3", b"label 12"]


def swap_pages(data, start):
    middle, end = start + 4096, start + 8192
    return data[:start] + data[middle:end] + data[start:middle] + data[end:]


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: swap_pages(data, 4096),
        lambda data: data[:5000] + bytes([data[5000] ^ 1]) + data[5001:],
        lambda data: data.replace(b"F32", b"I32"),
    ],
)
def test_damage_is_noticed(tmp_path, damage):
    b = Builder()
    path = tmp_path / "m.canon"
    canonical.save(b.finish({"y": b.const(weights(64, 64))}), path)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(canonical.InvalidGraphError, match="the checksum differs"):
        canonical.load(path)


def test_damage_to_a_file_of_version_1_is_noticed(tmp_path):
    data = bytearray((TESTDATA / "formats" / "version1.canon").read_bytes())
    data[len(data) // 2] ^= 1
    (tmp_path / "m.canon").write_bytes(data)
    with pytest.raises(canonical.InvalidGraphError, match="the checksum differs"):
        canonical.load(tmp_path / "m.canon")


def test_a_later_version_asks_for_an_upgrade():
    with pytest.raises(canonical.Error, match=r"format version 3.*\nhint: upgrade moco"):
        canonical.from_text("canon 3\nsomething new")


def test_text_may_be_edited_on_windows(write):
    text = canonical.to_text(sample_graph())
    edited = write("m.txt", "\ufeff# mine\r\n" + text.replace("\n", "  \r\n\r\n"))
    assert canonical.to_text(canonical.load(edited)) == text


def test_a_canon_file_is_a_safetensors_file(tmp_path):
    canonical.save(sample_graph(), tmp_path / "m.canon")
    tensors = safetensors.numpy.load_file(tmp_path / "m.canon")
    assert tensors["graph"].tobytes().startswith(b"canon 2\n")
    np.testing.assert_array_equal(tensors["@0"], weights(3, 20, 20), strict=True)


def test_a_splat_is_stored_once(tmp_path):
    b = Builder()
    canonical.save(b.finish({"y": b.full([1 << 15, 1 << 15], 3, F32)}), tmp_path / "m.canon")
    assert (tmp_path / "m.canon").stat().st_size < 500
    assert is_splat(canonical.load(tmp_path / "m.canon").outputs[0].data)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("%y = Relu(%z) : f32[2]", "line 3: '%z' is not a value defined above"),
        ("%y = Relu(%x) : f32[3]", r"gives f32\[2\], not f32\[3\]"),
        ("%y = Relu(%x) slope=2 : f32[2]", "slope"),
        ("%y = Frob(%x) : f32[2]", "unknown op 'Frob'"),
        ("%y = f32[20]@0", "the weight '@0' is missing"),
        ("%y = i32[1]{0.5}", "does not fit"),
    ],
)
def test_faulty_text_is_explained(line, cause):
    with pytest.raises(canonical.InvalidGraphError, match=cause):
        canonical.from_text(f'canon 1\ngraph(%x "x": f32[2]) {{\n{line}\nreturn %y "y" }}')
