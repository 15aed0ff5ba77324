"""A model's weights, kept out of the files that the steps of the stream phase hand to each other.

They stay in the file where IREE first wrote them, and the steps see `dense_resource`s without data. At the end they are
copied once, into the file that the code generator gets.

By then IREE has packed them into `#util.composite`s. Bytecode holds such an attribute as text, and a resource that a
text names never gets its data back when the file is read. So each composite becomes one plain resource.
"""

from __future__ import annotations

import binascii
import mmap
import re
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dfx.ir._document.blobs import Constants
    from dfx.toolchain._flags import Flags

_PREFIX = "dfx.weight"
_WEIGHT = re.compile(rb"dense_resource<(dfx\.weight\d+)(?:_\d+)*>")
"""Each reading of a text from bytecode adds a number to the names in it."""
_ELIDED = re.compile(rb"dense_resource<__elided__(_\d+)*>")
_COMPOSITE = re.compile(rb"#util\.composite<(\d+)xi8, \[\n(.*),\n\]>", re.DOTALL)
_LEAST_BYTES = 4096
_LEAST_MAPPED = 16384


def make_mappable(path: Path) -> None:
    """LLVM's tools refuse bytecode with aligned data unless they map the file, which they do only at some sizes."""
    while (size := path.stat().st_size) < _LEAST_MAPPED or size % mmap.PAGESIZE == 0:
        from dfx.ir._document.blobs import padded

        if not (longer := padded(memoryview(path.read_bytes()), _LEAST_MAPPED + 100)):
            return
        path.write_bytes(longer)


def mapped(path: str | Path) -> memoryview:
    """A file's bytes, each read only when it is used."""
    with open(path, "rb") as file:
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


class Weights:
    """What has been taken out of the bytecode files of one compile."""

    def __init__(self) -> None:
        self._data: dict[str, memoryview] = {}
        self._were_dense: set[str] = set()

    def __bool__(self) -> bool:
        return bool(self._data)

    def copy(self) -> Weights:
        """For one of several files that need the same weights, since `put_back` lets go of them."""
        other = Weights()
        other._data, other._were_dense = dict(self._data), set(self._were_dense)
        return other

    def take(self, path: Path) -> None:
        """Leave a file without the data of its resources and of its large `dense<...>` constants."""
        from dfx.ir._document.blobs import Resource

        constants, names, is_first = _constants(path), {}, not self._data
        for index, (name, data) in enumerate(constants.resources):
            if data is not None:
                names[name] = self._add(memoryview(data[0]))
                constants.resources[index] = Resource(name, None)
            elif is_first and name.startswith(_PREFIX):  # from a dump of another compile; it must not get our data
                names[name] = f"absent.{name}"
        constants.rename_resources(names)
        tensors = constants.large_tensors(_LEAST_BYTES)
        for index, tensor in tensors.items():
            self._were_dense.add(name := self._add(tensor))
            constants.set_resource(index, Resource(name, None))
        if names or tensors:
            _replace(path, constants)

    def put_back(self, path: Path, flags: Flags, *, flatten: bool) -> None:
        """Give a file its weights. IR for the user keeps its composites, which get them as text. That is slow."""
        fills_elided = flags.is_on("iree-util-zero-fill-elided-attrs")
        if not (self._data or fills_elided):
            return
        from dfx.ir._document.blobs import Resource

        constants = _constants(path)
        for index, name in constants.resource_uses().items():
            if name in self._were_dense:  # in a kernel, whose code generator may need the elements
                constants.set_dense(index, self._data[name])
        used = set(constants.resource_uses().values()) & self._data.keys()
        constants.resources = [
            Resource(name, [self._data[name]] if name in used else None) for name, _ in constants.resources
        ]
        for index, stored in constants.texts().items():
            text = _ELIDED.sub(b"#util.byte_pattern<0>", stored) if fills_elided else stored
            if flatten and (parts := self._parts(text)):
                type = f"tensor<{sum(map(len, parts))}xi8>"
                constants.set_resource(index, Resource(f"dfx.packed{index}", parts), type)
            else:
                constants.set_text(index, [_WEIGHT.sub(self._as_text, text)])
        _replace(path, constants)
        self._data.clear()  # which frees the file that held them

    def _add(self, data: memoryview) -> str:
        self._data[name := f"{_PREFIX}{len(self._data)}"] = data
        return name

    def _parts(self, text: bytes) -> list[bytes | memoryview] | None:
        """The bytes of a composite, or None if only IREE can lay it out, as with 4-bit numbers."""
        from dfx.ir._dense import plain_bytes

        if not (composite := _COMPOSITE.fullmatch(text)):
            return None
        texts = [line.strip() for line in composite[2].split(b",\n")]
        others = plain_bytes({each for each in texts if not _WEIGHT.match(each)})
        found = [
            self._data.get(weight[1].decode()) if (weight := _WEIGHT.match(each)) else others[each] for each in texts
        ]
        parts = [each for each in found if each is not None]
        return parts if len(parts) == len(found) and sum(map(len, parts)) == int(composite[1]) else None

    def _as_text(self, weight: re.Match[bytes]) -> bytes:
        data = self._data.get(weight[1].decode())
        return weight[0] if data is None else b'dense<"0x%b">' % binascii.hexlify(data)


def _constants(path: Path) -> Constants:
    from dfx.ir._document.blobs import Constants

    return Constants(mapped(path))


def _replace(path: Path, constants: Constants) -> None:
    path.unlink()  # the old file lasts as long as it is mapped
    with open(path, "wb") as file:
        file.writelines(constants.pieces())
