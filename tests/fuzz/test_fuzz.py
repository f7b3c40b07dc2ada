from collections import Counter

import numpy as np
import pytest
import tensorflow as tf

from canonical import UnsupportedError, ops
from canonical.calibration import rounding
from canonical.calibration.comparison import Tally, decibels
from canonical.passes.simplify.constant_folding import ConstantFolding
from canonical.runtimes.session import Session
from tests.fuzz import engine
from tests.fuzz.cases.case import PLAIN_TARGETS
from tests.fuzz.cases.deployment import TAILORED
from tests.fuzz.cases.frozen import FrozenCase
from tests.fuzz.cases.stability import amplifies_rounding, distance
from tests.support.harness import floats, trace

GRAPHS_IN_A_ROUND = 20
ROUNDS = {"ordinary": 6, "batch": 2, "extremes": 3, "float_ends": 1, "integer_ends": 1}
# The others may be unfit, unstable, or refused for mixing the samples of a batch.
MIN_RIGHT = {"ordinary": 15, "batch": 8, "extremes": 12, "float_ends": 15, "integer_ends": 15}


def check_round(kind, number):
    seeds = range(number * GRAPHS_IN_A_ROUND, (number + 1) * GRAPHS_IN_A_ROUND)
    outcomes = {plan: engine.judge(plan) for plan in (engine.make_plan(s, kind) for s in seeds)}
    assert {plan: o.detail for plan, o in outcomes.items() if o.verdict in engine.FAILURES} == {}
    right_in_every_target = sum(o.targets == PLAIN_TARGETS for o in outcomes.values())
    assert right_in_every_target >= MIN_RIGHT[kind], Counter(o.verdict for o in outcomes.values())


@pytest.mark.parametrize(("kind", "number"), [(k, n) for k in ROUNDS for n in range(ROUNDS[k])])
def test_random_graphs_match_tensorflow(kind, number):
    check_round(kind, number)


# For the costlier kinds: the seeds of one round, how many must be right, and where at least once.
SHORT_ROUNDS = {
    "state": (12, 11, {*PLAIN_TARGETS, "tflite+io"}),
    "text": (20, 18, set(PLAIN_TARGETS)),
    "calibrated": (10, 7, {"onnx", "tflite"}),
    "runtimes": (30, 26, set(TAILORED) - {"tflite/opencv4", "tflite/opencv5"}),
}


@pytest.mark.parametrize("kind", SHORT_ROUNDS)
def test_a_short_round_of_each_costly_kind(kind):
    seeds, min_right, targets = SHORT_ROUNDS[kind]
    outcomes = {p: engine.judge(p) for p in (engine.make_plan(s, kind) for s in range(seeds))}
    assert {plan: o.detail for plan, o in outcomes.items() if o.verdict in engine.FAILURES} == {}
    assert sum(o.verdict == "right" for o in outcomes.values()) >= min_right
    assert targets <= {target for o in outcomes.values() for target in o.targets}


def first_wrong(kind, target):
    judged = (
        (p, engine.judge(p, [target])) for p in (engine.make_plan(s, kind) for s in range(20))
    )
    return next((plan, outcome) for plan, outcome in judged if outcome.verdict == "WRONG")


def test_state_that_is_not_carried_is_found_and_shrunk(monkeypatch):
    run = Session.run

    def forgetful(session, feeds):
        before = dict(session._state)
        results = run(session, feeds)
        session._state.update(before)
        return results

    monkeypatch.setattr(Session, "run", forgetful)
    plan, outcome = engine.shrink(*first_wrong("state", "onnx"))
    assert "call 0" not in outcome.detail
    assert len(plan.steps) <= 2


def test_a_figure_that_flatters_the_file_is_found(monkeypatch):
    monkeypatch.setattr(Tally, "snr", property(lambda t: decibels(t.signal, t.noise) + 1))
    assert "but the file says" in first_wrong("calibrated", "tflite")[1].detail


def test_a_poor_file_is_found_although_its_figures_are_true(monkeypatch):
    monkeypatch.setattr(rounding, "MAX_WEIGHT", 3)
    assert "where rounding explains" in first_wrong("calibrated", "tflite")[1].detail


def refuse(monkeypatch, message, targets):
    convert = FrozenCase.convert

    def refusing(case, target):
        if target in targets:
            raise UnsupportedError(message)
        return convert(case, target)

    monkeypatch.setattr(FrozenCase, "convert", refusing)


def test_a_refusal_by_one_target_is_a_failure(monkeypatch):
    refuse(monkeypatch, "no such kernel", ["tflite"])
    outcome = engine.judge(engine.Plan(0, (("unary", 0),), ()))
    assert (outcome.verdict, outcome.detail) == ("REFUSED", "tflite: no such kernel")


def test_skipped_graphs_do_not_pass_a_round(monkeypatch):
    refuse(monkeypatch, "cannot change the batch size to 2", PLAIN_TARGETS)
    with pytest.raises(AssertionError, match="skipped"):
        check_round("batch", 0)


def test_a_mask_hides_no_error_beside_it():
    want = np.float32([-1e30, 0.5])
    assert distance(np.float32([-1.00001e30, 0.5]), want).is_small
    assert not distance(np.float32([-1e30, 0.501]), want).is_small
    assert not distance(np.float32([-1.001e30, 0.5]), want).is_small


def test_a_wrong_rule_is_found_and_shrunk(monkeypatch):
    wrong = (
        [ops.MaxPool],
        lambda b, node: b.emit(ops.AvgPool, *node.inputs, **node.attrs, counts_padding=True),
    )
    monkeypatch.setattr(ConstantFolding, "rules", [*ConstantFolding.rules, wrong])
    plans = (engine.make_plan(seed, "ordinary")._replace(knobs=()) for seed in range(500))
    judged = (
        (p, engine.judge(p, ["canon"]))
        for p in plans
        if len(p.steps) > 4 and "pool" in dict(p.steps)
    )
    plan, outcome = engine.shrink(*next((p, o) for p, o in judged if o.verdict == "WRONG"))
    assert outcome.verdict == "WRONG"
    assert len(plan.steps) <= 2


@pytest.mark.parametrize(("epsilon", "is_unstable"), [(1e-12, True), (1.0, False)])
def test_only_a_graph_that_magnifies_rounding_is_set_aside(epsilon, is_unstable):
    def make_model():
        return trace(
            lambda x: 1 + tf.nn.l2_normalize(x * 3 - (x + x + x), 1, epsilon), floats(2, 5)
        )

    assert amplifies_rounding(make_model, make_model().answers) == is_unstable


def test_the_largest_float_is_not_set_aside():
    def make_model():
        return trace(lambda x: x * -1, np.full(8, np.finfo(np.float32).max))

    assert not amplifies_rounding(make_model, make_model().answers)
