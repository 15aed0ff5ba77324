"""Expressions that are plain values, such as `[1, $Leaf()]`, and need no rule to compute them."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from dfx.datalog._records import NIL, RECORD
from dfx.datalog._relations import Branch
from dfx.datalog._syntax.tree import Construct, Expression, Literal


def is_constant(expression: Expression) -> bool:
    return isinstance(expression, Literal) or (
        isinstance(expression, Construct) and all(map(is_constant, expression.arguments))
    )


def python_value(constant: Expression) -> Any:
    if isinstance(constant, Literal):
        return constant.value
    assert isinstance(constant, Construct)
    branch, fields = constant.branch.text, tuple(map(python_value, constant.arguments))
    return None if branch == NIL else fields if branch == RECORD else Branch(branch, fields)


def shape(constant: Expression, word_size: int) -> Hashable:
    """All that decides which columns take a constant. For a number, that is its suffix and which words it fits."""
    if isinstance(constant, Construct):
        return constant.branch.text, *(shape(argument, word_size) for argument in constant.arguments)
    assert isinstance(constant, Literal)
    if isinstance(constant.value, int):
        return constant.unsigned, constant.value >> word_size - 1
    return None if isinstance(constant.value, str) else max(abs(constant.value), 1e38)
