"""MLIR attributes, one object for each in a program, and their Python values."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from dfx.ir._bindings import C_WALKER, ir
from dfx.ir._lazy import lazy
from dfx.ir._types import TypeTable, printed

_SYMBOL = r'@(?:[\w$.-]+|"(?:[^"\\]|\\.)*")'


class Symbol(NamedTuple):
    """A reference such as `@outer::@inner`."""

    path: tuple[str, ...]

    def __str__(self) -> str:
        return "::".join(f"@{name}" for name in self.path)


_DECODERS: dict[type, Callable[[Any], Any]] = {
    **dict.fromkeys((ir.BoolAttr, ir.IntegerAttr, ir.FloatAttr), lambda handle: handle.value),
    **{getattr(ir, f"Dense{kind}ArrayAttr"): tuple for kind in ("Bool", "I8", "I16", "I32", "I64", "F32", "F64")},
    ir.StringAttr: lambda handle: handle.value_bytes.decode(errors="surrogateescape"),
    ir.FlatSymbolRefAttr: lambda handle: Symbol((handle.value,)),
    ir.SymbolRefAttr: lambda handle: Symbol(tuple(handle.value)),
    ir.UnitAttr: lambda handle: True,
}


class Attribute:
    """An attribute exactly as it is, for comparing it and for putting it on another op."""

    def __init__(self, handle: Any, types: TypeTable) -> None:
        self._handle, self._types = handle, types

    @lazy
    def parts(self) -> tuple[Attribute, ...] | Mapping[str, Attribute] | None:
        """The items of an array or a dictionary."""
        if isinstance(self._handle, ir.ArrayAttr):
            return tuple(intern_attribute(item, self._types) for item in self._handle)
        if isinstance(self._handle, ir.DictAttr):
            entries = (self._handle[index] for index in range(len(self._handle)))
            return {entry.name: intern_attribute(entry.attr, self._types) for entry in entries}
        return None

    @lazy
    def value(self) -> Any:
        """A bool, int, float, str, Type, Symbol, or a tuple or dict of such; other attributes give themselves.

        A `dense<...>` gives itself too, and can be read like a tuple of its elements.
        """
        handle = self._handle
        if decode := _DECODERS.get(type(handle)):
            return decode(handle)
        if isinstance(handle, ir.TypeAttr):
            return self._types.intern(handle.value)
        for nested in self._nested():
            _ = nested.value
        if isinstance(self.parts, tuple):
            return tuple(part.value for part in self.parts)
        return self if self.parts is None else {name: part.value for name, part in self.parts.items()}

    @lazy
    def symbols(self) -> tuple[Symbol, ...]:
        """Every symbol that it mentions, at any depth."""
        if type(self._handle) in _DECODERS:
            return (self.value,) if isinstance(self.value, Symbol) else ()
        if self.parts is not None:
            leaves = (nested for nested in self._nested(skip=None) if nested.parts is None)
            return tuple(symbol for leaf in leaves for symbol in leaf.symbols)
        if isinstance(self._handle, ir.DenseElementsAttr | ir.DenseResourceElementsAttr):
            return ()
        return symbols_in_text(str(self)) if self.value is self else ()  # the bindings cannot look into the rest

    def _items(self) -> Iterable[Attribute]:
        return self.parts.values() if isinstance(self.parts, Mapping) else self.parts or ()

    def _nested(self, skip: str | None = "value") -> Iterator[Attribute]:
        """What it holds, innermost first and without recursion, except where the property `skip` is known already."""
        pending, seen = [(self, iter(self._items()))], set()
        while pending:
            if (item := next(pending[-1][1], None)) is None:
                if (done := pending.pop()[0]) is not self:
                    yield done
            elif item not in seen and skip not in vars(item):
                seen.add(item)
                pending.append((item, iter(item._items())))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Attribute) and self._handle == other._handle

    def __hash__(self) -> int:
        return hash(self._handle)

    @lazy
    def _text(self) -> str:
        """Printing takes a thread, and the same map or activity stands on many ops."""
        return printed(self._handle)

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return f"<Attribute {self}>"


class DenseElements(Attribute):
    """A `dense<...>`: its numbers in row-major order. Only those that are read are decoded."""

    def __len__(self) -> int:
        return len(self._handle)

    def __getitem__(self, index: int | slice) -> Any:
        chosen = range(len(self))[index]
        return tuple(map(self._element, chosen)) if isinstance(chosen, range) else self._element(chosen)

    def __iter__(self) -> Iterator[Any]:
        return map(self._element, range(len(self)))

    def __bool__(self) -> bool:
        """Like any attribute, it is true even when it is empty."""
        return True

    def __eq__(self, other: object) -> bool:
        if isinstance(other, tuple | list):
            return len(other) == len(self) and tuple(other) == tuple(self)
        return super().__eq__(other)

    __hash__ = Attribute.__hash__

    @lazy
    def _element(self) -> Callable[[int], Any]:
        from dfx.ir._dense import element_reader

        return element_reader(self._handle)


def intern_attribute(handle: Any, types: TypeTable) -> Attribute:
    """One Attribute for each distinct attribute, so that it is decoded once. A handle's hash is its address."""
    known: Attribute | None = types.attributes.get(key := hash(handle))
    if known is None:
        kind = DenseElements if isinstance(handle, ir.DenseElementsAttr) else Attribute
        known = types.attributes.setdefault(key, kind(handle, types))
    return known


def attribute_of(op: Any, name: str, types: TypeTable) -> Attribute | None:
    """One attribute of the op in the capsule `op`."""
    if C_WALKER is not None:
        found: Attribute | None = C_WALKER.attribute(op, name, types.attributes, _intern_capsule, types)
        return found
    handle = ir.Operation._CAPICreate(op).attributes.get(name)
    return None if handle is None else intern_attribute(handle, types)


def attributes_of(op: Any, types: TypeTable) -> dict[str, Attribute]:
    if C_WALKER is not None:
        found: dict[str, Attribute] = C_WALKER.attributes(op, types.attributes, _intern_capsule, types)
        return found
    return {name: intern_attribute(each, types) for name, each in ir.Operation._CAPICreate(op).attributes.items()}


def _intern_capsule(capsule: object, types: TypeTable) -> Attribute:
    return intern_attribute(ir.Attribute._CAPICreate(capsule).maybe_downcast(), types)


def symbols_in_text(text: str) -> tuple[Symbol, ...]:
    paths = re.findall(f"{_SYMBOL}(?:::{_SYMBOL})*", text)
    return tuple(Symbol(tuple(_unescape(name[1:]) for name in re.findall(_SYMBOL, path))) for path in paths)


def _unescape(name: str) -> str:
    escaped = re.sub(rb"\\([0-9A-F]{2}|.)", _escaped_byte, name.removeprefix('"').removesuffix('"').encode())
    return escaped.decode(errors="replace")


def _escaped_byte(escape: re.Match[bytes]) -> bytes:
    return bytes([int(escape[1], 16)]) if len(escape[1]) == 2 else escape[1]
