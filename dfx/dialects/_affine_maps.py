"""Affine maps and integer sets as expressions. The bindings cannot take all of them apart, so their text is read."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache

from dfx.dialects._expressions import Apply, Expression
from dfx.ir import Value

_FUNCTIONS = {"+": "addi", "-": "subi", "*": "muli", "floordiv": "floordiv", "ceildiv": "ceildiv", "mod": "mod"}
_PRECEDENCE = {"(": 0, "+": 1, "-": 1, "*": 2, "floordiv": 2, "ceildiv": 2, "mod": 2, "negate": 3}


def map_results(affine_map: object, operands: Sequence[Value]) -> list[Expression]:
    names, results = _split(str(affine_map))
    known = dict(zip(names, operands, strict=True))
    return [_expression(result, known) for result in results]


def set_constraints(integer_set: object, operands: Sequence[Value]) -> list[Expression]:
    """The comparisons that all hold inside the set."""
    names, constraints = _split(str(integer_set))
    known = dict(zip(names, operands, strict=True))
    # Each prints as `expression == 0` or `expression >= 0`.
    return [Apply("eq" if "==" in text else "sge", _expression(text[:-4], known), 0) for text in constraints]


def operand_count(affine_map: object) -> int:
    return len(_split(str(affine_map))[0])


@lru_cache(maxsize=1024)
def _split(text: str) -> tuple[list[str], list[str]]:
    """The names of the operands, and the text of each result or constraint."""
    head, body = re.split("->|:", text, maxsplit=1)
    return re.findall(r"\b[ds]\d+", head), [part for part in body.strip()[1:-2].split(",") if part]


def _expression(text: str, known: dict[str, Value]) -> Expression:
    stack: list[Expression] = []
    for word in _postfix(text):
        if word == "negate":
            operand = stack.pop()
            stack.append(-operand if isinstance(operand, int) else Apply("subi", 0, operand))
        elif word in _FUNCTIONS:
            stack[-2:] = [Apply(_FUNCTIONS[word], *stack[-2:])]
        else:
            stack.append(known[word] if word in known else int(word))
    return stack.pop()


@lru_cache(maxsize=1024)
def _postfix(text: str) -> list[str]:
    """Dijkstra's shunting-yard algorithm."""
    output: list[str] = []
    waiting: list[str] = []
    expects_operand = True
    for word in re.findall(r"\w+|\S", f"({text})"):
        if word == "(" or (word == "-" and expects_operand):
            waiting.append("(" if word == "(" else "negate")
        elif word == ")":
            while (top := waiting.pop()) != "(":
                output.append(top)
        elif word in _FUNCTIONS:
            while _PRECEDENCE[waiting[-1]] >= _PRECEDENCE[word]:
                output.append(waiting.pop())
            waiting.append(word)
        else:
            output.append(word)
        expects_operand = word == "(" or word in _FUNCTIONS
    return output
