"""Machine integers. They are held as signed Python ints, so an i1 is 0 or -1."""

from __future__ import annotations

import operator
from collections.abc import Callable

from dfx.interpreter._outcome import Trap, Unsupported
from dfx.ir import Type

PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")
POISON = 0x5A5A5A5A5A5A5A5A5
"""What stands in for poison. Any number is right, and an unlikely one shows more faults."""


def _truncated(a: int, b: int) -> int:
    return a // b if (a < 0) == (b < 0) else -(-a // b)


def _rounded_up(a: int, b: int) -> int:
    return -(-a // b)


OPERATIONS: dict[str, Callable[[int, int], int]] = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "andi": operator.and_,
    "ori": operator.or_,
    "xori": operator.xor,
    "divsi": _truncated,
    "divui": operator.floordiv,
    "floordivsi": operator.floordiv,
    "ceildivsi": _rounded_up,
    "ceildivui": _rounded_up,
    "remsi": lambda a, b: a - b * _truncated(a, b),
    "remui": operator.mod,
    "shli": operator.lshift,
    "shrsi": operator.rshift,
    "shrui": operator.rshift,
    "minsi": min,
    "maxsi": max,
    "minui": min,
    "maxui": max,
    "addui_extended": operator.add,
    "mulsi_extended": operator.mul,
    "mului_extended": operator.mul,
}


def is_integer(type: Type) -> bool:
    return type.text == "index" or (type.bit_width is not None and type.text.startswith(("i", "si", "ui")))


def width(type: Type) -> int:
    if not (bits := is_integer(type) and (type.bit_width or 8 * (type.byte_size or 0))):
        raise Unsupported(f"{type} as an integer")
    return bits


def unsigned(number: int, bits: int) -> int:
    return number % (1 << bits)


def wrap(number: int, bits: int) -> int:
    number = unsigned(number, bits)
    return number - (1 << bits) if number >> bits - 1 else number


def binary(name: str, a: int, b: int, bits: int) -> list[int]:
    """The results of the op of `arith` that has this name."""
    if "ui" in name:
        a, b = unsigned(a, bits), unsigned(b, bits)
    if "div" in name or "rem" in name:
        if b == 0:
            raise Trap("division by zero")
        if b == -1 and a == -(1 << bits - 1):
            raise Trap("overflow")
    if name.startswith("sh") and (b := unsigned(b, bits)) >= bits:
        return [wrap(POISON, bits)]
    exact = OPERATIONS[name](a, b)
    if name.endswith("extended"):
        return [wrap(exact, bits), wrap(exact >> bits, 1 if name.startswith("add") else bits)]
    return [wrap(exact, bits)]


def gives_poison(name: str, a: int, b: int, bits: int, promises: set[str]) -> bool:
    """Whether it shifts too far, or breaks one of the promises `nsw`, `nuw` and `exact`."""
    if name.startswith("sh") and unsigned(b, bits) >= bits:
        return True
    if "nsw" in promises and (exact := OPERATIONS[name](a, b)) != wrap(exact, bits):
        return True
    if "nuw" in promises or "ui" in name:
        a, b = unsigned(a, bits), unsigned(b, bits)
    if "nuw" in promises and (exact := OPERATIONS[name](a, b)) != unsigned(exact, bits):
        return True
    return "exact" in promises and a % (1 << b if name.startswith("sh") else b) != 0


def compare(predicate: str, a: int, b: int, bits: int) -> bool:
    if predicate[0] == "u":
        a, b = unsigned(a, bits), unsigned(b, bits)
    return bool(getattr(operator, predicate[-2:])(a, b))
