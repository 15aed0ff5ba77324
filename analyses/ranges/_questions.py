"""What rewrites ask. False means "not proved", which is also the answer about code that never runs."""

from __future__ import annotations

from analyses.ranges._arithmetic import arith_name
from analyses.ranges._element import MovableRange
from analyses.ranges._loops import bounds_of
from analyses.ranges._range import Range, width_of
from dfx import Facts
from dfx.ir import Op, Value

_SIGNED_DIVISIONS = ("divsi", "remsi", "floordivsi", "ceildivsi")
_UNSIGNED_DIVISIONS = ("divui", "remui", "ceildivui")


def is_not_negative(facts: Facts, value: Value) -> bool:
    """Whether `value` is an integer whose sign bit is never set."""
    found = _range(facts, value)
    return not found.is_empty and not found.negative


def is_positive(facts: Facts, value: Value) -> bool:
    return is_not_negative(facts, value) and 0 not in _range(facts, value)


def runs_at_least_once(facts: Facts, loop: Op) -> bool:
    """Whether `loop` is a counted loop of scf or affine that runs its body each time that it is reached."""
    bounds = bounds_of(loop)
    if bounds is None:
        return False
    ranges = [_range(facts, operand) for operand in bounds.operands]
    if any(found.is_empty for found in ranges):
        return False
    return all(counter.starts for counter in bounds.counters(ranges)) or _ends_after_its_start(facts, loop)


def division_cannot_trap(facts: Facts, op: Op) -> bool:
    """Whether `op` is a scalar integer division or remainder that neither divides by zero nor overflows."""
    name = arith_name(op.name)
    if name not in (*_SIGNED_DIVISIONS, *_UNSIGNED_DIVISIONS):
        return False
    dividend, divisor = (_range(facts, operand) for operand in op.operands)
    if dividend.is_empty or divisor.is_empty or 0 in divisor:
        return False
    return name in _UNSIGNED_DIVISIONS or -1 not in divisor or -(1 << dividend.width - 1) not in dividend


def _ends_after_its_start(facts: Facts, loop: Op) -> bool:
    """Whether it is an scf.for from `start` to `start + length`, with a positive length and no wrap-around."""
    if loop.name != "scf.for":
        return False
    start, end = loop.operand(0), loop.operand(1).defining_op
    if end is None or arith_name(end.name) != "addi" or start not in end.operands:
        return False
    signed = not loop.attribute("unsignedCmp")
    first, length = _range(facts, start), _range(facts, end.operand(1 if end.operand(0) is start else 0))
    starts, lengths = first.spans(signed=signed), length.spans(signed=signed)
    return bool(lengths) and lengths[0][0] > 0 and starts[-1][1] + lengths[-1][1] < 1 << first.width - signed


def _range(facts: Facts, value: Value) -> Range:
    found: Range = facts[MovableRange, value] if width_of(value.type) else Range(0)
    return found
