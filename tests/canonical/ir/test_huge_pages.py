"""Arrays that share a block of memory stay apart, and each frees its own part."""

import sys
from pathlib import Path

import numpy as np
import pytest

from canonical.ir import huge_pages
from canonical.ir.memory import release_pages


def filled(number, size):
    array = huge_pages.empty_like(np.empty((size, 3), np.float32))
    array[...] = number
    array.flags.writeable = False
    return array


def test_a_view_keeps_its_values_when_its_neighbours_die(monkeypatch):
    monkeypatch.setattr(huge_pages, "BLOCK_BYTES", 1 << 19)
    monkeypatch.setattr(huge_pages, "_ARENA", huge_pages._Arena())
    views = {number: filled(number, 6000 + number).T[1:] for number in range(1, 40)}
    views = {number: view for number, view in views.items() if number % 2}
    for number, view in views.items():
        release_pages(view)
        np.testing.assert_array_equal(view, np.full((2, 6000 + number), number))


@pytest.mark.skipif(sys.platform != "linux", reason="reads the size from /proc")
def test_dead_arrays_take_no_memory():
    def megabytes():
        return int(Path("/proc/self/status").read_text().split("RssAnon:")[1].split()[0]) / 1000

    before, kept = megabytes(), []
    for number in range(20):
        kept.append(filled(number, 6000))
        filled(number, 200_000)
    assert megabytes() - before < 12  # The dead ones are 48 MB.
