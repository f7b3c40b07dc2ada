"""An array reaches the file in row-major order, however it lies in memory."""

import io
import itertools
import os
import tracemalloc

import numpy as np
import pytest

from canonical.formats import streaming
from canonical.formats.streaming import write_chunks

FILTER = np.random.default_rng(0).normal(size=(3, 1, 6, 50)).astype(np.float32)
VIEWS = [
    *map(FILTER.transpose, itertools.permutations(range(4))),
    FILTER[::-1, 0, ::2],
    FILTER[:0],
    FILTER[0, 0, 0, 0, ...],
    np.broadcast_to(FILTER[0, 0, 0], (7, 50)),
    np.broadcast_to(np.float32(2), 300),
]


@pytest.mark.parametrize("copied_bytes", [0, FILTER.nbytes])
@pytest.mark.parametrize("piece_bytes", [4, 100, 1000, 1 << 18])
def test_views_are_written_in_row_major_order(monkeypatch, piece_bytes, copied_bytes):
    monkeypatch.setattr(streaming, "MAX_COPIED_BYTES", copied_bytes)
    monkeypatch.setattr(streaming, "PIECE_BYTES", piece_bytes)
    write_chunks(file := io.BytesIO(), [chunk for view in VIEWS for chunk in (b"between", view)])
    assert file.getvalue() == b"".join(b"between" + view.tobytes() for view in VIEWS)


@pytest.mark.parametrize("count", [1, 2, 7, len(VIEWS)])
def test_the_halves_of_a_large_file_meet(monkeypatch, tmp_path, count):
    monkeypatch.setattr(streaming, "MIN_HALVED_BYTES", 0)
    with (tmp_path / "weights").open("wb") as file:
        file.write(b"before")
        write_chunks(file, VIEWS[:count])
        file.write(b"after")
    written = b"".join(view.tobytes() for view in VIEWS[:count])
    assert (tmp_path / "weights").read_bytes() == b"before" + written + b"after"


@pytest.mark.parametrize("place", [0, -1])
def test_a_failure_in_either_half_is_raised(monkeypatch, tmp_path, place):
    def fail(array):
        if array is VIEWS[place]:
            raise OSError("full")

    monkeypatch.setattr(streaming, "MIN_HALVED_BYTES", 0)
    monkeypatch.setattr(streaming, "release_pages", fail)
    with (tmp_path / "weights").open("wb") as file, pytest.raises(OSError, match="full"):
        write_chunks(file, VIEWS)


def test_a_pipe_is_written_in_order(monkeypatch):
    monkeypatch.setattr(streaming, "MIN_HALVED_BYTES", 0)
    source, sink = os.pipe()
    with open(sink, "wb") as pipe:
        write_chunks(pipe, [b"one", np.uint8([1, 2]), b"two"])
    with open(source, "rb") as pipe:
        assert pipe.read() == b"one\x01\x02two"


def test_a_large_view_is_never_copied_whole(tmp_path):
    weights = np.ones((3, 3, 512, 512), np.float32)
    with (tmp_path / "weights").open("wb") as file:
        tracemalloc.start()
        write_chunks(file, [weights.transpose(3, 2, 0, 1)])
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert peak < weights.nbytes / 4
