"""Pairs a SavedModel's objects with its checkpoint's, by the attribute names that lead to them."""

from __future__ import annotations

import functools
from collections import deque
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from moco_py.reader import dtypes
from moco_py.reader.schema import container_class
from moco_py.sources.variables import Checkpoint

_OBJECT_GRAPH_KEY = "_CHECKPOINTABLE_OBJECT_GRAPH"
_VALUE_ATTRIBUTE = "VARIABLE_VALUE"


class CheckpointKeys:
    """Pairs no more objects than it must, and goes on from there when it is asked for others."""

    def __init__(self, objects: Sequence[Any], prefix: Path) -> None:
        self.prefix = prefix
        self._objects = objects
        # By the number of a SavedModel's object, that of the checkpoint's.
        self._pairs = {0: 0}
        self._pending = deque([0])

    @functools.cached_property
    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self.prefix)

    def find(self, wanted: Collection[int]) -> dict[int, str]:
        """For each of the wanted objects that has a stored value, its key.

        A table's tensors are stored under that key with "-keys" and "-values" after it.
        """
        if _OBJECT_GRAPH_KEY not in self.checkpoint:
            return {}
        try:
            return {
                number: attribute.checkpoint_key
                for number in wanted
                if (partner := self._partner(number)) is not None
                for attribute in self._stored[partner].attributes
                if self._is_stored(attribute)
            }
        except IndexError as error:
            raise DecodeError("an object's child is missing from it or its variables") from error

    @functools.cached_property
    def _stored(self) -> Any:
        """The checkpoint's objects."""
        string = dtypes.to_number(dtypes.STRING)
        data = self.checkpoint.read(_OBJECT_GRAPH_KEY, _OBJECT_GRAPH_KEY, string, ()).item()
        return container_class("TrackableObjectGraph").FromString(data).nodes

    def _is_stored(self, attribute: Any) -> bool:
        suffix = "" if attribute.name == _VALUE_ATTRIBUTE else "-keys"
        return attribute.checkpoint_key + suffix in self.checkpoint

    def _partner(self, number: int) -> int | None:
        """Breadth first, as TensorFlow restores them."""
        while number not in self._pairs and self._pending:
            self._pair_children(self._pending.popleft())
        return self._pairs[number] if number in self._pairs else self._slot_pairs.get(number)

    def _pair_children(self, parent: int) -> None:
        stored = self._stored[self._pairs[parent]]
        partners = {child.local_name: child.node_id for child in stored.children}
        for child in self._objects[parent].children if partners else ():
            if child.node_id not in self._pairs and child.local_name in partners:
                self._pairs[child.node_id] = partners[child.local_name]
                self._pending.append(child.node_id)

    @functools.cached_property
    def _slot_pairs(self) -> dict[int, int]:
        """An optimizer's slots are nobody's children. Only a signature that trains reads them."""
        pairs = {}
        for number, partner in self._pairs.items():
            slots = {
                (slot.original_variable_node_id, slot.slot_name): slot.slot_variable_node_id
                for slot in self._stored[partner].slot_variables
            }
            for slot in self._objects[number].slot_variables:
                key = self._pairs.get(slot.original_variable_node_id), slot.slot_name
                if key in slots:
                    pairs[slot.slot_variable_node_id] = slots[key]
        return pairs
