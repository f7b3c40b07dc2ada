import numpy as np
import pytest
import tensorflow as tf
from google.protobuf.message import DecodeError

from moco_py.sources.variables import Checkpoint, snappy
from moco_py.sources.variables.table import Table
from tests.support.sorted_table import snappy_block, table_file

FLOAT = tf.float32.as_datatype_enum


@pytest.mark.parametrize("is_compressed", [False, True])
def test_an_index_of_many_blocks(tmp_path, is_compressed):
    rng, prefix, index = np.random.default_rng(0), tmp_path / "m", tmp_path / "m.index"
    count = 40 if is_compressed else 2000
    names = [f"{'layer/' * (n % 30)}é{n}/{rng.bytes(n % 200).hex()}" for n in range(count)]
    values = rng.normal(size=(count, 2)).astype("float32")
    tf.raw_ops.SaveV2(
        prefix=str(prefix), tensor_names=names, shape_and_slices=[""] * count, tensors=[*values]
    )
    if is_compressed:
        entries = Table(memoryview(index.read_bytes())).read_all()
        index.write_bytes(table_file(entries, snappy_block))
    ours, theirs = Checkpoint(prefix), tf.train.load_checkpoint(prefix)
    np.testing.assert_array_equal([ours.read(name, name, FLOAT, (2,)) for name in names], values)
    np.testing.assert_array_equal([theirs.get_tensor(name) for name in names[:40]], values[:40])


def test_every_kind_of_snappy_element():
    text = bytes(range(256)) * 2
    elements = [
        (b"\xf4\xff\x01" + text, text),  # A literal with two bytes of length.
        (b"\x25\x04", text[252:257]),  # 5 bytes from 260 back, in 11 bits.
        (b"\x1a\x02\x00", b"\xff\x00\xff\x00\xff\x00\xff"),  # 7 from 2 back.
        (b"\x0b\x0b\x02\x00\x00", text[1:4]),  # 3 from 523 back, in 32 bits.
    ]
    stored, plain = (b"".join(column) for column in zip(*elements, strict=True))
    assert snappy.decompress(memoryview(b"\x8f\x04" + stored)) == plain
    for damaged in (b"\x8f\x04" + stored[:-1], b"\x8e\x04" + stored, b"\x04\x01\x01"):
        with pytest.raises(DecodeError):
            snappy.decompress(memoryview(damaged))


def test_no_changed_byte_of_an_index_changes_what_is_read(tmp_path):
    tf.train.Checkpoint(w=tf.Variable([1.0, -2.0])).write(tmp_path / "m")
    data = (tmp_path / "m.index").read_bytes()
    want, refused = Table(memoryview(data)).read_all(), 0
    for position in range(len(data)):
        changed = bytearray(data)
        changed[position] ^= 0x10
        try:
            assert Table(memoryview(bytes(changed))).read_all() == want
        except DecodeError:
            refused += 1
    assert refused > len(data) / 2
