"""Pairs a SavedModel's objects with its checkpoint's, by the attribute names that lead to them."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Sequence
from typing import Any

from google.protobuf.message import DecodeError

from moco_py.reader import dtypes
from moco_py.reader.schema import container_class
from moco_py.sources.variables import Checkpoint

_OBJECT_GRAPH_KEY = "_CHECKPOINTABLE_OBJECT_GRAPH"
_VALUE_ATTRIBUTE = "VARIABLE_VALUE"


def checkpoint_keys(
    objects: Sequence[Any], wanted: Collection[int], checkpoint: Checkpoint
) -> dict[int, str]:
    """For each of the wanted objects that has a stored value, its key.

    A table's tensors are stored under that key with "-keys" and "-values" after it.
    """
    if _OBJECT_GRAPH_KEY not in checkpoint:
        return {}
    string = dtypes.to_number(dtypes.STRING)
    data = checkpoint.read(_OBJECT_GRAPH_KEY, _OBJECT_GRAPH_KEY, string, ()).item()
    stored = container_class("TrackableObjectGraph").FromString(data).nodes
    try:
        pairs = _pair_objects(objects, stored, set(wanted))
        return {
            number: attribute.checkpoint_key
            for number in wanted
            if number in pairs
            for attribute in stored[pairs[number]].attributes
            if _is_stored(attribute, checkpoint)
        }
    except IndexError as error:
        raise DecodeError("an object's child is missing from it or its variables") from error


def _is_stored(attribute: Any, checkpoint: Checkpoint) -> bool:
    suffix = "" if attribute.name == _VALUE_ATTRIBUTE else "-keys"
    return attribute.checkpoint_key + suffix in checkpoint


def _pair_objects(
    objects: Sequence[Any], stored: Sequence[Any], missing: set[int]
) -> dict[int, int]:
    """Breadth first, as TensorFlow restores them, until none is missing."""
    pairs, pending = {0: 0}, deque([0])
    while pending and missing:
        number = pending.popleft()
        children = {child.local_name: child.node_id for child in stored[pairs[number]].children}
        for child in objects[number].children if children else ():
            if child.node_id not in pairs and child.local_name in children:
                pairs[child.node_id] = children[child.local_name]
                pending.append(child.node_id)
                missing.discard(child.node_id)
    # An optimizer's slots are nobody's children. Only a signature that trains captures them.
    for number, partner in list(pairs.items()) if missing else ():
        slots = {
            (slot.original_variable_node_id, slot.slot_name): slot.slot_variable_node_id
            for slot in stored[partner].slot_variables
        }
        for slot in objects[number].slot_variables:
            if (key := (pairs.get(slot.original_variable_node_id), slot.slot_name)) in slots:
                pairs[slot.slot_variable_node_id] = slots[key]
    return pairs
