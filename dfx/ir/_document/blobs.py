"""Edits of bytecode that concern the data of `dense_resource` attributes. They need no MLIR."""

from __future__ import annotations

from io import BytesIO

from dfx.ir._document.bytecode_format import NameTables, read_varint, varint

_DATA, _OFFSETS = 5, 6  # the ids of sections


def padded(data: memoryview, size: int) -> bytes | None:
    """The file with an unused string of that size. None if it has no resources."""
    tables = NameTables(data)
    return tables.with_sections({}, [" " * size]) if tables.section(_DATA) else None


def without_blobs(data: memoryview, prefix: str) -> tuple[bytes, list[memoryview]] | None:
    """The file with its resources only declared, as `prefix` and a number, and the data of each. None if it has none.

    The file must be one that MLIR wrote from builtin resources alone.
    """
    tables = NameTables(data)
    offsets, section = BytesIO(tables.section(_OFFSETS)), tables.section(_DATA)
    if not section or read_varint(offsets):  # the number of groups that belong to no dialect
        return None
    dialect, count = read_varint(offsets), read_varint(offsets)
    blobs: list[memoryview] = []
    entries, names, start = [], [], 0
    for _ in range(count):
        key, size, kind = read_varint(offsets), read_varint(offsets), offsets.read(1)
        if size:
            header = BytesIO(section[start : start + 18])
            _, length = read_varint(header), read_varint(header)  # after the alignment
            key = tables.string_count + len(blobs)
            names.append(f"{prefix}{len(blobs)}")
            blobs.append(section[start + size - length : start + size])
        entries.append(varint(key) + varint(0) + kind)
        start += size
    if offsets.read(1):
        return None
    declared = b"".join([varint(0), varint(dialect), varint(count), *entries])
    return tables.with_sections({_DATA: b"", _OFFSETS: declared}, names), blobs
