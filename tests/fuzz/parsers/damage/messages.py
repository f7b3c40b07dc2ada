"""Damage to the fields of a protobuf message, which leaves it well formed.

A field often gets the value that it has elsewhere, which makes cycles and clashing names.
"""

import functools
import math
from collections import defaultdict

from tests.fuzz.parsers.damage.raw import (
    ODD_INTEGERS,
    ODD_NAMES,
    damage_bytes,
    damage_list,
    damage_words,
    how_many,
)

_ODD_FLOATS = [0.0, -1.0, 1e38, math.inf, math.nan]


def damage_message(message_class, data, rng, within=""):
    """`within` is a part of the path, as in `meta_graphs.object_graph_def`, of what may change."""
    original, paths = _survey(message_class, data)
    message = message_class.FromString(data)
    kinds = [kind for kind in paths if within in kind] or list(paths)
    chosen = [rng.choice(paths[kind]) for kind in rng.choices(kinds, k=how_many(rng))]
    for path, part in [(path, _follow(message, path)) for path in chosen]:
        donors = [_follow(original, rng.choice(paths[_kind(path, part)])) for _ in range(4)]
        fields = [field for field, _ in part.ListFields()]
        is_any = not fields or rng.random() < 0.15
        _damage_field(part, rng.choice(part.DESCRIPTOR.fields if is_any else fields), donors, rng)
    return message.SerializeToString(deterministic=True)


@functools.lru_cache(100)
def _survey(message_class, data):
    """The message, and the paths to its parts by kind, so that rare kinds get their share."""
    root, paths = message_class.FromString(data), defaultdict(list)
    pending = [((), root)]
    for path, part in pending:
        if part.DESCRIPTOR.fields:
            paths[_kind(path, part)].append(path)
        for field, value in part.ListFields():
            if _message_type(field) is None or field.name == "stripped_op_list":
                continue
            if field.is_repeated:
                keys = sorted(value) if _is_map(field) else range(len(value))
                pending += [((*path, (field.name, key)), value[key]) for key in keys]
            else:
                pending.append(((*path, (field.name, None)), value))
    return root, dict(paths)


def _kind(path, part):
    """Nested values are of one kind, however deep they lie."""
    names = [f"{name}[{key}]" if name == "attr" else name for name, key in path]
    return ".".join(names if len(names) <= 7 else [*names[:4], names[-1], part.DESCRIPTOR.name])


def _follow(message, path):
    for name, key in path:
        message = getattr(message, name) if key is None else getattr(message, name)[key]
    return message


def _is_map(field):
    return field.message_type is not None and field.message_type.GetOptions().map_entry


def _message_type(field):
    return _element(field).message_type


def _element(field):
    return field.message_type.fields_by_name["value"] if _is_map(field) else field


def _damage_field(part, field, donors, rng):
    value, donated = getattr(part, field.name), [getattr(donor, field.name) for donor in donors]
    if rng.random() < 0.12:
        part.ClearField(field.name)
    elif _is_map(field):
        _damage_map(value, _element(field), rng)
    elif field.is_repeated:
        _damage_repeated(value, field, [item for items in donated for item in items], rng)
    elif field.message_type:
        value.CopyFrom(rng.choice([*donated, type(value)()]))
    else:
        setattr(part, field.name, _other_scalar(field, value, donated, rng))


def _damage_map(entries, field, rng):
    if not entries:
        return
    key, other = rng.choices(sorted(entries), k=2)
    if key == other or rng.random() < 0.4:
        del entries[key]
    elif field.message_type:
        entries[key].CopyFrom(entries[other])
    else:
        entries[key] = _other_scalar(field, entries[key], [entries[other]], rng)


def _damage_repeated(values, field, donated, rng):
    if field.message_type:
        items = [type(item).FromString(item.SerializeToString()) for item in values]
        if items:
            damage_list(items, rng)
        del values[:]
        values.extend(items or donated[:1])
    elif values and rng.random() < 0.4:
        items = list(values)
        damage_list(items, rng)
        values[:] = items
    elif values:
        place = rng.randrange(len(values))
        values[place] = _other_scalar(field, values[place], donated, rng)
    else:
        empty = {field.TYPE_STRING: "", field.TYPE_BYTES: b""}.get(field.type, 0)
        values.append(_other_scalar(field, empty, donated, rng))


def _other_scalar(field, value, donated, rng):
    others = [other for other in donated if other != value]
    if others and rng.random() < 0.5:
        return rng.choice(others)
    match field.cpp_type:
        case field.CPPTYPE_BOOL:
            return not value
        case field.CPPTYPE_ENUM:
            return rng.choice([*(one.number for one in field.enum_type.values[:26]), 101, 999])
        case field.CPPTYPE_FLOAT | field.CPPTYPE_DOUBLE:
            return rng.choice(_ODD_FLOATS)
        case field.CPPTYPE_STRING if field.type == field.TYPE_BYTES:
            return rng.choice([damage_bytes, damage_words])(value, rng)
        case field.CPPTYPE_STRING:
            reworded = damage_words(value.encode(), rng).decode(errors="replace")
            return rng.choice([reworded, f"^{value}", f"{value}:1", rng.choice(ODD_NAMES)])
    number = value + rng.choice([-1, 1]) if rng.random() < 0.3 else rng.choice(ODD_INTEGERS)
    bits = 32 if field.cpp_type in (field.CPPTYPE_INT32, field.CPPTYPE_UINT32) else 64
    lowest = -(1 << bits - 1) if field.cpp_type in (field.CPPTYPE_INT32, field.CPPTYPE_INT64) else 0
    return (number - lowest) % (1 << bits) + lowest
