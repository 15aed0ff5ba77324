"""Names for the operands of an op, so that code can say `Update(op).source` and not `op.operand(4)`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from inspect import get_annotations
from typing import Any, ClassVar, Protocol, Self

from dfx.ir import Op, Plan, Value

Fields = Mapping[str, bool]
"""The name of each group of operands, in order, and whether their number may vary."""


class _HasOps(Protocol):
    def ops(self, *names: str) -> Sequence[Op]: ...


def split_operands(op: Op, fields: Fields) -> dict[str, range]:
    """The indices of each group. Without `operandSegmentSizes`, the groups that vary all have one size."""
    counts = op.attribute("operandSegmentSizes")
    if counts is None:
        groups = sum(fields.values())
        each = (len(op.operands) - len(fields) + groups) // max(groups, 1)
        counts = [each if varies else 1 for varies in fields.values()]
    found, start = {}, 0
    for name, count in zip(fields, counts, strict=False):
        found[name] = range(start, start + count)
        start += count
    return found


class NamedOp:
    """An op, with names for its operands. A subclass lists them in order, as `Value`, `Value | None` or a sequence.

    class Peek(NamedOp, name="my.peek"):
        buffer: Value
        indices: Sequence[Value]
    """

    name: ClassVar[str]
    _fields: ClassVar[Fields] = {}

    def __init_subclass__(cls, name: str = "") -> None:
        cls.name, cls._fields = name, dict(cls._fields)
        for field, annotation in get_annotations(cls).items():
            is_single = annotation in (Value, "Value")
            is_optional = "None" in str(annotation) or "Optional" in str(annotation)
            cls._fields[field] = not is_single
            setattr(cls, field, _field(field, is_group=not (is_single or is_optional)))

    def __init__(self, op: Op) -> None:
        if op.name != self.name:
            raise TypeError(f"{type(self).__name__} is for {self.name}, and not for {op.name}")
        self.op, self._indices = op, split_operands(op, self._fields)

    @classmethod
    def match(cls, op: Op | None) -> Self | None:
        """`op` with names for its operands, or None if it is another op."""
        return cls(op) if op is not None and op.name == cls.name else None

    @classmethod
    def all(cls, program: _HasOps) -> list[Self]:
        """Each such op of a program or an explorer, in text order."""
        return list(map(cls, program.ops(cls.name)))

    @property
    def result(self) -> Value:
        """The first result."""
        return self.op.results[0]

    def indices(self, field: str) -> range:
        """Where a field stands among all the operands."""
        return self._indices[field]

    def set(self, plan: Plan, **values: Value) -> None:
        """Plan to replace operands that are single values."""
        for field, value in values.items():
            plan.set_operand(self.op, self._indices[field][0], value)

    def rebuild(self, plan: Plan, attributes: Mapping[str, object] | None = None, **groups: Sequence[Value]) -> Op:
        """Plan to replace the op by one in which these fields, and these attributes, differ."""
        if unknown := groups.keys() - self._indices.keys():
            raise TypeError(f"{self.name} has no operand {min(unknown)}")
        listed = [list(groups.get(field, self._group(field))) for field in self._indices]
        has_segments = self.op.attribute("operandSegmentSizes") is not None
        operands: Any = listed if has_segments else [value for group in listed for value in group]
        return plan.rebuild(self.op, operands=operands, attributes=attributes)

    def _group(self, field: str) -> Sequence[Value]:
        indices = self._indices[field]
        return self.op.operands[indices.start : indices.stop]


def _field(name: str, *, is_group: bool) -> property:
    def read(named: NamedOp) -> Sequence[Value] | Value | None:
        values = named._group(name)
        return values if is_group else next(iter(values), None)

    return property(read)
