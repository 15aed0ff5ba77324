"""Gets bytecode that holds Enzyme's region ops past MLIR's verifier.

Those ops have one region, so calls in their bodies do not resolve (see `_enzyme_reading`), and in bytecode there is
no adding a second. But MLIR takes an op for a symbol table only if it does not know the op's dialect. So the ops are
read as if they belonged to a dialect that it knows and that admits unknown ops, and get their names back in text.
"""

from __future__ import annotations

import re
from io import BytesIO

_HOST = b"spirv"  # its own ops are capitalized, so no names clash
_STRINGS, _DIALECTS = 0, 1
_ALIGNED = 0x80
_PADDING = b"\xcb"


def disguise(data: bytes) -> bytes:
    """`data` with the dialect `enzyme` renamed. What is damaged stays as it is, for MLIR to report."""
    try:
        header, sections = _sections(data)
        strings = _strings(sections[_STRINGS][1])
        dialects = _renamed(sections[_DIALECTS][1], strings.index(b"enzyme\0"), len(strings))
    except (LookupError, ValueError):
        return data
    strings.append(_HOST + b"\0")
    lengths = [_varint(len(string)) for string in reversed(strings)]
    contents = {_STRINGS: b"".join([_varint(len(strings)), *lengths, *strings]), _DIALECTS: dialects}
    out = bytearray(header)
    for kind, (alignment, content) in sections.items():
        content = contents.get(kind, content)
        out += bytes([kind | (_ALIGNED if alignment else 0)]) + _varint(len(content))
        if alignment:
            out += _varint(alignment)
            out += _PADDING * (-len(out) % alignment)
        out += content
    return bytes(out)


def undisguise(text: bytes) -> bytes:
    return re.sub(rb"""(["'])%s\.(?=[a-z]\w*(?:"\(|' op))""" % _HOST, rb"\1enzyme.", text)


def _sections(data: bytes) -> tuple[bytes, dict[int, tuple[int, bytes]]]:
    """The header, and the alignment and content of each section."""
    file = BytesIO(data)
    file.seek(4)
    _read_varint(file)  # the version, which the producer's name follows
    header = data[: file.seek(data.index(0, file.tell()) + 1)]
    sections = {}
    while first := file.read(1):
        length = _read_varint(file)
        alignment = _read_varint(file) if first[0] & _ALIGNED else 0
        if length > len(data) or alignment > 1 << 16:
            raise ValueError("damaged section")
        file.read(-file.tell() % (alignment or 1))
        content = file.read(length)
        if len(content) < length:
            raise ValueError("truncated section")
        sections[first[0] & ~_ALIGNED] = alignment, content
    return header, sections


def _strings(section: bytes) -> list[bytes]:
    file = BytesIO(section)
    lengths = [_read_varint(file) for _ in range(_read_varint(file))]
    return [file.read(min(length, len(section))) for length in reversed(lengths)]


def _renamed(section: bytes, old: int, new: int) -> bytes:
    """The section of dialects, with the one whose name is string number `old` named by string number `new`."""
    file = BytesIO(section)
    for _ in range(_read_varint(file)):
        start = file.tell()
        name, has_version = divmod(_read_varint(file), 2)
        if has_version:  # in a section of its own
            file.read(1)
            file.read(min(_read_varint(file), len(section)))
        elif name == old:
            return section[:start] + _varint(new * 2) + file.read()
    raise ValueError("no such dialect")


def _read_varint(file: BytesIO) -> int:
    """The trailing zero bits of the first byte count the bytes that follow."""
    first = file.read(1)
    if first[0] == 0:
        return int.from_bytes(file.read(8), "little")
    size = (first[0] & -first[0]).bit_length()
    return int.from_bytes(first + file.read(size - 1), "little") >> size


def _varint(number: int) -> bytes:
    size = max(1, -(-number.bit_length() // 7))
    return ((number << 1 | 1) << (size - 1)).to_bytes(size, "little")
