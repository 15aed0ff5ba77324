"""Use one value for dimensions that every working call has equal, so that buffers of one size are seen to be so.

Exporters give each argument dimensions of its own, and compute others with `min` and `max`. An op that adds two tensors
is undefined unless their dimensions agree, and an assert on them fails. If each call reaches such an op, the later of
the two values can become the earlier one.

No call is trusted to obey that. The equality is checked where the later value is made, by the import of its argument or
by a new assert. So a call that worked gives the same results, and any other fails there. It loses no effect that a
caller could see, as only the ops before the first such effect count.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from analyses.formulas import Formula, quotient
from analyses.tensors import Size, equal_sizes, is_from_dimensions, leading_ops, size_of
from dfx import Facts, Plan, rewrite
from dfx.dialects import stream
from dfx.ir import Op, Value
from rewrites._tensor.builder import Builder


@rewrite
def equate_dimensions(facts: Facts) -> Plan:
    """Replace a dynamic dimension by an earlier one that it must equal, and check at run time that it does."""
    plan = Plan(facts.program)
    for function in facts.program.functions():
        solved: dict[Value, Formula] = {}
        for op, first, second in _equations(facts, function):
            if first == second:
                continue
            difference = (Formula(0) + first - second).substitute(solved)
            if (solution := _solved(facts, difference)) and not _is_only_checked(solution[0]):
                value, formula = solution
                _replace(facts, plan, value, formula, op)
                solved = {old: new.substitute({value: formula}) for old, new in solved.items()} | {value: formula}
    return plan


def _equations(facts: Facts, function: Op) -> Iterator[tuple[Op, Size, Size]]:
    for op in leading_ops(function):
        yield from ((op, *pair) for pair in equal_sizes(facts, op))


def _solved(facts: Facts, zero: Formula) -> tuple[Value, Formula] | None:
    """The last variable of a formula that is zero, in terms of the others."""
    variables: set[Any] = zero.variables
    if not variables or not all(isinstance(each, Value) and is_from_dimensions(facts, each) for each in variables):
        return None
    last = max(variables, key=lambda value: (value.home.index, value.index))
    (factor, alone), *others = (term for term in zero.terms if last in term[1])
    rest = quotient(Formula(last) * factor - zero, factor)
    return None if others or alone != [last] or rest is None else (last, Formula(0) + rest)


def _is_only_checked(value: Value) -> bool:
    """Whether nothing is left to replace, as only asserts depend on it."""
    return all(
        user.name == "arith.cmpi" and all(op.name == "cf.assert" for op, _ in user.result.uses)
        for user, _ in value.uses
    )


def _replace(facts: Facts, plan: Plan, value: Value, formula: Formula, cause: Op) -> None:
    op = value.home
    build = Builder(facts, plan, facts.program.ops()[op.index + 1], cause)
    equal = build.index_cast(build.size(formula), value.type)
    plan.replace_uses(value, equal)
    claim = f"{_described(facts, Formula(value))} must equal {_described(facts, formula)}"
    if cause.name == "cf.assert" or not _is_imported(value):
        build.create("cf.assert", [build.compare("eq", value, equal)], attributes={"msg": claim})
    plan.did(op, f"is only checked from now on, since {claim}", cause)


def _is_imported(value: Value) -> bool:
    """Whether it is a dimension with which its own buffer view is imported. IREE compares that with the view's."""
    dim = stream.Dim.match(value.home)
    for user, index in value.uses:
        if dim and user.name == "hal.tensor.import" and user.operand(0) is dim.view and user.result.uses:
            shape = user.attribute("target_encoding").shape
            dynamic = [axis for axis, size in enumerate(shape) if size is None]
            if dict(zip(user.segment(1), dynamic, strict=False)).get(index) == dim.axis:
                return True
    return False


def _described(facts: Facts, formula: Formula) -> str:
    """In the terms of `dfx memory`, to which `arg1[0]` is dimension 0 of argument 1."""

    def name(value: Value) -> str:
        if (dim := stream.Dim.match(value.home)) and not dim.view.defining_op:
            return f"arg{dim.view.index}[{dim.axis}]"
        operands = (_described(facts, size_of(facts, each)) for each in value.home.operands)
        is_extreme = value.home.name.startswith(("arith.min", "arith.max"))
        return f"{value.home.name[6:9]}({', '.join(operands)})" if is_extreme else "a computed size"

    return str(formula.substitute({each: Formula(name(each)) for each in formula.variables}))
