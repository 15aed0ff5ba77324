"""The value of the condition of an `#if`: an integer expression of C, in 64 bits."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable
from typing import NamedTuple

from dfx._errors import InputError, Location
from dfx.datalog._types import ESCAPES

MAX_DEPTH = 100

_WORD = re.compile(r"\w+|'(?:\\.|[^'\\])+'|<<|>>|[<>=!]=|&&|\|\||\S", re.ASCII)
_INTEGER = re.compile(r"(0x[0-9a-f]{1,99}|0b[01]{1,99}|(0[0-7]{0,99})|[1-9][0-9]{0,99})(u?l{0,2}|l{1,2}u)")
_LEVELS = [",", "?", "||", "&&", "|", "^", "&", "== !=", "< <= > >=", "<< >>", "+ -", "* / %"]
_PRECEDENCE = {mark: level for level, marks in enumerate(_LEVELS) for mark in marks.split()}
_TRUTHS: dict[str, Callable[[int, int], bool]] = {
    "||": lambda left, right: bool(left or right),
    "&&": lambda left, right: bool(left and right),
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    "|": operator.or_,
    "^": operator.xor,
    "&": operator.and_,
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": lambda left, right: left // right if (left < 0) == (right < 0) else -(-left // right),
    "%": lambda left, right: left % abs(right) if left >= 0 else -(-left % abs(right)),
    ",": lambda left, right: right,
}


class _Integer(NamedTuple):
    value: int
    unsigned: bool = False


def _wrapped(value: int, unsigned: bool) -> _Integer:
    least = 0 if unsigned else -(1 << 63)
    return _Integer((value - least) % (1 << 64) + least, unsigned)


def holds(condition: str, at: Location) -> bool:
    """`condition` has had its macros expanded."""
    reader = _Reader(condition, at)
    result = reader.expression(0, 0, True)
    reader.expect("")
    return bool(result.value)


class _Reader:
    """Precedence climbing. In a part that is not `live`, such as the right of `0 &&`, a division cannot fail."""

    def __init__(self, condition: str, at: Location) -> None:
        self._words = ["", *reversed(_WORD.findall(condition))]
        self._at = at

    def expect(self, wanted: str) -> None:
        if (word := self._words.pop()) != wanted:
            raise self._unexpected(word)

    def expression(self, lowest: int, depth: int, live: bool) -> _Integer:
        if depth > MAX_DEPTH:
            raise InputError(f"the condition nests more than {MAX_DEPTH} deep", self._at)
        left = self._operand(depth + 1, live)
        while (level := _PRECEDENCE.get(self._words[-1], -1)) >= lowest:
            mark, truth = self._words.pop(), bool(left.value)
            if mark == "?":
                yes = self.expression(0, depth + 1, live and truth)
                self.expect(":")
                no = self.expression(level, depth + 1, live and not truth)
                left = _wrapped((yes if truth else no).value, yes.unsigned or no.unsigned)
            else:
                needed = live and mark != ("||" if truth else "&&")
                left = self._apply(mark, left, self.expression(level + 1, depth + 1, needed), live)
        return left

    def _apply(self, mark: str, left: _Integer, right: _Integer, live: bool) -> _Integer:
        if mark in ("<<", ">>"):
            count = min(abs(right.value), 64)
            leftwards = (mark == "<<") == (right.value >= 0)
            return _wrapped(left.value << count if leftwards else left.value >> count, left.unsigned)
        unsigned = left.unsigned or right.unsigned
        first, second = _wrapped(left.value, unsigned).value, _wrapped(right.value, unsigned).value
        if mark in _TRUTHS:
            return _Integer(_TRUTHS[mark](first, second))
        if mark in ("/", "%") and not second:
            if live:
                raise InputError("the condition divides by zero", self._at)
            second = 1
        return _wrapped(_ARITHMETIC[mark](first, second), unsigned)

    def _operand(self, depth: int, live: bool) -> _Integer:
        word = self._words.pop()
        if word == "(":
            inner = self.expression(0, depth, live)
            self.expect(")")
            return inner
        if word in ("!", "-", "+", "~"):
            value, unsigned = self.expression(len(_LEVELS), depth, live)
            return (
                _Integer(not value) if word == "!" else _wrapped({"-": -value, "+": value, "~": ~value}[word], unsigned)
            )
        if match := _INTEGER.fullmatch(word.lower()):
            value = int(match[1], 8 if match[2] else 0)
            return _wrapped(value, "u" in match[3] or value >= 1 << 63)
        if match := re.fullmatch(r"'(?:([^\\])|\\(?:([0-7]{1,3})|x([0-9a-fA-F]{1,2})|([\\'\"abfnrtv])))'", word):
            plain, octal, hexadecimal, letter = match.groups()
            character = plain or ESCAPES.get(letter)
            return _Integer(ord(character) if character else int(octal or hexadecimal, 8 if octal else 16))
        if word.isidentifier():  # what is no macro is false
            return _Integer(0)
        raise self._unexpected(word)

    def _unexpected(self, word: str) -> InputError:
        return InputError(
            f"unexpected `{word[:40]}` in the condition" if word else "the condition ends too early", self._at
        )
