"""The greatest power of two that is sure to divide each integer.

    facts[Alignment, offset]                    # 64
    alignment_of(facts, formula_of(facts, end))  # of a sum of products

This is a sparse divisibility analysis, through branches, loops, calls and private globals. It keeps to powers of two,
as only those survive wrap-around. All calls of a function share one answer, and what is loaded from memory has the
alignment 1. Zero, and a value that no run computes, have the alignment MOST_ALIGNED.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from math import prod
from typing import Any, NamedTuple

from analyses.formulas import Formula
from analyses.ranges import width_of
from analyses.target import target_of
from dfx import Facts, ValueElement
from dfx.dialects import Apply, Expression, Node, Slot, fold, values_in
from dfx.ir import Value
from dfx.solver import Explanation, IncreasingInteger, Step

__all__ = ["MOST_ALIGNED", "Alignment", "alignment_of"]

MOST_ALIGNED = 1 << 62
_KEEP_COMMON_FACTORS = ("addi", "subi", "ori", "xori", "minsi", "minui", "maxsi", "maxui", "remsi", "remui", "mod")
_DIVISIONS = ("divsi", "divui", "floordivsi", "ceildivsi", "ceildivui", "floordiv", "ceildiv")
_MOST_SHOWN = 4
_CASTS = ("extsi", "extui", "assume")


class Alignment(ValueElement[Any]):
    """The greatest power of two that divides an integer in every run."""

    lattice = IncreasingInteger(best=MOST_ALIGNED, worst=1)

    @classmethod
    def applies_to(cls, value: Value) -> bool:
        return bool(width_of(value))

    def update(self) -> int:
        return min(map(self._of, _definition(self.facts, self.value)[1]), default=MOST_ALIGNED)

    @classmethod
    def claim_holds(cls, facts: Facts, value: Value, held: Mapping[Value, Any]) -> bool | None:
        return held[value] % facts[cls, value] == 0 if isinstance(held[value], int) else None

    def _of(self, source: Expression | Slot) -> int:
        def leaf(node: object) -> _Known:
            if isinstance(node, Value) and isinstance(number := self.explorer.expression(node), int):
                node = number
            if isinstance(node, int):
                return _Known(_of_number(node), node)
            return _Known(int(self.ask(Alignment, node)) if isinstance(node, Node) else 1)

        def apply(function: str, operands: list[_Known]) -> _Known:
            return _Known(min(_applied(function, operands, width_of(self.value)), MOST_ALIGNED))

        return (leaf(source) if isinstance(source, Slot) else fold(source, leaf, apply)).alignment

    @classmethod
    def explain(cls, facts: Facts, key: Any, part: Any = None) -> Explanation:
        """Each step goes on to the least aligned input."""
        steps: dict[Node, Step] = {}
        node: Node | None = key
        while node is not None:
            how, sources = _definition(facts, node)
            nodes = [
                each for source in sources for each in ([source] if isinstance(source, Slot) else values_in(source))
            ]
            inputs = {each: facts[cls, each] for each in nodes}
            listed = ", ".join(f"{each} ({found})" for each, found in list(inputs.items())[:_MOST_SHOWN])
            text = f"{node} is a multiple of {facts[cls, node]}, as it {how} {listed}".rstrip()
            steps[node] = Step(text, node.op if isinstance(node, Slot) else node.home, node)
            node = min((each for each in inputs if each not in steps), key=inputs.__getitem__, default=None)
        return Explanation(f"{key} is a multiple of {facts[cls, key]}", tuple(steps.values()))


class _Known(NamedTuple):
    alignment: int
    number: int | None = None
    """The value itself, if it is a constant."""


def _definition(facts: Facts, node: Node) -> tuple[str, list[Expression | Slot]]:
    """How a node gets its value, in words, and the expressions of which it is a sum or a choice."""
    explorer = facts.explorer
    if explorer.entries_at(node):
        return "comes from out of sight", [1]
    flows = explorer.flows_to(node)
    passed: list[Expression | Slot] = [flow.source if flow.source.type is node.type else 1 for flow in flows]
    if isinstance(node, Slot):
        initial = node.op.attribute("initial_value", 0) if node.role == "global" else 0
        return "holds", [initial if isinstance(initial, int) else 1, *passed]
    op, counters = node.home, explorer.row(node.home).counters
    for counter in counters(op) if counters else ():
        if counter.variable is node:
            return "is a loop's counter, with the start and step", [counter.lower, counter.step]
    if op.name == "stream.resource.pack":  # its first result is the size, and the others count from a base offset
        base = [op.operand(index) for index in op.segment(0) if node.index]
        return "is laid out for the target", [target_of(facts, op).offset_alignment, *base]
    if op.name == "util.assume.int" and (promised := _promised(node)) > 1:
        return "is promised to be, or is", [Apply("andi", op.operand(node.index), -promised)]
    if (expression := explorer.expression(node)) is not None:
        return "is a constant" if isinstance(expression, int) else "is computed from", [expression]
    return ("is passed on from", passed) if passed else ("is not computed by integer arithmetic", [1])


def alignment_of(facts: Facts, formula: Formula) -> int:
    """The greatest power of two that is sure to divide a formula."""

    def of_variable(variable: object) -> int:
        return int(facts[Alignment, variable]) if isinstance(variable, Value) else 1

    terms = (prod(map(of_variable, variables), start=_of_number(factor)) for factor, variables in formula.terms)
    return min([MOST_ALIGNED, *terms])


def _of_number(number: int) -> int:
    return min(number & -number or MOST_ALIGNED, MOST_ALIGNED)


def _applied(function: str, operands: list[_Known], width: int) -> int:
    alignments = [each.alignment for each in operands]
    if function in _KEEP_COMMON_FACTORS:
        return min(alignments)
    if function in _CASTS:
        return alignments[0]
    if function == "select":
        return min(alignments[1:])
    if function == "muli":
        return prod(alignments)
    if function == "andi":
        return max(alignments)
    second = operands[1].number if len(operands) == 2 else None
    if second is None or second < 0:
        return 1
    if function in ("shli", "shrsi", "shrui") and second >= width:  # which gives poison
        return 1
    if function == "shli":
        return alignments[0] << second
    if function in ("shrsi", "shrui"):
        return max(alignments[0] >> second, 1)
    if second.bit_count() != 1:
        return 1
    if function == "align":
        return max(alignments[0], second)
    return max(alignments[0] // second, 1) if function in _DIVISIONS else 1


def _promised(value: Value) -> int:
    """What `util.assume.int` says of it. It lists alternatives, of which at least one holds."""
    divisors = (re.search(r"udiv = (\d+)", str(each)) for each in value.home.attribute("assumptions")[value.index])
    return min((_of_number(int(each[1]) or 1) if each else 1 for each in divisors), default=1)
