"""MLIR attributes, to and from Python values."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from dfx.ir._bindings import ir
from dfx.ir._lazy import lazy
from dfx.ir._types import Type, TypeTable, printed

_DENSE_ARRAYS = tuple(
    getattr(ir, f"Dense{kind}ArrayAttr") for kind in ("Bool", "I8", "I16", "I32", "I64", "F32", "F64")
)
_SYMBOL = r'@(?:[\w$.-]+|"(?:[^"\\]|\\.)*")'


class Symbol(NamedTuple):
    """A reference such as `@outer::@inner`."""

    path: tuple[str, ...]

    def __str__(self) -> str:
        return "::".join(f"@{name}" for name in self.path)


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
        """A bool, int, float, str, Type, Symbol, or a tuple or dict of such; other attributes give themselves."""
        handle = self._handle
        if isinstance(handle, ir.BoolAttr | ir.IntegerAttr | ir.FloatAttr):
            return handle.value
        if isinstance(handle, _DENSE_ARRAYS):
            return tuple(handle)
        if isinstance(handle, ir.StringAttr):
            return handle.value_bytes.decode(errors="surrogateescape")
        if isinstance(handle, ir.FlatSymbolRefAttr | ir.SymbolRefAttr):
            return Symbol(tuple(ir.SymbolRefAttr(handle).value))
        if isinstance(handle, ir.TypeAttr):
            return self._types.intern(handle.value)
        if isinstance(handle, ir.UnitAttr):
            return True
        for nested in self._nested():
            _ = nested.value
        if isinstance(self.parts, tuple):
            return tuple(part.value for part in self.parts)
        return self if self.parts is None else {name: part.value for name, part in self.parts.items()}

    @lazy
    def symbols(self) -> tuple[Symbol, ...]:
        """Every symbol that it mentions, at any depth."""
        if self.parts is not None:
            leaves = (nested for nested in self._nested(skip=None) if nested.parts is None)
            return tuple(symbol for leaf in leaves for symbol in leaf.symbols)
        if isinstance(self._handle, ir.DenseElementsAttr | ir.DenseResourceElementsAttr):
            return ()
        if self.value is self:  # the bindings cannot look into a dialect's own attribute
            return symbols_in_text(str(self))
        return (self.value,) if isinstance(self.value, Symbol) else ()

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


def intern_attribute(handle: Any, types: TypeTable) -> Attribute:
    """One Attribute for each distinct attribute, so that it is decoded once."""
    key = hash(handle)
    known: Attribute = types.attributes.get(key) or types.attributes.setdefault(key, Attribute(handle, types))
    return known


def symbols_in_text(text: str) -> tuple[Symbol, ...]:
    paths = re.findall(f"{_SYMBOL}(?:::{_SYMBOL})*", text)
    return tuple(Symbol(tuple(_unescape(name[1:]) for name in re.findall(_SYMBOL, path))) for path in paths)


def _unescape(name: str) -> str:
    escaped = re.sub(rb"\\([0-9A-F]{2}|.)", _escaped_byte, name.removeprefix('"').removesuffix('"').encode())
    return escaped.decode(errors="replace")


def _escaped_byte(escape: re.Match[bytes]) -> bytes:
    return bytes([int(escape[1], 16)]) if len(escape[1]) == 2 else escape[1]


def checked_name(name: object) -> str:
    """The name of an op or an attribute. MLIR takes an empty one, and then cannot read what it prints."""
    if not (isinstance(name, str) and name and name.isprintable()):
        raise ValueError(f"{name!r} is no name")
    return name


def build_attribute(value: object, types: TypeTable) -> Any:
    """The MLIR attribute for a Python value; an int becomes an i64, and a float an f64."""
    context = types.context
    if isinstance(value, Attribute | Type):
        if (value._types if isinstance(value, Attribute) else value._table) is not types:
            raise ValueError(f"{value} belongs to another program")
        return value._handle if isinstance(value, Attribute) else ir.TypeAttr.get(value._handle, context)
    if isinstance(value, bool):
        return ir.BoolAttr.get(value, context)
    if isinstance(value, int):
        if not -(2**63) <= value < 2**63:
            raise ValueError(f"{value} does not fit in an i64")
        return ir.IntegerAttr.get(ir.IntegerType.get_signless(64, context), value)
    if isinstance(value, float):
        return ir.FloatAttr.get_f64(value, context)
    if isinstance(value, str):
        return ir.StringAttr.get(value.encode(errors="surrogateescape"), context)
    if isinstance(value, Symbol):
        if not value.path:
            raise ValueError("a symbol needs a name")
        with context:  # it does not use the one that it is given for all of its work
            return ir.SymbolRefAttr.get(list(value.path), context)
    if isinstance(value, list | tuple):
        return ir.ArrayAttr.get([build_attribute(item, types) for item in value], context)
    if isinstance(value, Mapping):
        return ir.DictAttr.get({checked_name(name): build_attribute(value[name], types) for name in value}, context)
    raise ValueError(f"{value!r} is no attribute")
