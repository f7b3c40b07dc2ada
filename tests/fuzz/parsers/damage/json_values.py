"""Damage to the values of a JSON document, which leaves it well formed."""

import json
import math
from collections import defaultdict

from tests.fuzz.parsers.damage.raw import ODD_INTEGERS, ODD_NAMES, damage_list, how_many

_ODD_VALUES = [None, True, 0.5, 1e300, math.nan, 10**400, "\ud800", [], [[]], [None], {}, {"a": 1}]
_DTYPES = [
    *("float32", "float16", "int32", "uint8", "uint16", "bool", "complex64", "string"),
    *("DT_BOOL", "DT_STRING", "DT_BFLOAT16", "DT_RESOURCE", "DT_INT64", "DT_HALF", "DT_QUINT8"),
    *("BOOL", "U8", "I8", "F8_E4M3", "F4", "F16", "BF16", "I32", "U32", "C64", "F64"),
]


def damage_json(data, rng):
    document = json.loads(data)
    for _ in range(how_many(rng)):
        places = _places(document)
        if not places:
            break
        kind = rng.choice(list(places))
        (parent, key), (other_parent, other_key) = rng.choices(places[kind], k=2)
        if rng.random() < 0.15:
            del parent[key]
        else:
            other = _other_value(key, parent[key], other_parent[other_key], rng)
            parent[key] = json.loads(json.dumps(other))
    return json.dumps(document).encode()


def _places(document):
    """By their last two keys, each value's parent and key."""
    places, pending = defaultdict(list), [((), document)]
    for path, parent in pending:
        for key, value in parent.items() if isinstance(parent, dict) else enumerate(parent):
            kind = (*path[-1:], key if isinstance(key, str) else "")
            places[kind].append((parent, key))
            if isinstance(value, dict | list):
                pending.append((kind, value))
    return places


def _other_value(key, value, donated, rng):
    if donated != value and rng.random() < 0.3:
        return donated
    if rng.random() < 0.3 or isinstance(value, dict):
        return rng.choice(rng.choice([_ODD_VALUES, _ODD_VALUES, ODD_INTEGERS, ODD_NAMES]))
    if isinstance(value, list):
        damage_list(value, rng)
        return value
    if key in ("dtype", "type"):
        return rng.choice(_DTYPES)
    is_number = not isinstance(value, str) or value.lstrip("-").isdigit()
    return rng.choice(ODD_INTEGERS if is_number else ODD_NAMES)
