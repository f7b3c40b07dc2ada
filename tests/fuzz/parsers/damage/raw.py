"""Damage that knows no format: to bytes, and to the words of a text."""

import re

ODD_INTEGERS = [
    *(0, 1, 2, 3, 7, 33, 65, 255, 1 << 16, 1 << 20, 1 << 40, -1, -2, -3),
    *(sign * (1 << bits) - (sign > 0) for bits in (31, 63) for sign in (1, -1)),
]
ODD_NAMES = [
    *("", " ", ".", "..", "/", "\\", ":", "^", "-", "*", "é", "²", "\0", "\n", "a:b:c", "x:-1"),
    *("x:99999999999", "^^x", "a/b", "a" * 300, "9" * 5000),
]
_ODD_WORDS = [
    *(str(word).encode() for word in ODD_INTEGERS + ODD_NAMES),
    *b"99999999999999999999 1e999 0.5 nan 1_0 0x10 none true [] [[1]] {} ? ' [ ( { , = #".split(),
    *(b'"', b'""', b'"\\ud800"', b"\r", b"\t", b"\xff", b"\xef\xbb\xbf", b"[" * 2000),
]
_WORD = re.compile(rb'"[^"\n]*"|[\w.%@]+|\s+|.')


def how_many(rng):
    return rng.choice([1, 1, 1, 2, 3])


def damage_bytes(data, rng):
    changed = bytearray(data)
    for _ in range(how_many(rng)):
        start, other = rng.randrange(len(changed) + 1), rng.randrange(len(changed) + 1)
        length = rng.choice([1, 1, 2, 4, 8])
        match rng.randrange(12):
            case 0:
                del changed[start:]
            case 1:
                del changed[start : start + length]
            case 2:
                changed[start:start] = changed[other : other + length]
            case 3 | 4:
                changed[start : start + length] = bytes([rng.choice([0, 127, 128, 255])]) * length
            case 5 | 6 | 7 if start < len(changed):
                changed[start] ^= 1 << rng.randrange(8)
            case _:
                changed[start : start + length] = rng.randbytes(length)
    return bytes(changed)


def damage_words(data, rng):
    """Most often a word gives way to another of its kind, so that the syntax holds."""
    if rng.random() < 0.1:
        return _damage_lines(data, rng)
    words = _WORD.findall(data) or [b""]
    for _ in range(how_many(rng)):
        places = rng.choices(range(len(words)), k=3)
        place = next((place for place in places if _kind(words[place]) != "mark"), places[0])
        alike = [word for word in rng.choices(words, k=30) if _kind(word) == _kind(words[place])]
        if _kind(words[place]) == "number":
            alike.append(b"%d" % rng.choice(ODD_INTEGERS))
        words[place] = rng.choice(alike[-2:] if alike and rng.random() < 0.6 else _ODD_WORDS)
    return b"".join(words)


def _kind(word):
    first = word[:1]
    if first in (b'"', b"%", b"@"):
        return first
    return "number" if first.isdigit() else "name" if first.isalpha() else "mark"


def _damage_lines(data, rng):
    lines = data.splitlines(keepends=True)
    damage_list(lines, rng)
    return b"".join(lines)


def damage_list(items, rng):
    if not items:
        return
    first, second = rng.randrange(len(items)), rng.randrange(len(items))
    match rng.randrange(7):
        case 0 | 1:
            del items[first]
        case 2:
            del items[first:]
        case 3:
            items[first], items[second] = items[second], items[first]
        case 4:
            items.extend([items[first]] * 70)  # More axes than NumPy has.
        case _:
            items.insert(first, items[second])
