"""Affine maps over ranges. The maps are read from their printed text."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache

from analyses.ranges._arithmetic import BINARY, modulo
from analyses.ranges._range import INDEX_WIDTH, Range

_DIVISIONS = {"floordiv": BINARY["floordivsi"], "ceildiv": BINARY["ceildivsi"], "mod": modulo}
_OPERATORS = {"+": BINARY["addi"], "-": BINARY["subi"], "*": BINARY["muli"], **_DIVISIONS}
_PRECEDENCE = {"(": 0, "+": 1, "-": 1, "*": 2, "floordiv": 2, "ceildiv": 2, "mod": 2, "negate": 3}


def evaluate(affine_map: object, operands: Sequence[Range]) -> list[Range]:
    """The range of each result."""
    names, results = _read(str(affine_map))
    known = dict(zip(names, operands, strict=True))
    return [_evaluate(postfix, known) for postfix in results]


def operand_count(affine_map: object) -> int:
    return len(_read(str(affine_map))[0])


def _evaluate(postfix: Sequence[str], known: dict[str, Range]) -> Range:
    stack: list[Range] = []
    for word in postfix:
        if word == "negate":
            stack.append(BINARY["subi"](Range.of(INDEX_WIDTH, (0, 0)), stack.pop()))
        elif word in _OPERATORS:
            right, left = stack.pop(), stack.pop()
            undefined = word in _DIVISIONS and (right.negative or 0 in right)
            stack.append(Range.full(INDEX_WIDTH) if undefined else _OPERATORS[word](left, right))
        else:
            stack.append(known[word] if word in known else Range.of(INDEX_WIDTH, (int(word), int(word))))
    return stack.pop()


@lru_cache(maxsize=1024)
def _read(text: str) -> tuple[list[str], list[list[str]]]:
    """The names of the operands, and each result in postfix order."""
    head, _, body = text.partition("->")
    results = body.strip()[1:-2]
    return re.findall(r"\b[ds]\d+", head), [_postfix(result) for result in results.split(",") if result]


def _postfix(expression: str) -> list[str]:
    output: list[str] = []
    waiting: list[str] = []
    expects_operand = True
    for word in re.findall(r"\w+|\S", f"({expression})"):
        if word == "(" or (word == "-" and expects_operand):
            waiting.append("(" if word == "(" else "negate")
        elif word == ")":
            while (top := waiting.pop()) != "(":
                output.append(top)
        elif word in _OPERATORS:
            while _PRECEDENCE[waiting[-1]] >= _PRECEDENCE[word]:
                output.append(waiting.pop())
            waiting.append(word)
        else:
            output.append(word)
        expects_operand = word == "(" or word in _OPERATORS
    return output
