import gc
import io
import shutil
import tarfile
import tempfile
import zipfile

import pytest

from moco_py.sources import archive, model_files, open_model
from tests.support.command import DIGITS, fails, process, succeeds
from tests.support.exporters import assert_gives, save_checkpoint, simple_save

GRAPH = DIGITS.read_bytes()


@pytest.fixture(autouse=True)
def temporary(tmp_path, monkeypatch):
    folder = tmp_path / "deep" / "temporary"
    folder.mkdir(parents=True)
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    yield folder
    gc.collect()
    assert list(folder.parent.rglob("*")) == [folder]


def pack(path, files):
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file:
            for name, data in files.items():
                file.writestr(name, data)
        return path
    with tarfile.open(path, "w:gz") as file:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            if isinstance(data, str):
                member.type, member.linkname = tarfile.SYMTYPE, data
                file.addfile(member)
            else:
                member.size = len(data)
                file.addfile(member, io.BytesIO(data))
    return path


@pytest.fixture(params=["m.zip", "m.tar.gz"])
def path(request, tmp_path):
    return tmp_path / request.param


@pytest.mark.parametrize("kind", ["zip", "gztar", "tar"])
@pytest.mark.parametrize("save", [simple_save, lambda folder: save_checkpoint(folder / "m")])
def test_a_model_of_several_files(tmp_path, kind, save):
    want = save(tmp_path / "content" / "inner")
    packed = shutil.make_archive(str(tmp_path / "m"), kind, tmp_path / "content")
    assert_gives(packed, [want], outputs=["y"])
    first, second = open_model(packed), open_model(packed)
    assert first.original.path.exists()
    kept = first.variables["bias"]()
    assert second.variables["bias"]().ctypes.data == kept.ctypes.data


def test_other_files_are_no_models(path):
    others = {"labels.pbtxt": b"item { id: 1 }", "__MACOSX/net/._a.pb": b"\0", "README": b"Hi"}
    pack(path, {"net/a.pb": GRAPH, **others})
    assert open_model(path).graph_def == open_model(DIGITS).graph_def
    assert "holds no model" in fails("convert", pack(path, others))


def test_several_models_are_listed_and_one_may_be_named(path):
    pack(path, {"net/a.pb": GRAPH, "net/saved/saved_model.pb": b"", "net/m.meta": b""})
    message = fails("convert", path)
    assert "3 models\n  net/a.pb\n  net/m.meta\n  net/saved/saved_model.pb\n" in message
    named = message.split("'")[-2]
    succeeds("convert", named)
    assert model_files(path / "net" / "a.pb") == [path]
    assert f"'{path}/net/m.meta' is truncated" in fails("convert", path / "net" / "m.meta")


@pytest.mark.parametrize("name", ["../../../a.pb", "x/../../../a.pb", "..\\..\\a.pb", "{}/a.pb"])
def test_nothing_is_written_outside(path, temporary, name):
    pack(path, {name.format(temporary.parent): GRAPH})
    assert "outside its folder" in fails("convert", path)


def test_links_are_not_made(tmp_path, temporary):
    files = {"out": str(temporary.parent), "out/a.pb": GRAPH, "b.pb": str(DIGITS)}
    succeeds("convert", pack(tmp_path / "m.tar.gz", files))


def test_too_much_is_refused_before_it_is_written(path, monkeypatch):
    monkeypatch.setattr(archive, "MAX_UNPACKED_BYTES", len(GRAPH) - 1)
    monkeypatch.setattr(archive, "_write", None)
    assert "holds over" in fails("convert", pack(path, {"a.pb": GRAPH}))


def test_an_endless_header_is_not_read(tmp_path):
    assert "too long" in fails("convert", pack(tmp_path / "m.tgz", {"a" * (3 << 20): b""}))


def test_a_sparse_file_is_not_filled_in(tmp_path):
    member = tarfile.TarInfo("a.pb")
    member.pax_headers = {"GNU.sparse.map": "0,0", "GNU.sparse.size": str(1 << 24)}
    with tarfile.open(tmp_path / "m.tar", "w") as file:
        file.addfile(member)
    assert "holds 'a.pb' as a sparse file" in fails("convert", tmp_path / "m.tar")


def test_damage_is_noticed(path):
    data = pack(path, {"a.pb": GRAPH}).read_bytes()
    middle = len(data) // 2
    for damaged in (data[:middle], data[:middle] + bytes(1) + data[middle + 1 :]):
        path.write_bytes(damaged)
        assert f"'{path}' is truncated or damaged" in fails("convert", path)


def test_an_archive_in_an_archive_is_not_opened(path, tmp_path):
    inner = pack(tmp_path / "inner.zip", {"a.pb": GRAPH}).read_bytes()
    assert "an archive in an archive" in fails("convert", pack(path, {"a.pb": inner}))


@pytest.mark.parametrize("is_stopped", [False, True])
def test_the_command_leaves_nothing_behind(tmp_path, temporary, is_stopped):
    simple_save(tmp_path / "saved")
    packed = shutil.make_archive(str(tmp_path / "m"), "zip", tmp_path / "saved")
    stop = (
        "import signal, moco_py.sources.variables as v\n"
        "v.Checkpoint.read = lambda *_: signal.raise_signal(signal.SIGTERM)"
    )
    done = process("convert", packed, prelude=stop * is_stopped, env={"TMPDIR": str(temporary)})
    assert (done.status != 0) == is_stopped
