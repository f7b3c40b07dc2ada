import pytest
import tensorflow as tf

from canonical import ops
from canonical.passes.folding import ConstantFolding
from tests.fuzz import engine
from tests.fuzz.stability import amplifies_rounding
from tests.harness import floats, trace

BATCHES, BATCH_SIZE = 10, 20


@pytest.mark.parametrize("batch", range(BATCHES))
def test_random_graphs_match_tensorflow(batch):
    plans = map(engine.make_plan, range(batch * BATCH_SIZE, (batch + 1) * BATCH_SIZE))
    outcomes = {plan: engine.judge(plan) for plan in plans}
    assert {plan: o.detail for plan, o in outcomes.items() if o.verdict in ("WRONG", "CRASH")} == {}
    assert sum(outcome.verdict == "right" for outcome in outcomes.values()) >= BATCH_SIZE // 2


def test_a_wrong_rule_is_found_and_shrunk(monkeypatch):
    wrong = (
        [ops.MaxPool],
        lambda b, node: b.emit(ops.AvgPool, *node.inputs, **node.attrs, counts_padding=True),
    )
    monkeypatch.setattr(ConstantFolding, "rules", [*ConstantFolding.rules, wrong])
    plans = (engine.make_plan(seed)._replace(knobs=()) for seed in range(500))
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
