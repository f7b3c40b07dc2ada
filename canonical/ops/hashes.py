"""TensorFlow's 64-bit string hashes, each computed for many strings of one length at once.

A word is an array of u64 with an element for each string, or in a graph a `Word`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from canonical.ir import Array
from canonical.ir.types import U8, U64

_K0, _K1, _K2 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F
_FARMHASH_SEED = 81
_MURMUR_FACTOR, _MURMUR_SEED = 0xC6A4A7935BD1E995, 0xDECAFCAFFE
_SIPHASH_SEEDS = np.frombuffer(b"somepseudorandomlygeneratedbytes", ">u8").tolist()


class Text(Protocol):
    """Strings as a hash reads them."""

    length: Any

    def word(self, number: Any) -> Any:
        """The length, or another number, as a word."""

    def read(self, start: Any, count: int = 8) -> Any:
        """That many bytes of each string, as a little-endian word."""


class ByteRows:
    """Strings of one length, as a `Text`."""

    def __init__(self, strings: list[bytes]) -> None:
        self.length = len(strings[0])
        self._rows = np.frombuffer(b"".join(strings), U8).reshape(len(strings), self.length)

    def word(self, number: int) -> Array:
        return np.full(len(self._rows), number % 2**64, U64)

    def read(self, start: int, count: int = 8) -> Array:
        octets = np.zeros((len(self._rows), 8), U8)
        octets[:, :count] = self._rows[:, start : start + count]
        return octets.view("<u8")[:, 0]


def hash_each(strings: Array, function: Callable[[ByteRows], Array]) -> Array:
    flat = strings.ravel()
    lengths = np.fromiter(map(len, flat), int, flat.size)
    hashes = np.empty(flat.size, U64)
    for length in np.unique(lengths):
        hashes[lengths == length] = function(ByteRows(flat[lengths == length].tolist()))
    return hashes.reshape(strings.shape)


def _rotated_right(word: Any, count: int) -> Any:
    return (word >> count) + word * 2 ** (64 - count)


def _folded(word: Any) -> Any:
    return word ^ (word >> 47)


# FarmHash's Fingerprint64, which has a formula for each range of lengths.


def farmhash(text: ByteRows) -> Any:
    if not text.length:
        return text.word(_K2)
    for longest, formula in SHORT_FARMHASHES.items():
        if text.length <= longest:
            return formula(text)
    return _farmhash_of_blocks(text)


def _length_factor(text: Text) -> Any:
    return text.word(text.length * 2) + _K2


def _merged(first: Any, second: Any, factor: Any) -> Any:
    return _folded((second ^ _folded((first ^ second) * factor)) * factor) * factor


def _farmhash_up_to_3(text: Text) -> Any:
    front = text.read(0, 1) + text.read(text.length // 2, 1) * 256
    back = text.read(text.length - 1, 1) * 4 + text.word(text.length)
    return _folded(front * _K2 ^ back * _K0) * _K2


def _farmhash_up_to_7(text: Text) -> Any:
    front = text.read(0, 4) * 8 + text.word(text.length)
    return _merged(front, text.read(text.length - 4, 4), _length_factor(text))


def _farmhash_up_to_16(text: Text) -> Any:
    factor, front, back = _length_factor(text), text.read(0) + _K2, text.read(text.length - 8)
    first = _rotated_right(back, 37) * factor + front
    return _merged(first, (_rotated_right(front, 25) + back) * factor, factor)


def _mixed_ends(text: Text, front: Any) -> tuple[Any, Any]:
    """Two words from the first 16 bytes, of which `front` stands for 8, and the last 16."""
    second, last = text.read(8), text.read(text.length - 8) * _length_factor(text)
    rotations = _rotated_right(front + second, 43) + _rotated_right(last, 30)
    return (
        rotations + text.read(text.length - 16) * _K2,
        front + _rotated_right(second + _K2, 18) + last,
    )


def _farmhash_up_to_32(text: Text) -> Any:
    return _merged(*_mixed_ends(text, text.read(0) * _K1), _length_factor(text))


def _farmhash_up_to_64(text: Text) -> Any:
    factor, front = _length_factor(text), text.read(0) * _K2
    ends = _mixed_ends(text, front)
    third, fourth = text.read(16) * factor, text.read(24)
    inner = (ends[0] + text.read(text.length - 32)) * factor
    outer = (_merged(*ends, factor) + text.read(text.length - 24)) * factor
    first = _rotated_right(third + fourth, 43) + _rotated_right(inner, 30) + outer
    return _merged(first, third + _rotated_right(fourth + front, 18) + inner, factor)


# By the greatest length that each is for.
SHORT_FARMHASHES: dict[int, Callable[[Text], Any]] = {
    3: _farmhash_up_to_3,
    7: _farmhash_up_to_7,
    16: _farmhash_up_to_16,
    32: _farmhash_up_to_32,
    64: _farmhash_up_to_64,
}


def _absorbed(text: Text, start: int, low: Any, high: Any) -> tuple[Any, Any]:
    """Two words of state, after 32 more bytes."""
    first, second, third, fourth = (text.read(start + offset) for offset in range(0, 32, 8))
    low = low + first
    total = low + second + third
    return total + fourth, _rotated_right(high + low + fourth, 21) + _rotated_right(total, 44) + low


def _farmhash_of_blocks(text: Text) -> Any:
    """Takes 64 bytes at a time. The last block ends with the string, and may overlap another."""
    seed = text.word(_FARMHASH_SEED)
    x, y = seed * _K2 + text.read(0), seed * _K1 + 113
    z = _folded(y * _K2 + 113) * _K2
    v_low = v_high = w_low = w_high = text.word(0)
    factor, weight, last = text.word(_K1), 1, text.length - 64
    for start in (*range(0, last, 64), last):
        if start == last:
            factor, weight = factor + (z & 0xFF) * 2, 9
            w_low = w_low + (text.length - 1) % 64
            v_low = v_low + w_low
            w_low = w_low + v_low
        mixed = _rotated_right(x + y + v_low + text.read(start + 8), 37) * factor
        y = _rotated_right(y + v_high + text.read(start + 48), 42) * factor
        y = y + v_low * weight + text.read(start + 40)
        x, z = _rotated_right(z + w_low, 33) * factor, mixed ^ w_high * weight
        v_low, v_high = _absorbed(text, start, v_high * factor, z + w_low)
        w_low, w_high = _absorbed(text, start + 32, x + w_high, y + text.read(start + 16))
    first = _merged(v_low, w_low, factor) + _folded(y) * _K0 + z
    return _merged(first, _merged(v_high, w_high, factor) + x, factor)


def _murmur_step(state: Any, word: Any) -> Any:
    return (state ^ _folded(word * _MURMUR_FACTOR) * _MURMUR_FACTOR) * _MURMUR_FACTOR


def _murmur_finish(state: Any) -> Any:
    return _folded(_folded(state) * _MURMUR_FACTOR)


def murmur(text: ByteRows) -> Any:
    """MurmurHash64A, with TensorFlow's seed."""
    left_over = text.length % 8
    whole = text.length - left_over
    state = text.word(text.length) * _MURMUR_FACTOR ^ _MURMUR_SEED
    for start in range(0, whole, 8):
        state = _murmur_step(state, text.read(start))
    if left_over:
        state = (state ^ text.read(whole, left_over)) * _MURMUR_FACTOR
    return _murmur_finish(state)


def chained(first: Any, second: Any) -> Any:
    """One hash of two, as TensorFlow's FingerprintCat64."""
    return _murmur_finish(_murmur_step(first ^ _MURMUR_FACTOR, second))


def siphash(text: ByteRows, key: tuple[int, ...]) -> Any:
    """SipHash-2-4, with a key of two words."""
    left_over = text.length % 8
    whole = text.length - left_over
    words = [text.read(start) for start in range(0, whole, 8)]
    words.append(text.read(whole, left_over) + text.word(text.length << 56))
    a, b, c, d = (text.word(seed ^ k) for seed, k in zip(_SIPHASH_SEEDS, 2 * key, strict=True))
    for word in words:
        a, b, c, d = _sip_rounds(2, a, b, c, d ^ word)
        a = a ^ word
    a, b, c, d = _sip_rounds(4, a, b, c ^ 0xFF, d)
    return a ^ b ^ c ^ d


def _sip_rounds(count: int, a: Any, b: Any, c: Any, d: Any) -> tuple[Any, Any, Any, Any]:
    """A round has two halves, which differ in how far they rotate b and d to the left."""
    for b_places, d_places in count * [(13, 16), (17, 21)]:
        a, c = a + b, c + d
        b, d = _rotated_right(b, 64 - b_places) ^ a, _rotated_right(d, 64 - d_places) ^ c
        a, c = c, _rotated_right(a, 32)
    return a, b, c, d
