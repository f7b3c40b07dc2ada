"""Vocabulary files, against what TensorFlow's own initializer makes of them."""

import numpy as np
import pytest
import tensorflow as tf

import canonical
from moco_py.importer.tables.vocabulary import LINE_NUMBER, WHOLE_LINE, read_vocabulary
from moco_py.reader import dtypes

DEFAULTS = {"key_index": WHOLE_LINE, "value_index": LINE_NUMBER, "vocab_size": -1, "offset": 0}
COLUMNS = {"key_index": 1, "value_index": 0}


def theirs(path, attrs, key, value):
    table = tf.raw_ops.AnonymousHashTable(key_dtype=key, value_dtype=value)
    tf.raw_ops.InitializeTableFromTextFileV2(table_handle=table, filename=str(path), **attrs)
    columns = tf.raw_ops.LookupTableExportV2(table_handle=table, Tkeys=key, Tvalues=value)
    return dict(zip(*(column.numpy().tolist() for column in columns), strict=True))


def ours(path, attrs, key, value):
    types = [dtypes.from_number(dtype.as_datatype_enum) for dtype in (key, value)]
    columns = read_vocabulary(path, attrs, *types)
    assert [column.dtype for column in columns] == types
    return dict(zip(*(column.tolist() for column in columns), strict=True))


def arguments(folder, data, changes, key=tf.string, value=tf.int64):
    (folder / "words.txt").write_bytes(data)
    return folder / "words.txt", DEFAULTS | {"delimiter": "\t"} | changes, key, value


@pytest.mark.parametrize(
    "case",
    [
        (b"a\nb\nc\n", {}),
        (b"a\nb\nc", {"offset": 5}),
        (b"a\r\nb\r\nc\r\n", {}),
        (b"a\r\r\nb\rc\nd\r", {}),
        (b"a\nb\n\r", {}),
        (b"a\r\n\r\r", {}),
        (b"\xef\xbb\xbfa\n b \nc\td\n\xff\x00\n\x0b\x0c\x1c\x85\n", {}),
        (b"a\nb\n\nc\n", {"vocab_size": 2}),
        (
            b"a\nb\n",
            {"key_index": LINE_NUMBER, "value_index": WHOLE_LINE, "offset": -1},
            tf.int64,
            tf.string,
        ),
        (b"70\n -8 \n+9\n007\n", {}, tf.int64),
        (b"3\ta\tz\n-4\t\n", COLUMNS | {"offset": 10}),
        (b"3,a\r\n-4,b b\r\n", COLUMNS | {"delimiter": ",", "offset": 10}, tf.string, tf.int32),
        (
            b"0.1 a\n-2e3 b\ninf c\n.5 d\n1e60 e\n",
            COLUMNS | {"delimiter": " "},
            tf.string,
            tf.float32,
        ),
        (b"<html>\n<body>\n", {}),
        (b"0x10\ta\n-0X1.8p1\tb\n2.5\0x\tc\n", COLUMNS, tf.string, tf.float32),
        (b"1\0\ta\n", COLUMNS),
        ("a\nb\n".encode("utf-16"), {}),
        (b"0.1\t1\n7\t2\n", COLUMNS, tf.int64, tf.float64),
        (b"x\ta\ny\tb\n", {"key_index": 1, "value_index": WHOLE_LINE}, tf.string, tf.string),
    ],
    ids=lambda case: repr(case[0]),
)
def test_reads_what_tensorflow_reads(tmp_path, case):
    given = arguments(tmp_path, *case)
    assert ours(*given) == theirs(*given)


@pytest.mark.parametrize(
    "case, reason",
    [
        ((b"", {}), "is empty"),
        ((b"a\n\nb\n", {}), "has nothing in line 2"),
        ((b"a\r\n\r\n", {}), "has nothing in line 2"),
        ((b"a\nb\n", {"vocab_size": 3}), "has 2 lines, but the table needs 3"),
        ((b"1\ta\n2\n", COLUMNS), "has no column 1 in line 2"),
        ((b"1\ta\n2.5\tb\n", COLUMNS), "has '2.5' in line 2, which is no int64"),
        ((b"1_000\ta\n", COLUMNS), "has '1_000' in line 1, which is no int64"),
        ((b"1_0.5\ta\n", COLUMNS, tf.string, tf.float32), "which is no float32"),
        ((b"0x10\ta\n", COLUMNS), "which is no int64"),
        ((b"a\n", {"vocab_size": 0}), "cannot be cut to 0 lines"),
        ((b"a\n", {"delimiter": "ab"}), "needs a delimiter of one byte"),
        ((b"1.5\n", {"value_index": WHOLE_LINE}, tf.string, tf.float32), "whole lines as float32"),
        ((b"3000000000\ta\n", COLUMNS, tf.string, tf.int32), "which is no int32"),
    ],
)
def test_refuses_what_tensorflow_refuses(tmp_path, case, reason):
    given = arguments(tmp_path, *case)
    with pytest.raises(tf.errors.OpError):
        theirs(*given)
    with pytest.raises(canonical.InvalidGraphError, match=f"words.txt' .*{reason}"):
        ours(*given)


def test_a_nan_as_windows_prints_it(tmp_path):
    given = arguments(tmp_path, b"-nan(ind)\ta\n", COLUMNS, tf.string, tf.float32)
    assert np.isnan([ours(*given)[b"a"], theirs(*given)[b"a"]]).all()


def test_a_git_lfs_pointer_is_no_vocabulary(tmp_path):
    given = arguments(tmp_path, b"version https://git-lfs.github.com/spec/v1\nsize 9\n", {})
    with pytest.raises(canonical.InvalidGraphError, match="is a Git LFS pointer"):
        ours(*given)


def test_random_files(tmp_path):
    rng, pieces = np.random.default_rng(0), [b"\n", b"\r\n", b"\r", b" ", b"\t"]
    read = 0
    for _ in range(200):
        words = [b"%d" % n + b"".join(rng.choice(pieces, rng.integers(1, 3))) for n in range(3)]
        given = arguments(tmp_path, b"".join(words), {})
        try:
            want = theirs(*given)
        except tf.errors.OpError:
            continue
        assert ours(*given) == want, words
        read += 1
    assert read > 50
