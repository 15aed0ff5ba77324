"""Replace each value that the constant or the range analysis proves constant by a literal.

The value is that constant in every run that defines it, so each use sees the same. An op that then has no user goes
too, if it has no effect at all. A branch on a literal is left for canonicalization.

A float that an AD region is given has a derivative even if it is constant. So no float is folded in a program with one.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from analyses.constants import Constant
from analyses.ranges import IntegerRange, width_of
from dfx import Facts, Plan, rewrite
from dfx.dialects import AD_REGIONS
from dfx.ir import DenseElements, Op, Value

_OWN_LITERALS = {"llvm": "llvm.mlir.constant", "stablehlo": "stablehlo.constant"}
"""The dialects whose consumers do not take arith's."""


@rewrite(repeat=False)
def fold_constants(facts: Facts) -> Plan:
    """Replace what constants and ranges prove by literals, and erase the ops that only computed it."""
    plan, explorer, ops = Plan(facts.program), facts.explorer, facts.program.ops()
    has_derivatives, moved = bool(explorer.ops(*AD_REGIONS)), set[tuple[Op, int]]()
    for value in facts.program.values():
        op = value.defining_op
        if not (value.uses and value.function) or (op and explorer.row(op).constant):
            continue
        if (constant := _proved(facts, value)) is None:
            continue
        if has_derivatives and not (value.type.element or value.type).text.startswith("i"):
            plan.declined(value.home, f"keeps {value}, which is constant but may have a derivative")
        elif uses := _foldable_uses(facts, value, constant):
            literal = _literal(plan, value, constant, ops[op.walk()[-1].index + 1] if op else value.block.ops[0])
            for user, index in uses:
                plan.set_operand(user, index, literal)
            moved.update(uses)
            plan.did(value.home, f"always gives {constant} for {value}")
    _erase_unused(facts, plan, moved)
    return plan


def _proved(facts: Facts, value: Value) -> Any:
    """None unless it is a number or a splat that a literal can hold."""
    if (value.type.element or value.type).text[0] in "su":  # arith has no literal of `si8` or `ui8`
        return None
    found = facts[Constant, value]
    if isinstance(found, DenseElements):
        return found if found.is_splat and str(found).endswith(f": {value.type}") else None
    if isinstance(found, float):
        return None if math.isnan(found) or value.type.text not in ("f16", "bf16", "f32", "f64") else found
    if not 0 < width_of(value) <= 64:
        return None
    number = found if isinstance(found, int) else facts[IntegerRange, value].constant
    return bool(number) if number is not None and width_of(value) == 1 else number


def _foldable_uses(facts: Facts, value: Value, constant: Any) -> Sequence[tuple[Op, int]]:
    """A loop whose step is a literal that is not positive may not verify, even where it never runs."""

    def is_step(user: Op) -> bool:
        counters = facts.explorer.row(user).counters
        return counters is not None and any(each.step is value for each in counters(user))

    is_bad_step = isinstance(constant, int) and constant <= 0
    return [(user, index) for user, index in value.uses if not (is_bad_step and is_step(user))]


def _literal(plan: Plan, value: Value, constant: Any, before: Op) -> Value:
    name = _OWN_LITERALS.get(value.home.dialect)
    if name is None or value.type.text == "index":
        return plan.constant(constant, value.type, before=before, like=value.defining_op)
    if not isinstance(constant, DenseElements):
        number = f"{constant:.17e}" if isinstance(constant, float) else int(constant)
        if not math.isfinite(constant):  # which has no decimal text
            return plan.constant(constant, value.type, before=before, like=value.defining_op)
        constant = value.home.program.attribute(f"{number} : {value.type}")
    return plan.create(name, [], [value.type], {"value": constant}, before=before, like=value.defining_op).result


def _erase_unused(facts: Facts, plan: Plan, gone: set[tuple[Op, int]]) -> None:
    """`gone` has the uses that the plan removes. An op that had no user before is not ours to erase."""
    for op in reversed(facts.explorer.ops()):
        uses, row = [use for result in op.results for use in result.uses], facts.explorer.row(op)
        if uses and gone.issuperset(uses) and not (op.regions or row.role or op.is_terminator):
            effects = row.effects_of(op)
            if effects is not None and not list(effects):
                plan.erase(op)
                gone.update((op, index) for index in range(len(op.operands)))
