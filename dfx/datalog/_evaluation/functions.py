"""What the operators and functions compute, which is what Soufflé's do: machine words, and strings of bytes."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable
from functools import lru_cache

from dfx._errors import InputError, Location
from dfx.datalog._syntax.lexer import spell
from dfx.datalog._syntax.tree import unsupported

# Python source for each operator. `{all}` is the list of arguments, `{at}` the operator's location, and `{mask}` and
# `{shift}` the masks of a word and of a shift count.
WRAPPING = {
    "+": "{0} + {1}",
    "-": "{0} - {1}",
    "*": "{0} * {1}",
    "/": "divide({0}, {1}, {at})",
    "^": "power({0}, {1}, {mask}, {signed})",
    "negate": "-{0}",
    "bnot": "~{0}",
    "bshl": "{0} << ({1} & {shift})",
    "bshru": "({0} & {mask}) >> ({1} & {shift})",
    "as": "{0}",
    "to_number": "{0}",
    "to_unsigned": "{0}",
}
EXACT = {
    "%": "{0} - {1} * divide({0}, {1}, {at})",
    "band": "{0} & {1}",
    "bor": "{0} | {1}",
    "bxor": "{0} ^ {1}",
    "bshr": "{0} >> ({1} & {shift})",
    "land": "1 if {0} and {1} else 0",
    "lor": "1 if {0} or {1} else 0",
    "lxor": "1 if bool({0}) != bool({1}) else 0",
    "lnot": "0 if {0} else 1",
    "min": "min({all})",
    "max": "max({all})",
    "range": "steps({all})",
    "copy": "{0}",
    "cat": "concatenate({all})",
    "strlen": "len(encode({0}))",
    "substr": "substring({0}, {1}, {2})",
    "to_string": "str({0})",
    "parse": "parse_number({0}, {mask}, {signed}, {at})",
}
TESTS = {
    **{operator: f"{{0}} {operator} {{1}}" for operator in ("!=", "<", "<=", ">", ">=")},
    "=": "{0} == {1}",
    "contains": "{0} in {1}",
    "!contains": "{0} not in {1}",
    "match": "matches({0}, {1}, {at})",
    "!match": "not matches({0}, {1}, {at})",
}

_LEADING_NUMBER = re.compile(r"-?0x[0-9a-fA-F]{1,99}|-?0b[01]{1,99}|\s*[-+]?[0-9]{1,99}", re.ASCII)
# Soufflé's patterns are ECMAScript's. What Python would read in another way is refused.
_PLAIN_PARTS = re.compile(r"\\[^AZac]|\[\^?+(?:\\.|[^]\\])++\]|\{[0-9]+(?:,[0-9]*)?\}", re.DOTALL)
_NOT_ECMASCRIPT = re.compile(r"\\[AZac]|[\[{]|\(\?[^:=!]|[*+?]\+")


def encode(symbol: str) -> bytes:
    return symbol.encode(errors="surrogateescape")


def divide(dividend: int, divisor: int, at: Location) -> int:
    if not divisor:
        raise InputError(f"division of {dividend} by zero", at)
    return dividend // divisor if (dividend < 0) == (divisor < 0) else -(-dividend // divisor)


def power(base: int, exponent: int, mask: int, signed: bool) -> int:
    """C++ computes a double and truncates it; one that is out of range becomes the least number."""
    least = -(mask + 1) // 2
    try:
        result = int(float(base) ** exponent)
    except (OverflowError, ZeroDivisionError):
        return least if signed else 0
    return least if signed and not least <= result < -least else result


def steps(start: int, stop: int, step: int | None = None) -> range:
    if step == 0:
        return range(start, start + (start != stop))
    return range(start, stop, step or (1 if start <= stop else -1))


def substring(symbol: str, start: int, length: int) -> str:
    if start < 0:
        return ""
    return encode(symbol)[start : start + length if length >= 0 else None].decode(errors="surrogateescape")


def parse_number(symbol: str, mask: int, signed: bool, at: Location) -> int:
    if match := _LEADING_NUMBER.match(symbol):
        number = int(match[0], 0 if "x" in match[0] or "b" in match[0] else 10)
        if 0 <= number + signed * (mask + 1) // 2 <= mask:
            return number
    raise InputError(f"{spell(symbol[:60])} is not a {mask.bit_length()}-bit {'number' if signed else 'unsigned'}", at)


def matches(pattern: str, symbol: str, at: Location) -> bool:
    return _pattern(pattern, at).fullmatch(encode(symbol)) is not None


@lru_cache(maxsize=1024)
def _pattern(pattern: str, at: Location) -> re.Pattern[bytes]:
    if re.search(r"\[:[a-z]+:\]", pattern):
        raise unsupported("POSIX character classes", at, "write a range such as [a-z]")
    try:
        if odd := _NOT_ECMASCRIPT.search(_PLAIN_PARTS.sub("x", pattern)):
            raise re.error(f"`{odd[0]}` is unclosed, or not valid here in ECMAScript")
        with warnings.catch_warnings(action="ignore"):  # of syntax that a later Python may give a meaning
            return re.compile(encode(pattern))
    except (re.error, OverflowError, RecursionError) as error:
        raise InputError(f"{spell(pattern[:60])} is not a regular expression: {error}", at) from None


def concatenation(max_characters: int) -> Callable[..., str]:
    """`cat`, with a budget: a recursion that grows a symbol fills memory long before it has many tuples."""
    long_symbols: dict[str, str] = {}
    spent = 0

    def concatenate(*pieces: str) -> str:
        nonlocal spent
        symbol = "".join(pieces)
        if not symbol.isascii():  # the pieces may be halves of a character
            symbol = encode(symbol).decode(errors="surrogateescape")
        if len(symbol) < 256:
            return symbol
        if symbol not in long_symbols and (spent := spent + len(symbol)) > max_characters:
            raise SymbolsTooLong
        return long_symbols.setdefault(symbol, symbol)

    return concatenate


class SymbolsTooLong(Exception):
    """`cat` has spent its budget."""


FUNCTIONS = {
    function.__name__: function for function in (encode, divide, power, steps, substring, parse_number, matches)
}
