"""MLIR attributes, interned for each program, and their conversion to and from Python values."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from dfx._errors import EditError
from dfx.ir._bindings import C_WALKER, ir, lazy
from dfx.ir._types import Type, TypeTable, printed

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
    """An attribute with its exact type. It can be compared, and put on another op."""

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
    def _symbols(self) -> tuple[Symbol, ...]:
        """Every symbol that it mentions, at any depth."""
        if type(self._handle) in _DECODERS:
            return (self.value,) if isinstance(self.value, Symbol) else ()
        if self.parts is not None:
            leaves = (nested for nested in self._nested(skip=None) if nested.parts is None)
            return tuple(symbol for leaf in leaves for symbol in leaf._symbols)
        if isinstance(self._handle, ir.DenseElementsAttr | ir.DenseResourceElementsAttr):
            return ()
        return symbols_in_text(str(self)) if self.value is self else ()  # the bindings cannot look into the rest

    def _items(self) -> Iterable[Attribute]:
        return self.parts.values() if isinstance(self.parts, Mapping) else self.parts or ()

    def _nested(self, skip: str | None = "value") -> Iterator[Attribute]:
        """Yield the nested attributes in postorder, without recursion. Skip those whose property `skip` is cached."""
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
        """The text is cached, because printing starts a thread and many ops share one attribute."""
        return printed(self._handle)

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return f"<Attribute {self}>"


class DenseElements(Attribute):
    """A `dense<...>`: its numbers in row-major order. Only those that are read are decoded."""

    @property
    def is_splat(self) -> bool:
        """Whether one number stands for all of its elements."""
        return bool(self._handle.is_splat)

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
    found: Attribute | None = C_WALKER.attribute(op, name, types.attributes, _intern_capsule, types)
    return found


def attributes_of(op: Any, types: TypeTable) -> dict[str, Attribute]:
    found: dict[str, Attribute] = C_WALKER.attributes(op, types.attributes, _intern_capsule, types)
    return found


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


_INTEGER_ARRAYS = (
    (ir.DenseI64ArrayAttr, 64),
    (ir.DenseI32ArrayAttr, 32),
    (ir.DenseI16ArrayAttr, 16),
    (ir.DenseI8ArrayAttr, 8),
)


def checked_name(name: object) -> str:
    """Validate the name of an op or an attribute. MLIR accepts an empty name, but cannot parse it back."""
    if not (isinstance(name, str) and name and name.isprintable()):
        raise EditError(f"{name!r} is not a valid name for an op or an attribute")
    return name


def build_attribute(value: object, types: TypeTable) -> Any:
    """An int becomes an i64, a float an f64, and a list or tuple an array of attributes."""
    context = types.context
    if isinstance(value, Attribute):
        if value._types is not types:
            raise EditError(f"{value} belongs to another program")
        return value._handle
    if isinstance(value, Type):
        return ir.TypeAttr.get(type_handle(value, types), context)
    if isinstance(value, bool):
        return ir.BoolAttr.get(value, context)
    if isinstance(value, int):
        if not -(2**63) <= value < 2**63:
            raise EditError(f"{value} does not fit in an i64")
        return ir.IntegerAttr.get(ir.IntegerType.get_signless(64, context), value)
    if isinstance(value, float):
        return ir.FloatAttr.get_f64(value, context)
    if isinstance(value, str):
        return ir.StringAttr.get(_encoded(value), context)
    if isinstance(value, Symbol):
        if not value.path or not all(isinstance(name, str) and _is_utf8(name) for name in value.path):
            raise EditError("a symbol needs a name")
        if len(value.path) == 1:
            return ir.FlatSymbolRefAttr.get(value.path[0], context)
        with context:  # SymbolRefAttr.get ignores its context argument for the nested names
            return ir.SymbolRefAttr.get(list(value.path), context)
    if isinstance(value, list | tuple):
        return ir.ArrayAttr.get([build_attribute(item, types) for item in value], context)
    if isinstance(value, Mapping):
        return ir.DictAttr.get({checked_name(name): build_attribute(value[name], types) for name in value}, context)
    raise EditError(f"cannot convert {value!r} to an attribute")


def type_handle(type: Type, types: TypeTable) -> Any:
    if type._table is not types:
        raise EditError(f"the type {type} belongs to another program")
    return type._handle


def as_dense_arrays(attribute: Any) -> Iterator[Any]:
    """The dense arrays, such as `array<i32: 1, 2>`, that hold the same numbers as an array like `[1, 2]`."""
    if not isinstance(attribute, ir.ArrayAttr):
        return
    items, context = list(attribute), attribute.context
    if all(isinstance(item, ir.IntegerAttr) for item in items):
        numbers = [item.value for item in items]
        for kind, width in _INTEGER_ARRAYS:
            if all(-(1 << width - 1) <= number < 1 << width - 1 for number in numbers):
                yield kind.get(numbers, context)
    if all(isinstance(item, ir.BoolAttr) for item in items):
        yield ir.DenseBoolArrayAttr.get([item.value for item in items], context)


def build_constant(value: object, type: Type) -> Any:
    """A number of `type`. For a tensor or vector, one number for all elements, or a flat or nested list of them."""
    if isinstance(value, Attribute):
        return build_attribute(value, type._table)
    if not isinstance(type._handle, ir.RankedTensorType | ir.VectorType):
        return _number(value, type)
    assert type.element
    assert type.shape is not None
    if not type._handle.has_static_shape:
        raise EditError(f"a constant cannot have the dynamic shape of {type}")
    if not isinstance(value, list | tuple):
        return ir.DenseElementsAttr.get_splat(type._handle, _number(value, type.element))
    numbers = [_number(each, type.element) for each in _flattened(value)]
    if None in type.shape or not numbers or len(numbers) != math.prod(type._handle.shape):
        raise EditError(f"a constant of type {type} cannot be made of {len(numbers)} numbers")
    return ir.DenseElementsAttr.get(numbers, type._handle, type._table.context)


def _number(value: object, type: Type) -> Any:
    handle = type._handle
    if isinstance(handle, ir.IntegerType | ir.IndexType) and isinstance(value, int):
        width = 64 if type.bit_width is None else type.bit_width
        if not (width and -(1 << width - 1) <= value < 1 << width):
            raise EditError(f"{value} does not fit in an {type}")
        return ir.IntegerAttr.get(handle, int(value))
    if type.bit_width and not isinstance(handle, ir.IntegerType) and isinstance(value, int | float):
        try:
            return ir.FloatAttr.get_unchecked(handle, float(value), type._table.context)
        except OverflowError:
            raise EditError(f"{value} does not fit in an {type}") from None
    raise EditError(f"cannot convert {value!r} to a constant of type {type}")


def _flattened(values: list[object] | tuple[object, ...]) -> Iterator[object]:
    for value in values:
        yield from _flattened(value) if isinstance(value, list | tuple) else (value,)


def _is_utf8(text: str) -> bool:
    return text.encode(errors="replace").decode() == text


def _encoded(text: str) -> bytes:
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeError as error:
        raise EditError(str(error)) from None
