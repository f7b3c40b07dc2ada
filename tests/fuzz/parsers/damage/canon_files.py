"""Damage to a .canon file: to its header, or to what it holds, under a right checksum."""

import re
import zlib

import numpy as np
import safetensors.numpy

from canonical.formats import canon
from tests.fuzz.parsers.damage.json_values import damage_json
from tests.fuzz.parsers.damage.raw import ODD_INTEGERS, damage_bytes, damage_words

_ATTRIBUTE = re.compile(rb" \w+=(?!graph)(\S+)")
_ODD_ATTRIBUTES = b'none true 0.5 nan "a" [] [[1]] [0.5] [1,1] f32 f32[2]{1.0} tf.a'.split()


def damage_attribute(text, rng):
    """In the text form, gives an op's attribute another value, or changes one of its numbers."""
    found = list(_ATTRIBUTE.finditer(text))
    if not found:
        return damage_words(text, rng)
    chosen, other = rng.choices(found, k=2)
    odd = [rng.choice(_ODD_ATTRIBUTES), b"%d" % rng.choice(ODD_INTEGERS)]
    value = rng.choice([*odd, other[1], damage_words(chosen[1], rng)])
    return text[: chosen.start(1)] + value + text[chosen.end(1) :]


def damage_header(data, rng):
    end = 8 + int.from_bytes(data[:8], "little")
    header = damage_json(data[8:end], rng)
    return len(header).to_bytes(8, "little") + header + data[end:]


def damage_contents(data, rng):
    tensors = dict(sorted(safetensors.numpy.load(data).items()))
    del tensors["checksum"]
    name = "graph" if rng.random() < 0.85 else rng.choice(list(tensors))
    damage = damage_words if name == "graph" else damage_bytes
    tensors[name] = np.frombuffer(damage(tensors[name].tobytes(), rng), "uint8")
    crcs = {name: zlib.crc32(tensor.tobytes()) for name, tensor in tensors.items()}
    tensors["checksum"] = np.frombuffer(canon._checksum(crcs, tensors), "uint8")
    return safetensors.numpy.save(tensors)
