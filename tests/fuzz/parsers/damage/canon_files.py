"""Damage to a .canon file: to its header, or to what it holds, under a right checksum."""

import zlib

import numpy as np
import safetensors.numpy

from canonical.formats import canon
from tests.fuzz.parsers.damage.json_values import damage_json
from tests.fuzz.parsers.damage.raw import damage_bytes, damage_words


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
