"""Writes LevelDB's sorted table, which checkpoints are built on."""

from google.protobuf.internal.encoder import _VarintBytes

from moco_py.sources.variables.table import masked_crc32c


def varints(*numbers):
    return b"".join(map(_VarintBytes, numbers))


def compressed(data):
    """In Snappy's format: 8 bytes at a time, copied if they came before."""
    result = varints(len(data))
    for start in range(0, len(data), 8):
        piece = data[start : start + 8]
        if (earlier := data.rfind(piece, 0, start + len(piece) - 1)) >= 0:
            result += bytes([len(piece) - 1 << 2 | 2]) + (start - earlier).to_bytes(2, "little")
        else:
            result += bytes([len(piece) - 1 << 2]) + piece
    return result


def plain_block(block):
    return block + b"\x00"


def snappy_block(block):
    """TensorFlow reads such blocks, but its Saver no longer writes them."""
    return compressed(block) + b"\x01"


def table_file(entries, stored_block=plain_block):
    """`stored_block` gives the bytes that a block's checksum covers."""
    file = bytearray()

    def add_block(pairs):
        block = b"".join(varints(0, len(key), len(value)) + key + value for key, value in pairs)
        stored = stored_block(block + bytes(4) + (1).to_bytes(4, "little"))
        handle = varints(len(file), max(len(stored) - 1, 0))
        file.extend(stored + masked_crc32c(stored).to_bytes(4, "little"))
        return handle

    groups = [list(entries.items())[start : start + 7] for start in range(0, len(entries), 7)]
    index = [(group[-1][0], add_block(group)) for group in groups]
    footer = (add_block([]) + add_block(index)).ljust(40, b"\0")
    return bytes(file) + footer + bytes.fromhex("57fb808b247547db")
