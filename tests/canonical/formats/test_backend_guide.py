"""Runs the example in docs/reference/backends.md."""

import re
from pathlib import Path

import pytest
import tensorflow as tf

import canonical
from tests.support.harness import assert_same, floats, trace, weights

PAGE = (Path(__file__).parents[3] / "docs/reference/backends.md").read_text()


@pytest.fixture(scope="module")
def to_python():
    names = {}
    for block in re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL):
        exec(block, names)
    return names["to_python"]


def test_the_example_gives_tensorflows_answers(to_python):
    model = trace(lambda x: tf.nn.softmax(tf.nn.relu(x @ weights(4, 3) + weights(3))), floats(2, 4))
    module = {}
    exec(to_python(model.convert().graph), module)
    assert_same(module["model"](*model.samples[0].values()), model.answers[0])


def test_the_example_refuses_in_the_words_shown(to_python):
    graph = trace(lambda x: tf.tanh(x, "squash"), floats(2)).convert().graph
    with pytest.raises(canonical.UnsupportedError) as refusal:
        to_python(graph)
    assert f"```\n{refusal.value}\n```" in PAGE
