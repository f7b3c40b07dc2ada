"""Damage to a checkpoint, under checksums that are made right again."""

from moco_py.reader.schema import container_class
from moco_py.reader.wire import read_varint
from moco_py.sources.variables.table import Table, masked_crc32c
from tests.fuzz.parsers.damage.messages import damage_message
from tests.fuzz.parsers.damage.raw import damage_bytes
from tests.support.sorted_table import plain_block, snappy_block, table_file, varints

Header = container_class("BundleHeaderProto")
Entry = container_class("BundleEntryProto")
OBJECT_GRAPH = b"_CHECKPOINTABLE_OBJECT_GRAPH"


def entries_of(data):
    return {key: bytes(value) for key, value in Table(memoryview(data)).read_all().items()}


def damage_index(data, rng):
    return _damage_table(data, rng, lambda key: Entry if key else Header)


def damage_old_format(data, rng):
    return _damage_table(data, rng, lambda _: container_class("SavedTensorSlices"))


def _damage_table(data, rng, class_of):
    entries = entries_of(data)
    key, other = rng.choices(list(entries), k=2)
    match rng.randrange(10):
        case 0 | 1 | 2:
            return table_file(entries, _block_damager(rng))
        case 3:
            entries[damage_bytes(key, rng)] = entries.pop(key)
        case 4:
            entries[key] = rng.choice([entries[other], damage_bytes(entries[key], rng)])
        case _:
            entries[key] = damage_message(class_of(key), entries[key], rng)
    return table_file(dict(sorted(entries.items())))


def _block_damager(rng):
    """It damages some of the blocks, before or after they are compressed."""

    def stored_block(block):
        store = rng.choice([plain_block, snappy_block])
        if rng.random() < 0.6:
            return store(block)
        return rng.choice([store(damage_bytes(block, rng)), damage_bytes(store(block), rng)])

    return stored_block


def damage_stored_tensor(files, rng):
    """The bytes of a tensor, or the fields of the object graph that one holds."""
    [index] = [name for name in files if name.endswith(".index")]
    [shard] = [name for name in files if ".data-" in name]
    entries = entries_of(files[index])
    key = OBJECT_GRAPH if rng.random() < 0.7 else rng.choice(list(entries)[1:])
    entry = Entry.FromString(entries[key])
    data = files[shard][entry.offset :][: entry.size]
    if key == OBJECT_GRAPH and rng.random() < 0.9:
        graph = data[-read_varint(memoryview(data), 0)[0] :]
        graph = damage_message(container_class("TrackableObjectGraph"), graph, rng)
        data, checked = _stored_string(damage_bytes(graph, rng) if rng.random() < 0.1 else graph)
    else:
        data = checked = damage_bytes(data, rng)
    entry.offset, entry.size, entry.crc32c = len(files[shard]), len(data), masked_crc32c(checked)
    files[shard] += data
    files[index] = table_file(entries | {key: entry.SerializeToString()})


def _stored_string(string):
    """Its bytes in a shard, and those that its checksum covers."""
    length = len(string).to_bytes(4, "little")
    rest = masked_crc32c(length).to_bytes(4, "little") + string
    return varints(len(string)) + rest, length + rest
