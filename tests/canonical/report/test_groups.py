import random

import pytest

from canonical.report.groups import MAX_MEMBERS, Item, grouped, scope_path


def items(*nodes):
    """Each node is its name, and the numbers of those that it reads."""
    return [
        Item(n, range(n, n + 1), reads, scope_path(name)) for n, (name, *reads) in enumerate(nodes)
    ]


def chain(*names):
    return items(*[(name, n - 1) if n else (name,) for n, name in enumerate(names)])


def flattened(members):
    return [n for m in members for n in ([m] if isinstance(m, int) else flattened(m["members"]))]


def outline(members):
    return [m if isinstance(m, int) else {m["label"]: outline(m["members"])} for m in members]


def test_scopes_become_groups_unless_tiny_or_nearly_everything():
    names = ["x", *["net/a/n"] * 3, *["net/tiny/n"] * 2, *["net/b/only/n"] * 3]
    assert outline(grouped(chain(*names))) == [0, {"a": [1, 2, 3]}, 4, 5, {"b": [6, 7, 8]}]


def test_a_scope_stays_whole_when_another_only_comes_between_its_nodes():
    nodes = items(("a/n",), ("b/n",), ("a/n", 0), ("b/n", 1), ("a/n", 2, 3), ("b/n", 3))
    assert outline(grouped(nodes)) == [{"b": [1, 3, 5]}, {"a": [0, 2, 4]}]


def test_of_two_scopes_that_read_each_other_one_is_split():
    names = [*["a/n"] * 3, *["b/n"] * 3, *["a/n"] * 3]
    assert outline(grouped(chain(*names))) == [{"a": [0, 1, 2]}, {"b": [3, 4, 5]}, {"a": [6, 7, 8]}]


def test_a_long_flat_graph_is_cut_into_runs():
    members = grouped(chain(*["n"] * 2000))
    assert len(members) <= MAX_MEMBERS and {member["kind"] for member in members} == {"run"}
    assert flattened(members) == list(range(2000))


@pytest.mark.parametrize("seed", range(20))
def test_each_node_comes_once_and_after_those_that_it_reads(seed):
    rng = random.Random(seed)
    names = ["/".join(rng.choices("abc", k=rng.randint(1, 4))) for _ in range(80)]
    nodes = items(
        *[(name, *rng.sample(range(n), min(n, rng.randint(0, 2)))) for n, name in enumerate(names)]
    )
    order = flattened(grouped(nodes))
    assert sorted(order) == list(range(80))
    assert all(order.index(x) < order.index(node.member) for node in nodes for x in node.reads)
