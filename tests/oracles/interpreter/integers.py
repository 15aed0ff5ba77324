"""Machine integers, held as signed Python ints, so that an i1 is 0 or -1."""

import math
import operator
from fractions import Fraction

from tests.oracles.interpreter.outcome import Trap

PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")

OPERATIONS = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "andi": operator.and_,
    "ori": operator.or_,
    "xori": operator.xor,
    "divsi": lambda a, b: math.trunc(Fraction(a, b)),
    "divui": operator.floordiv,
    "floordivsi": operator.floordiv,
    "ceildivsi": lambda a, b: math.ceil(Fraction(a, b)),
    "ceildivui": lambda a, b: math.ceil(Fraction(a, b)),
    "remsi": lambda a, b: a - b * math.trunc(Fraction(a, b)),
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


def width(type):
    return 64 if type.text == "index" else type.bit_width


def unsigned(number, bits):
    return number % (1 << bits)


def wrap(number, bits):
    number = unsigned(number, bits)
    return number - (1 << bits) if number >> bits - 1 else number


def binary(name, a, b, bits):
    """The results of `arith.NAME`."""
    if "ui" in name:
        a, b = unsigned(a, bits), unsigned(b, bits)
    if "div" in name or "rem" in name:
        if b == 0:
            raise Trap("division by zero")
        if b == -1 and a == -(1 << bits - 1):
            raise Trap("overflow")
    if name.startswith("sh") and (b := unsigned(b, bits)) >= bits:
        return [wrap(0x5A5A5A5A5A5A5A5A5, bits)]  # poison: any value is right, and an odd one finds more
    exact = OPERATIONS[name](a, b)
    if name.endswith("extended"):
        return [wrap(exact, bits), wrap(exact >> bits, 1 if name.startswith("add") else bits)]
    return [wrap(exact, bits)]


def compare(predicate, a, b, bits):
    if predicate[0] == "u":
        a, b = unsigned(a, bits), unsigned(b, bits)
    return getattr(operator, predicate[-2:])(a, b)
