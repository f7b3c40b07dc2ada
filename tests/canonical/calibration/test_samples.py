"""The forms that samples come in, and those that are refused."""

import tracemalloc

import numpy as np
import pytest
from PIL import Image

import canonical
import moco_py
from canonical.calibration.samples import gather
from tests.canonical.calibration.support import Warnings, conv
from tests.support.harness import floats, trace

ROWS = floats(40, 3)


def graph_of(**shapes):
    b = canonical.Builder()
    inputs = [b.input(f"{name}:0", "float32", shape) for name, shape in shapes.items()]
    return b.finish({f"y{place}:0": -x for place, x in enumerate(inputs)})


def read(source, graph=None, warnings=None):
    progress = canonical.Progress(warnings or Warnings())
    return list(gather(graph or graph_of(x=[2, 3]), source, progress))


def folder_of(path, save):
    for number, row in enumerate(ROWS):
        (path / str(number // 20)).mkdir(exist_ok=True)
        save(path / str(number // 20) / f"{number:02}", row)
    (path / "labels.txt").write_text("not a sample")
    (path / "._00.npy").write_text("left by macOS")
    return path


SOURCES = {
    "npz": lambda path: np.savez(path / "s.npz", x=ROWS) or path / "s.npz",
    "compressed": lambda path: np.savez_compressed(path / "s.npz", ROWS) or str(path / "s.npz"),
    "npy with an axis in front": lambda path: (
        np.save(path / "s.npy", ROWS.reshape(20, 2, 3).astype(">f8", order="F")) or path / "s.npy"
    ),
    "folder of npy": lambda path: folder_of(path, np.save),
    "folder of npz": lambda path: folder_of(path, lambda file, x: np.savez(file, **{"x:0": x})),
    "array": lambda path: ROWS,
    "dict": lambda path: {"x": ROWS},
    "generator of feeds": lambda path: ({"x:0": x} for x in ROWS.reshape(20, 2, 3)),
    "larger batches": lambda path: list(ROWS.reshape(5, 8, 3)),
    "representative dataset": lambda path: lambda: ([x] for x in ROWS),
}


@pytest.mark.parametrize("name", SOURCES)
def test_every_form_gives_the_same_samples(tmp_path, name):
    np.testing.assert_array_equal(read(SOURCES[name](tmp_path)), ROWS.reshape(20, 1, 2, 3))


def test_an_unknown_batch_takes_one_sample_at_a_time():
    batch = canonical.ir.dims.unknown()
    np.testing.assert_array_equal(read(ROWS, graph_of(x=[batch, 3])), ROWS.reshape(40, 1, 1, 3))
    steps_first = read(floats(5, 40, 3), graph_of(x=[5, batch, 3]))
    assert np.shape(steps_first) == (40, 1, 5, 1, 3)


def test_an_input_that_is_given_once_goes_with_every_sample():
    samples = read({"x": ROWS, "rate": 0.5}, graph_of(x=[1, 3], rate=[]))
    assert [rate for _, rate in samples] == [0.5] * 40


def with_entry(value):
    rows = ROWS.copy()
    rows[7, 1] = value
    return rows


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (with_entry(np.nan), "'x:0' has NaN in sample 3 of the samples"),
        (with_entry(-np.inf), "'x:0' has an infinity in sample 3"),
        (floats(40, 4), r"'x:0' is f32\[2,3\], but \[40,4\] in the samples"),
        ([ROWS[:2], ROWS[:2, :2]], r"but \[2,2\] in sample 1"),
        ({"z": ROWS}, "'z' in the samples is no input"),
        ({}, "'x:0' is missing"),
        ([[ROWS, ROWS]], "sample 0 must have an array for each input, but has 2"),
        ([], "no sample"),
        (ROWS[:0], "no sample"),
        ([ROWS[0]], "do not fill one batch"),
        (np.full((2, 3), "a"), "cannot hold its feed"),
        ("nowhere.npz", "cannot read 'nowhere.npz'"),
        (__file__, "is damaged, or not an .npz"),
    ],
)
def test_bad_samples_are_refused_by_name(source, message):
    with pytest.raises(canonical.Error, match=message):
        read(source)


def test_inputs_must_have_equally_many_samples():
    with pytest.raises(canonical.Error, match="40 for 'x:0', 30 for 'z:0'"):
        read({"x": ROWS, "z": ROWS[:30]}, graph_of(x=[1, 3], z=[1, 3]))


@pytest.mark.parametrize(
    ("rows", "expected"),
    [(ROWS, []), (ROWS[:5], ["5 samples are too few"]), (ROWS * 1e-6 + 1, ["are all alike"])],
)
def test_weak_samples_get_a_warning(rows, expected):
    warnings = Warnings()
    read(rows, graph_of(x=[1, 3]), warnings)
    assert len(warnings.messages) == len(expected)
    assert all(part in message for part, message in zip(expected, warnings.messages, strict=True))


def test_images_are_upright_resized_and_raw(tmp_path):
    pixels = np.zeros((8, 4, 3), "uint8")
    pixels[:4] = 200, 100, 50
    Image.fromarray(pixels).save(tmp_path / "a.PNG")
    lying, exif = Image.fromarray(np.rot90(pixels)).convert("RGBA"), Image.Exif()
    exif[0x0112] = 6  # The orientation: turn it clockwise to show it.
    lying.save(tmp_path / "b.png", exif=exif)
    warnings = Warnings()
    (upright,), (turned,) = read(tmp_path, graph_of(x=[1, 4, 2, 3]), warnings)
    np.testing.assert_array_equal(upright, turned)
    assert upright[0, 0, 0].tolist() == [200, 100, 50] and not upright[0, -1].any()
    assert "add --mean and --std" in warnings.messages[0]
    assert np.shape(read(tmp_path, graph_of(x=[2, 4, 2]))) == (1, 1, 2, 4, 2)

    (tmp_path / "c.jpg").write_text("cut short")
    with pytest.raises(canonical.Error, match=r"c\.jpg' is damaged, or not an image"):
        read(tmp_path, graph_of(x=[1, 4, 2, 3]))


def test_an_image_of_sixteen_bits_is_refused_and_not_clipped(tmp_path):
    Image.fromarray(np.full((4, 2), 3000, "uint16")).save(tmp_path / "scan.png")
    with pytest.raises(canonical.Error, match=r"scan\.png' has values of more than 8 bits"):
        read(tmp_path, graph_of(x=[1, 4, 2, 1]))


def test_memory_does_not_grow_with_the_samples(tmp_path):
    model = trace(lambda x: conv(conv(x, 4), 2), floats(1, 64, 64, 4))

    def peak(count):
        np.savez(tmp_path / "s.npz", x0=floats(count, 64, 64, 4))
        tracemalloc.start()
        moco_py.convert(model.data, target="onnx", calibrate=tmp_path / "s.npz")
        _, size = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return size

    peak(8)  # It imports the modules.
    # The 100 more samples take 6 MB.
    assert peak(200) < peak(100) + 2**20
