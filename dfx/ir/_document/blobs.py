"""Edits of bytecode that concern the data of large constants. They read the file's tables, and never that data."""

from __future__ import annotations

import re
from collections.abc import Sequence
from io import BytesIO
from typing import NamedTuple

from dfx.ir._document.bytecode_format import NameTables, Piece, padding, read_varint, varint

_ENTRIES, _ENTRY_SIZES, _DATA, _DATA_SIZES = 2, 3, 5, 6  # the ids of sections
_RESOURCE, _DENSE = varint(16), varint(18)  # how builtin attributes begin
_INTEGER, _FLOATS, _TENSOR = 0, (3, 4, 5, 6), 13  # builtin types: bf16, f16, f32 and f64; a tensor without an encoding
_BLOB = b"\0"  # a kind of resource
_ALIGNMENT = 8
"""Enough for any element, and so little that LLVM's tools need not map the file."""
_LARGE_BYTES = 4096
_LONGEST_HEADER = 32
_MENTION = re.compile(rb'dense_resource<"?([^">]*)"?>')


def padded(data: memoryview, size: int) -> bytes | None:
    """The file with an unused string of that size. None if it has no resources."""
    tables = NameTables(data)
    return b"".join(tables.with_sections({}, [" " * size])) if tables.section(_DATA) else None


def without_data(data: memoryview) -> bytes:
    """A file without the data of its resources and large constants. One that is not understood stays as it is."""
    try:
        constants = Constants(data)
        constants.resources = [Resource(name, None) for name, _ in constants.resources]
        for index in constants.large_tensors(_LARGE_BYTES):
            constants.set_resource(index, Resource(f"dfx.elided{index}", None))
        return b"".join(constants.pieces()) if constants.resources else bytes(data)
    except (ValueError, LookupError):
        return bytes(data)


class _Entry(NamedTuple):
    """An attribute or a type. MLIR stores it as text if its dialect has no encoding for it."""

    dialect: int
    is_encoded: bool
    pieces: Sequence[Piece]


class Resource(NamedTuple):
    name: str
    data: Sequence[Piece] | None


class Constants:
    """The attributes and resources of a file that IREE's tools wrote. The rest of it refers to both by index."""

    def __init__(self, data: memoryview) -> None:
        self._tables = NameTables(data)
        self._builtin = self._tables.dialects.index("builtin")
        self._attributes, self._types = self._read_entries()
        self.resources = self._read_resources()

    def large_tensors(self, least_bytes: int) -> dict[int, memoryview]:
        """The data of each `dense<...>` of that size, if its elements are plain."""
        found = {}
        for index, file in self._encoded(_DENSE):
            type, size = read_varint(file), read_varint(file)
            if size >= least_bytes and self._is_plain_tensor(type):
                found[index] = memoryview(self._attributes[index].pieces[0])[-size:]
        return found

    def resource_uses(self) -> dict[int, str]:
        """The name in each `dense_resource<...>` that is no part of a text."""
        found = {}
        for index, file in self._encoded(_RESOURCE):
            _, resource = read_varint(file), read_varint(file)
            found[index] = self.resources[resource].name
        return found

    def texts(self) -> dict[int, bytes]:
        """The attributes that are stored as text and name a resource."""
        stored = ((index, entry.pieces[0]) for index, entry in enumerate(self._attributes) if not entry.is_encoded)
        return {index: bytes(text[:-1]) for index, text in stored if _MENTION.search(text)}

    def rename_resources(self, names: dict[str, str]) -> None:
        def renamed(mention: re.Match[bytes]) -> bytes:
            new = names.get(mention[1].decode(errors="surrogateescape"))
            return f"dense_resource<{new}>".encode() if new else mention[0]

        self.resources = [each._replace(name=names.get(each.name, each.name)) for each in self.resources]
        for index, text in self.texts().items():
            self.set_text(index, [_MENTION.sub(renamed, text)])

    def set_text(self, index: int, text: Sequence[Piece]) -> None:
        self._attributes[index] = self._attributes[index]._replace(pieces=[*text, b"\0"])

    def set_dense(self, index: int, data: memoryview) -> None:
        """Turn a `dense_resource<...>` into a `dense<...>` of the same type."""
        header = _DENSE + varint(self._type_of(index)) + varint(len(data))
        self._attributes[index] = _Entry(self._builtin, True, [header, data])

    def set_resource(self, index: int, resource: Resource, new_type: str | None = None) -> None:
        """Turn an attribute into a `dense_resource<...>`. Only a `dense<...>` can do without a new type."""
        if new_type:
            self._types.append(_Entry(self._builtin, False, [new_type.encode() + b"\0"]))
        type = len(self._types) - 1 if new_type else self._type_of(index)
        self._attributes[index] = _Entry(self._builtin, True, [_RESOURCE + varint(type) + varint(len(self.resources))])
        self.resources.append(resource)

    def pieces(self) -> list[Piece]:
        """The edited file."""
        entries = [*self._attributes, *self._types]
        entry_sizes = [varint(len(self._attributes)), varint(len(self._types))]
        entry_sizes += [  # a group for each, which keeps their order
            varint(each.dialect) + varint(1) + varint(sum(map(len, each.pieces)) * 2 + each.is_encoded)
            for each in entries
        ]
        data: list[Piece] = []
        data_sizes, end = [varint(0), varint(self._builtin), varint(len(self.resources))], 0
        for name, resource in enumerate(self.resources, self._tables.string_count):
            start = end
            if resource.data is not None:
                size = sum(map(len, resource.data))
                header = varint(_ALIGNMENT) + varint(size)
                header += padding(start + len(header), _ALIGNMENT)
                data += [header, *resource.data]
                end += len(header) + size
            data_sizes.append(varint(name) + varint(end - start) + _BLOB)
        sections: dict[int, Sequence[Piece]] = {
            _ENTRIES: [piece for each in entries for piece in each.pieces],
            _ENTRY_SIZES: entry_sizes,
            _DATA: data,
            _DATA_SIZES: data_sizes,
        }
        return self._tables.with_sections(sections, [each.name for each in self.resources], {_DATA: _ALIGNMENT})

    def _read_entries(self) -> tuple[list[_Entry], list[_Entry]]:
        sizes, section = BytesIO(self._tables.section(_ENTRY_SIZES)), self._tables.section(_ENTRIES)
        attribute_count, type_count = read_varint(sizes), read_varint(sizes)
        entries: list[_Entry] = []
        start = 0
        while len(entries) < attribute_count + type_count:
            dialect = read_varint(sizes)
            for _ in range(read_varint(sizes)):
                size, is_encoded = divmod(read_varint(sizes), 2)
                entries.append(_Entry(dialect, bool(is_encoded), [section[start : start + size]]))
                start += size
        return entries[:attribute_count], entries[attribute_count:]

    def _read_resources(self) -> list[Resource]:
        """Those of the builtin dialect; no other has any. Those of tools are dropped, as iree-compile does."""
        listing, section = self._tables.section(_DATA_SIZES), self._tables.section(_DATA)
        if not listing:
            return []
        sizes, resources, start = BytesIO(listing), [], 0
        for _ in range(read_varint(sizes)):
            read_varint(sizes)  # the tool's name
            start += sum(size for _, size in self._read_group(sizes))
        if sizes.tell() < len(listing):
            read_varint(sizes)  # the dialect
            for name, size in self._read_group(sizes):
                data = None
                if size:
                    header = BytesIO(section[start : start + _LONGEST_HEADER])
                    _, length = read_varint(header), read_varint(header)  # after the alignment
                    data = [section[start + size - length : start + size]]
                resources.append(Resource(name, data))
                start += size
        return resources

    def _read_group(self, sizes: BytesIO) -> list[tuple[str, int]]:
        """The name and the size of each resource."""
        rows = [(read_varint(sizes), read_varint(sizes), sizes.read(1)) for _ in range(read_varint(sizes))]
        return [(self._tables.string(name), size) for name, size, _ in rows]

    def _encoded(self, kind: bytes) -> list[tuple[int, BytesIO]]:
        """The builtin attributes of one kind, each with the start of its fields."""
        return [
            (index, BytesIO(entry.pieces[0][1:_LONGEST_HEADER]))
            for index, entry in enumerate(self._attributes)
            if entry.pieces[0][:1] == kind and entry.is_encoded and entry.dialect == self._builtin
        ]

    def _type_of(self, index: int) -> int:
        return read_varint(BytesIO(self._attributes[index].pieces[0][1:_LONGEST_HEADER]))

    def _is_plain_tensor(self, type: int) -> bool:
        """Whether IREE stores it exactly as MLIR does, with no pass that widens or packs the elements."""
        kind, fields = self._builtin_type(type)
        if kind != _TENSOR:
            return False
        for _ in range(read_varint(fields)):  # the shape
            read_varint(fields)
        kind, fields = self._builtin_type(read_varint(fields))
        return kind in _FLOATS or (kind == _INTEGER and read_varint(fields) >> 2 in (8, 16, 32, 64))

    def _builtin_type(self, type: int) -> tuple[int | None, BytesIO]:
        entry = self._types[type]
        fields = BytesIO(entry.pieces[0])
        return read_varint(fields) if entry.is_encoded and entry.dialect == self._builtin else None, fields
