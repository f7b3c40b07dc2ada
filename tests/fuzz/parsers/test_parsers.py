"""A short run of the parsers' fuzzer."""

import contextlib
import random
from collections import Counter

import pytest

import canonical
from tests.fuzz.parsers.damage.raw import damage_bytes
from tests.fuzz.parsers.inputs import CANON, PARSERS, commands_for
from tests.fuzz.parsers.worker import PASSING, Worker, write_files
from tests.support.command import succeeds

INPUTS = 60


@pytest.fixture(scope="module")
def worker(tmp_path_factory):
    with Worker(tmp_path_factory.mktemp("worker")) as worker:
        yield worker


@pytest.mark.parametrize("parser", PARSERS)
def test_the_files_are_sound_until_they_are_damaged(parser, tmp_path):
    for given in PARSERS[parser][0][:4]:
        write_files(tmp_path, given.files)
        with contextlib.chdir(tmp_path):
            succeeds(*commands_for(given)[0])


@pytest.mark.parametrize("parser", PARSERS)
def test_each_input_is_accepted_or_refused(worker, parser):
    verdicts = Counter()
    for number in range(INPUTS):
        outcome = worker.outcome(parser, number)
        assert outcome.verdict in PASSING, f"input {number}: {outcome.message}"
        verdicts[outcome.verdict] += 1
    # If all were refused, the damage might never get past a checksum.
    assert verdicts["accepted"] and verdicts["refused"]


def test_a_damaged_canon_file_never_gives_another_graph(write):
    rng, data = random.Random(0), CANON[0].files["m.canon"]
    text = canonical.to_text(canonical.load(write("m.canon", data)))
    for _ in range(200):
        with contextlib.suppress(canonical.Error):
            loaded = canonical.load(write("m.canon", damage_bytes(data, rng)))
            assert canonical.to_text(loaded) == text
