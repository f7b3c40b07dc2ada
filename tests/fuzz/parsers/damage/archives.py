"""Packs a model's files with odd members and damaged headers, under right checksums."""

import gzip
import io
import re
import tarfile
import warnings
import zipfile

from tests.fuzz.parsers.damage.raw import ODD_INTEGERS, ODD_NAMES, damage_bytes, damage_list

_ODD_MEMBERS = [*ODD_NAMES, "a.pb", "b.meta", "checkpoint", "model.json", "variables", "../a.pb"]
_PAX_KEYS = [
    *("size", "path", "linkpath", "mtime", "hdrcharset"),
    *(f"GNU.sparse.{key}" for key in ("size", "map", "realsize", "major", "minor", "offset")),
]
_TAR_BLOCK = 512
# Where a header's name, size, type and first sparse entries start and end.
_TAR_FIELDS = [(0, 16), (124, 136), (156, 157), (386, 398), (398, 410), (482, 495)]
_TAR_CHECKSUM = slice(148, 156)


def damaged_zip(files, rng):
    buffer, method = io.BytesIO(), rng.choice([zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
    with warnings.catch_warnings(action="ignore"), zipfile.ZipFile(buffer, "w") as archive:
        for name, content in _members(files, rng):
            archive.writestr(zipfile.ZipInfo(name or "/"), content, method)
    data = bytearray(buffer.getvalue())
    headers = [found.start() for found in re.finditer(b"PK(?:\1\2|\3\4|\5\6)", data)]
    for start in rng.choices(headers, k=rng.randrange(4)):
        place, width = start + rng.randrange(4, 48, 2), rng.choice([2, 4])
        number = rng.choice([*ODD_INTEGERS, 8, 12, 14, 1 << 11]) % (1 << 8 * width)
        data[place : place + width] = number.to_bytes(width, "little")
    return damage_bytes(data, rng) if rng.random() < 0.2 else bytes(data)


def damaged_tar(files, rng):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in _members(files, rng):
            member = tarfile.TarInfo(name)
            member.size = len(content)
            for key in rng.choices(_PAX_KEYS, k=rng.choice([0, 0, 0, 0, 1, 3])):
                numbers = rng.choices(ODD_INTEGERS, k=rng.choice([1, 1, 2, 4]))
                member.pax_headers[key] = ",".join(map(str, numbers))
            archive.addfile(member, io.BytesIO(content))
    data = bytearray(buffer.getvalue())
    headers = [found.start() - 257 for found in re.finditer(rb"ustar\x0000", data)]
    for start in rng.choices(headers, k=rng.randrange(3) if headers else 0):
        data[start : start + _TAR_BLOCK] = _damaged_header(data[start : start + _TAR_BLOCK], rng)
    packed = gzip.compress(data, 1, mtime=0) if rng.random() < 0.5 else bytes(data)
    return damage_bytes(packed, rng) if rng.random() < 0.2 else packed


def _damaged_header(header, rng):
    start, end = rng.choice(_TAR_FIELDS)
    width, number = end - start, rng.choice(ODD_INTEGERS)
    if width == 1:
        header[start] = rng.choice(b"01234567gxXLKS\0")
    else:  # As GNU writes a number that is negative or large.
        sign = b"\xff" if number < 0 else b"\x80"
        header[start:end] = sign + (number % 256 ** (width - 1)).to_bytes(width - 1, "big")
    header[_TAR_CHECKSUM] = b" " * 8
    header[_TAR_CHECKSUM] = b"%06o\0 " % sum(header)
    return header


def _members(files, rng):
    members = list(files.items())
    name, content = rng.choice(members)
    match rng.randrange(8):
        case 0:
            damage_list(members, rng)
        case 1:
            members.append((rng.choice(_ODD_MEMBERS), content))
        case 2:
            members.append((f"{rng.choice(_ODD_MEMBERS)}/{name}", content))
        case 3:
            members = [(f"{one}/a" if one == name else one, data) for one, data in members]
    return members
