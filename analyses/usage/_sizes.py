"""How large a resource is. Its type does not say: the ops that make and take it carry its size as an operand."""

from __future__ import annotations

from analyses.usage._bits import is_resource
from dfx.dialects import built_in_row
from dfx.ir import Op, Value


def static_size(value: Value) -> int | None:
    """The size in bytes of a resource, if the op that makes it or one that takes it states a constant."""
    if not is_resource(value):
        return None
    ops = (*filter(None, [value.defining_op]), *(user for user, _ in value.uses))
    return next((size for op in ops if (size := _stated_size(op, value)) is not None), None)


def _stated_size(op: Op, resource: Value) -> int | None:
    sizes = built_in_row(op).byte_sizes
    maker = size.defining_op if sizes and (size := sizes(op).get(resource)) else None
    name = built_in_row(maker).constant if maker else ""
    number = maker.attribute(name) if maker and name else None
    return number if isinstance(number, int) and number >= 0 else None
