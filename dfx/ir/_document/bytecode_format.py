"""The tables of names in MLIR's bytecode: which dialects and ops a file uses, and renaming those ops.

The format is described at https://mlir.llvm.org/docs/BytecodeFormat/.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from io import BytesIO

MAGIC = b"ML\xefR"
Piece = bytes | memoryview
"""A file is written in pieces, so that large data is never copied in memory."""

_STRINGS, _DIALECTS = 0, 1  # the ids of sections
_ALIGNED = 0x80
_LONGEST_HEADER = 4096
_PADDING = b"\xcb"
# The first versions of the format that have each of these.
_DIALECT_VERSIONS, _OP_COUNT, _REGISTERED_FLAG = 1, 4, 5


class NameTables:
    """Raises ValueError or LookupError if the file is damaged."""

    def __init__(self, data: memoryview) -> None:
        self._version, self._header, self._sections = _sections(data)
        self._strings = _strings(bytes(self._sections[_STRINGS][1]))
        self.string_count = len(self._strings)
        self.dialects: list[str] = []
        """Those of the file's ops, types and attributes."""
        self.ops: list[str] = []
        """The distinct names of its ops, in the order by which the file numbers them."""
        self._dialect_entries: list[bytes] = []
        self._were_registered: list[int] = []
        self._read_dialects(bytes(self._sections[_DIALECTS][1]))

    def renamed(self, rename: Callable[[str], str]) -> bytes | None:
        """The file with each op under the name that `rename` gives it, or None if that changes no name."""
        names = [rename(name) for name in self.ops]
        if names == self.ops:
            return None
        strings: list[str] = []
        dialects, dialect_entries = list(self.dialects), list(self._dialect_entries)

        def new_string(text: str) -> int:
            strings.append(text)
            return self.string_count + len(strings) - 1

        groups = []  # one for each op, which keeps their order
        for name, was_registered in zip(names, self._were_registered, strict=True):
            dialect, _, rest = name.partition(".")
            if dialect not in dialects:
                dialects.append(dialect)
                dialect_entries.append(self._flagged(new_string(dialect), 0, _DIALECT_VERSIONS))
            entry = self._flagged(new_string(rest), was_registered, _REGISTERED_FLAG)
            groups.append(varint(dialects.index(dialect)) + varint(1) + entry)
        op_count = varint(len(names)) if self._version >= _OP_COUNT else b""
        section = b"".join([varint(len(dialects)), *dialect_entries, op_count, *groups])
        return b"".join(self.with_sections({_DIALECTS: [section]}, strings))

    def string(self, index: int) -> str:
        return self._strings[index][:-1].decode(errors="surrogateescape")

    def section(self, kind: int) -> memoryview:
        return self._sections[kind][1] if kind in self._sections else memoryview(b"")

    def _read_dialects(self, section: bytes) -> None:
        file = BytesIO(section)
        for _ in range(read_varint(file)):
            start = file.tell()
            name, has_version = self._read_name(file, _DIALECT_VERSIONS)
            if has_version:  # in a section of its own
                file.read(1)
                file.read(min(read_varint(file), len(section)))
            self.dialects.append(name)
            self._dialect_entries.append(section[start : file.tell()])
        if self._version >= _OP_COUNT:
            read_varint(file)
        while file.tell() < len(section):
            dialect = self.dialects[read_varint(file)]
            for _ in range(read_varint(file)):
                name, was_registered = self._read_name(file, _REGISTERED_FLAG)
                self.ops.append(f"{dialect}.{name}")
                self._were_registered.append(was_registered)

    def _read_name(self, file: BytesIO, flag_since: int) -> tuple[str, int]:
        """A reference to a string, whose lowest bit is a flag from version `flag_since` on."""
        index, flag = divmod(read_varint(file), 2 if self._version >= flag_since else 1)
        return self.string(index), flag

    def _flagged(self, index: int, flag: int, flag_since: int) -> bytes:
        return varint(index * 2 + flag if self._version >= flag_since else index)

    def with_sections(
        self, replacements: Mapping[int, Sequence[Piece]], new_strings: list[str], alignments: Mapping[int, int] = {}
    ) -> list[Piece]:
        """The file with these sections replaced or added."""
        strings = [*self._strings, *(text.encode(errors="surrogateescape") + b"\0" for text in new_strings)]
        lengths = [varint(len(string)) for string in reversed(strings)]
        sections: dict[int, Sequence[Piece]] = {kind: [old] for kind, (_, old) in self._sections.items()}
        sections |= {**replacements, _STRINGS: [varint(len(strings)), *lengths, *strings]}
        alignments = {kind: stated for kind, (stated, _) in self._sections.items()} | dict(alignments)
        pieces: list[Piece] = [self._header]
        for kind, content in sections.items():
            size = sum(map(len, content))
            alignment = alignments.get(kind, 0) if size else 0  # a small file is not read at an aligned address
            pieces.append(bytes([kind | (_ALIGNED if alignment else 0)]) + varint(size))
            if alignment:
                pieces.append(varint(alignment))
                pieces.append(padding(sum(map(len, pieces)), alignment))
            pieces += content
        return pieces


def padding(offset: int, alignment: int) -> bytes:
    return _PADDING * (-offset % alignment)


def _sections(data: memoryview) -> tuple[int, bytes, dict[int, tuple[int, memoryview]]]:
    """The version, the header, and the alignment and content of each section."""
    header = bytes(data[:_LONGEST_HEADER])
    file = BytesIO(header)
    file.seek(len(MAGIC))
    version = read_varint(file)  # the producer's name follows
    start = header.index(0, file.tell()) + 1
    header, sections = header[:start], {}
    while start < len(data):
        file = BytesIO(data[start + 1 : start + _LONGEST_HEADER])
        kind, length = data[start] & ~_ALIGNED, read_varint(file)
        alignment = read_varint(file) if data[start] & _ALIGNED else 0
        start += 1 + file.tell()
        start += -start % (alignment or 1)
        if start + length > len(data) or alignment > 1 << 16 or kind in sections:
            raise ValueError("damaged section")
        sections[kind] = alignment, data[start : start + length]
        start += length
    return version, header, sections


def _strings(section: bytes) -> list[bytes]:
    file = BytesIO(section)
    lengths = [read_varint(file) for _ in range(read_varint(file))]
    return [file.read(min(length, len(section))) for length in reversed(lengths)]


def read_varint(file: BytesIO) -> int:
    """The trailing zero bits of the first byte count the bytes that follow."""
    first = file.read(1)
    if first[0] == 0:
        return int.from_bytes(file.read(8), "little")
    size = (first[0] & -first[0]).bit_length()
    return int.from_bytes(first + file.read(size - 1), "little") >> size


def varint(number: int) -> bytes:
    size = max(1, -(-number.bit_length() // 7))
    return ((number << 1 | 1) << (size - 1)).to_bytes(size, "little")
