"""Finds the predictions in a graph that was saved for training, with its loss still attached.

The labels are the inputs that no layer reads. What follows from them, or from the gradients, only
trains or measures the model. The predictions are the last results before that.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from moco_py.importer.index import NodeIndex
from moco_py.importer.reach import reachable
from moco_py.importer.specs import Tensor
from moco_py.importer.variables.side_effects import VARIABLE_OPS

_PRODUCTS = re.compile(r"(Batch|Sparse.*)?MatMul|(Depthwise)?Conv\d|Einsum|.*(LSTM|GRU|RNN)")
_LOSS_OPS = re.compile(r".*CrossEntropyWithLogits|CTCLoss")
_PIPELINE_ENDS = ("IteratorGetNext", "QueueDequeue")
_REDUCTIONS = {"Mean", "Sum", "L2Loss"}
_MEASURES = {"Shape", "ShapeN", "Size", "Rank", "ZerosLike", "OnesLike"}
_DIFFERENCES = {"Sub", "SquaredDifference"}
# What a loss is made of, once a prediction has met its target.
_LOSS_ARITHMETIC = {
    *("Add", "AddV2", "AddN", "Mul", "RealDiv", "DivNoNan", "Neg", "Abs", "Square", "Sqrt", "Pow"),
    *("Log", "Log1p", "Exp", "Select", "SelectV2", "Cast", "Identity", *_REDUCTIONS, *_DIFFERENCES),
}
# What prepares a prediction for an accuracy, and what guards it before a logarithm.
_DECISIONS = {"ArgMax", "Round", "Greater", "GreaterEqual", "Less", "Cast", "Log", "LogSoftmax"}
_GUARDS = {"Add", "AddV2", "Sub", "Maximum", "Minimum", "ClipByValue"}
_GRADIENT_OF = re.compile(r"(?:.*/)?gradients(?:_\d+)?/(.+?)_grad(?:_\d+)?/")


class Guess(NamedTuple):
    predictions: list[str]
    # The other results that depend on the inputs, such as the logits and the loss.
    others: list[str]


def find_predictions(
    index: NodeIndex, ends: Sequence[str], model_nodes: Collection[str], feeds: Collection[Tensor]
) -> Guess:
    """`model_nodes` leave out optimizers, savers and summaries. `ends` are the unread ones."""
    flow = _Flow(index, model_nodes, feeds)
    training = flow.training_nodes()
    results = flow.fed & flow.learned
    useful = results - training
    handed_over = {x for name in training & set(model_nodes) for x in flow.sources[name]}
    # What only a summary reads is a result only where there is no other.
    unread = [name for name in ends if not flow.readers[name]]
    found = flow.before_losses(useful & handed_over, training)
    candidates = (found | useful.intersection(unread)) or useful.intersection(ends)
    last = candidates - flow.upstream(x for name in candidates for x in flow.sources[name])
    last = flow.inference_copy(last) or last
    others = (candidates | results.intersection(ends)) - last
    return Guess(*([name for name in index.node_defs if name in one] for one in (last, others)))


class _Flow:
    """The data edges between nodes. Each fed tensor counts as a node of its own."""

    def __init__(
        self, index: NodeIndex, model_nodes: Collection[str], feeds: Collection[Tensor]
    ) -> None:
        self._index, self._model_nodes = index, model_nodes
        self._feeds = set(map(str, feeds))
        self._batches = [str(x) for x in feeds if self.op(x.node).startswith(_PIPELINE_ENDS)]
        self.sources: dict[str, list[str]] = defaultdict(list)
        self.readers: dict[str, list[str]] = defaultdict(list)
        for name, node_def in index.node_defs.items():
            for tensor in (Tensor.parse(x) for x in node_def.input if x[:1] != "^"):
                source = str(tensor) if tensor in feeds else tensor.node
                self.sources[name].append(source)
                self.readers[source].append(name)
        variables = [name for name in index.node_defs if self.op(name) in VARIABLE_OPS]
        # What depends on the elements of a feed, or of a variable. Their sizes do not count.
        measures = {name for name in index.node_defs if self.op(name) in _MEASURES}
        self.fed = reachable(self._feeds, self.readers, measures)
        self.learned = reachable(variables, self.readers, measures)
        # A regularizer's sum is no weight, though it too follows from variables alone.
        ends = self.fed | {name for name in self.learned if self.op(name) in _REDUCTIONS}
        self._weights = reachable(variables, self.readers, ends)

    def op(self, name: str) -> str:
        return self._index.nodes[name].op if name in self._index.nodes else ""

    def downstream(self, names: Iterable[str]) -> set[str]:
        return reachable(names, self.readers)

    def upstream(self, names: Iterable[str]) -> set[str]:
        return reachable(names, self.sources)

    def _has_weights(self, name: str) -> bool:
        return name in self.fed and not self._weights.isdisjoint(self.sources[name])

    def inference_copy(self, results: set[str]) -> set[str]:
        """Those of a copy of the model that no input pipeline feeds, if there is one."""
        others = results - self.downstream(self._batches)
        products = [name for name in self.upstream(others) if _PRODUCTS.match(self.op(name))]
        return others if any(map(self._has_weights, products)) else set()

    def training_nodes(self) -> set[str]:
        gradients = [name for name in self._index.node_defs if _GRADIENT_OF.match(name)]
        of_training = self.downstream(gradients)
        own = [name for name in self._model_nodes if name not in of_training]
        weighted = list(filter(self._has_weights, own))
        layers = [name for name in weighted if _PRODUCTS.match(self.op(name))] or weighted
        loss_ops = [name for name in own if _LOSS_OPS.match(self.op(name))]
        features = self.upstream([*layers, *(self.sources[name][0] for name in loss_ops)])

        # A sampled loss looks its weights up by the labels, which so reach a layer.
        samplers = [name for name in own if self.op(name).endswith("CandidateSampler")]
        features -= self.upstream(samplers)

        losses = [*self._differentiated_last(gradients), *loss_ops]
        labels = self._feeds - features
        if losses:  # A threshold or a temperature is no label, as no loss depends on it.
            labels &= self.upstream(losses)
        else:
            labels = {name for name in labels if self._is_summed_up(name)}
        starts = [*labels, *loss_ops] if labels else self._loss_without_labels(losses)
        return of_training | self.downstream(starts)

    def _differentiated_last(self, gradients: Sequence[str]) -> set[str]:
        """The losses: TensorFlow names each gradient's scope after the node that it belongs to."""
        named = {found[1] for name in gradients if (found := _GRADIENT_OF.match(name))}
        named &= self._index.nodes.keys()
        return named - self.upstream(x for name in named for x in self.sources[name])

    def _is_summed_up(self, feed: str) -> bool:
        """Whether all that follows from a feed ends in a sum or a mean, as a loss does."""
        reductions = {name for name in self.fed if self.op(name) in _REDUCTIONS}
        reached = reachable([feed], self.readers, reductions)
        return all(self.readers[name] for name in reached & self.learned)

    def _loss_without_labels(self, losses: Iterable[str]) -> set[str]:
        """Follows each loss back to where a result meets an input, as in an autoencoder."""
        found, pending = set(), list(losses)
        while pending:
            name = pending.pop()
            is_loss_op = _LOSS_OPS.match(self.op(name))
            is_arithmetic = self.op(name) in _LOSS_ARITHMETIC and not self._has_weights(name)
            if name in found or name not in self.learned or not (is_loss_op or is_arithmetic):
                continue
            found.add(name)
            targets = [x for x in self.sources[name] if x in self.fed and x not in self.learned]
            if not is_loss_op and not (targets and self.op(name) in _DIFFERENCES):
                pending += [x for x in self.sources[name] if x in self.fed]
        return found

    def before_losses(self, names: Iterable[str], training: Collection[str]) -> set[str]:
        """These nodes, or their sources where they only prepare for a loss or a metric."""
        layers = self.upstream(filter(self._has_weights, set(self._model_nodes) - set(training)))
        scopes = {_scope(name) for name in training} - {s for n in layers for s in _scopes(n)}
        found, seen = set(), set()
        pending = [(name, False) for name in names]
        for name, feeds_logarithm in pending:
            op = self.op(name)
            has_default_name = re.fullmatch(rf"(.*/)?{op}(_\d+)?", name)
            prepares = (op in _DECISIONS and has_default_name) or (
                op in _GUARDS and feeds_logarithm
            )
            if name in layers or not (prepares or scopes.intersection(_scopes(name))):
                found.add(name)
            elif name not in seen:
                seen.add(name)
                results = [x for x in self.sources[name] if x in self.fed and x in self.learned]
                pending += [(x, feeds_logarithm or op == "Log") for x in results]
        return found


def _scope(name: str) -> str:
    """A function such as `logistic_loss` gives its last op the name of its own scope."""
    return name.rpartition("/")[0] or name


def _scopes(name: str) -> list[str]:
    parts = name.split("/")
    return ["/".join(parts[:length]) for length in range(1, len(parts) + 1)]
