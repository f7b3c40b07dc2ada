import threading

import pytest
import tensorflow as tf

import canonical
from canonical import runtimes
from tests.support.harness import assert_same, floats, trace, weights
from tests.support.runtimes import load

TARGETS = ("canon", "onnx", "tflite", "circle")


@pytest.fixture(scope="module")
def model():
    others = [[floats(2, 3, seed=1)], [floats(5, 3)], [floats(2, 3, seed=2)]]
    return trace(lambda x: tf.tanh(x @ weights(3, 4)), floats(2, 3), also=others)


def saved(model, target, folder):
    if target == "circle":
        pytest.importorskip("onert")
    canonical.save(model.convert(target).graph, path := folder / f"model.{target}")
    return path


@pytest.mark.parametrize("guarded", [False, True])
@pytest.mark.parametrize("target", TARGETS)
def test_a_session_runs_many_sizes_and_spares_earlier_results(model, target, guarded, tmp_path):
    session = runtimes.load(saved(model, target, tmp_path), guarded=guarded)
    assert (list(session.inputs), session.outputs) == (["x0:0"], ["y0:0"])
    results = [session.run(feeds) for feeds in model.samples]
    for got, want in zip(results, model.answers, strict=True):
        assert_same(got, want)


@pytest.mark.parametrize("target", TARGETS)
def test_a_session_outlives_a_failed_run(model, target, tmp_path):
    session = load(saved(model, target, tmp_path))
    session.run(model.samples[0])
    with pytest.raises(canonical.RunError):
        session.run({"x0:0": floats(2, 7)})
    assert_same(session.run(model.samples[0]), model.answers[0])


def test_litert_allocates_only_when_the_sizes_change(model, tmp_path, monkeypatch):
    session, allocations = load(saved(model, "tflite", tmp_path)), []
    allocate = session.native.allocate_tensors
    monkeypatch.setattr(session.native, "allocate_tensors", lambda: allocations.append(allocate()))
    for feeds in model.samples:
        session.run(feeds)
    assert len(allocations) == 3


def test_onert_keeps_its_process(model, tmp_path):
    session, pids = load(saved(model, "circle", tmp_path)), set()
    for feeds in model.samples:
        session.run(feeds)
        pids.add(session._file.worker.pid)
    assert len(pids) == 1


def test_an_unguarded_session_has_the_threads_asked_for_and_no_more(model, tmp_path, monkeypatch):
    session = runtimes.load(saved(model, "onnx", tmp_path), threads=3, guarded=False)
    assert session.native.get_session_options().intra_op_num_threads == 3
    monkeypatch.delattr(threading, "Thread")
    assert_same(session.run(model.samples[0]), model.answers[0])
