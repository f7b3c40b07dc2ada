"""Every example of every page runs, and prints what the page shows.

To check one page: `pytest tests/docs -k int8.md`.

The fenced blocks of a page run in order, in a new folder. It has `testdata/digits` and
`testdata/quantized_digits`, and also the files of `testdata/digits` themselves. A page makes any
other model that it needs.

    ```sh        Each line is a command, and must succeed.
    ```console   The same for each line that starts with `$ `. The lines under it are its output.
    ```python    It runs. The blocks of a page share their variables.
    ```text      Right after an sh or a python block, it is the output of that whole block.
                 With prose between them it is only an illustration, and nothing checks it.

Three comments change that:

    # fails               At the end of a command: it must exit with 1 or 2. At the end of a line of
                          Python: the block must raise a canonical.Error, whose text is its output.
    # NAME.EXT            As the first line of a block: the block is saved as that file.
    # From PATH           As the first line of a block: the rest must be in that source file.

Shown output must be the whole of stdout and stderr, with `…` for any part that is left out. Spaces
and blank lines do not count, nor do timings such as `0.3 s`. A number with a decimal point may be
off by 2% or by 0.00001. Write `…` for a figure that differs more between processors.

These commands are not run: pip, git, make, trtexec, pytest, `.ci/run`, those that make or use a
virtual environment, and the programs in `benchmarks/`, `tests/` and `scripts/`.
"""

import pytest

from tests.docs.examples import enter_a_new_folder, run_examples
from tests.docs.pages import MANUAL, blocks, path_in_repository
from tests.docs.shown_output import is_shown
from tests.support.plugins import temporary_plugins

WITH_EXAMPLES = [page for page in MANUAL if blocks(page.read_text("utf-8"))]


@pytest.fixture
def reader(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    enter_a_new_folder(tmp_path)
    with temporary_plugins():
        yield


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=path_in_repository)
def test_examples_run(page, reader):
    text = page.read_text("utf-8")
    if "tflite_micro" in text:
        pytest.importorskip("tflite_micro")  # It is built only for Linux on x86-64.
    run_examples(text)


@pytest.mark.parametrize(
    ("page", "complaint"),
    [
        ("```sh\nmoco convert absent.pb\n```", "exits with 1"),
        ("```sh\nmoco ops  # fails\n```", "exits with 0"),
        ("```sh\ncp absent.pb copy.pb\n```", "exits with 1"),
        ("```sh\nmoco ops\n```\n\n```text\n…\nNoSuchOp\n…\n```", "the page shows"),
        ("```console\n$ echo one\ntwo\n```", "the page shows"),
        ("1. Then:\n\n   ```python\n   print(1)\n   ```\n   ```text\n   2\n   ```", "page shows"),
        ("```python\n# From moco_py/pipeline.py\ndef absent():\n```", "pipeline.py differs"),
        ("```bash\nmoco ops\n```", "not bash"),
    ],
)
def test_a_wrong_example_is_noticed(page, complaint, reader):
    with pytest.raises(AssertionError, match=complaint):
        run_examples(page)


@pytest.mark.parametrize(
    ("real", "shown", "is_same"),
    [
        ("a\nb\nc\n", "a\n…\nc", True),
        ("a\nc\n", "a\n…\nc", True),
        ("a\nb\nc\n", "a\nc", False),
        ("a\nb\n", "a", False),
        ("x   35.9 dB in 0.41 s", "x 36.1 dB in 12 s", True),
        ("35.9 dB", "30.0 dB", False),
        ("error 3e-07", "error 1.2e-07", True),
        ("175 samples", "176 samples", False),
        ("f32[1,8]", "f32[1,9]", False),
    ],
)
def test_what_counts_as_the_same_output(real, shown, is_same):
    assert is_shown(real, shown) == is_same
