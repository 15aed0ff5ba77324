"""A model's weights, kept out of the files that the steps of the stream phase hand to each other.

That spares each step reading and writing them. It is also needed: once IREE has packed constants into a
`#util.composite`, MLIR's bytecode loses the data of the resources in it. So they come back in a text file.
"""

from __future__ import annotations

import binascii
import mmap
import re
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dfx.ir import Program

_PREFIX = "dfx.weight"
_NAME = re.compile(rf"(?<=dense_resource<){re.escape(_PREFIX)}\d+")
_RENAMED = re.compile(rf"({_NAME.pattern})(_\d+)+")
"""Each reading of a composite from bytecode adds a number to the names in it."""
_ALIGNMENT = (64).to_bytes(4, "little")
_LEAST_BYTES, _CHUNK = 4096, 1 << 24
_LEAST_MAPPED = 16384


def make_mappable(path: Path) -> None:
    """LLVM's tools refuse bytecode with aligned data unless they map the file, which they do only at some sizes."""
    while (size := path.stat().st_size) < _LEAST_MAPPED or size % mmap.PAGESIZE == 0:
        from dfx.ir._document.blobs import padded

        if not (longer := padded(memoryview(path.read_bytes()), _LEAST_MAPPED + 100)):
            return
        path.write_bytes(longer)


class Weights:
    """`path` collects them, as the resources of a text file. Without one they are dropped."""

    def __init__(self, path: Path | None) -> None:
        self._path, self.count = path, 0

    def take_resources(self, source: Path) -> None:
        """Leave a bytecode file's resources without their data. Call it first: it numbers them from 0."""
        from dfx.ir._document.blobs import without_blobs

        with open(source, "rb") as file:
            data = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        if found := without_blobs(data, _PREFIX):
            for blob in found[1]:
                self._add(blob)
            source.unlink()
            source.write_bytes(found[0])

    def take_constants(self, program: Program) -> None:
        """Do the same for the large `dense<...>` constants, if IREE can write their type from a resource."""
        from dfx.ir import Attribute, Plan
        from dfx.ir._dense import raw_data

        plan, taken = Plan(program), dict[Attribute, Attribute]()
        for op in program.ops("stream.async.constant"):
            if (value := op.attributes["value"]) not in taken and (found := raw_data(value)):
                type, data = found
                if len(data) >= _LEAST_BYTES and re.search(r"x(b?f16|f32|f64|[su]?i(8|16|32|64))>$", type):
                    taken[value] = program.attribute(f"dense_resource<{self._add(data)}> : {type}")
            if value in taken:
                plan.set_attribute(op, "value", taken[value])
        program.apply(plan)

    def joined(self, program: Program) -> Path:
        """A file that holds `program` with its weights."""
        assert self._path
        text = _RENAMED.sub(r"\1", program.text(generic=True, locations=True))
        with open(self._path, "ab") as file:
            file.write(text.encode(errors="surrogateescape"))
        return self._path

    def _add(self, data: memoryview) -> str:
        name = f"{_PREFIX}{self.count}"
        self.count += 1
        if self._path:
            with open(self._path, "ab") as file:
                file.write(f'{{-# dialect_resources: {{builtin: {{{name}: "0x{_ALIGNMENT.hex()}'.encode())
                file.writelines(binascii.hexlify(data[at : at + _CHUNK]) for at in range(0, len(data), _CHUNK))
                file.write(b'"}} #-}\n')
        return name
