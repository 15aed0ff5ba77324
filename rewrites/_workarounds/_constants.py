"""Initializers in a form that IREE's constant evaluation cannot get wrong.

IREE evaluates an initializer by compiling it as a function of its own, with its own copy elision and fusion. Each load
and each constant becomes an argument with a new buffer. So if an initializer computes just one op, whose operands all
have loads of their own, there is nothing that a write in place could destroy and nothing to fuse.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import count

from dfx import Facts, Plan, rewrite
from dfx.graphs import reachable
from dfx.ir import Block, Op, Symbol, Value

LOAD, STORE = "util.global.load", "util.global.store"
_PURE_DIALECTS = (
    "affine",
    "arith",
    "complex",
    "flow",
    "iree_linalg_ext",
    "iree_tensor_ext",
    "linalg",
    "math",
    "tensor",
)
_EVALUATED_TYPE = re.compile(r"tensor<(\d+x)*(i1|i8|i16|i32|i64|f16|bf16|f32|f64)>")


@rewrite(repeat=False)
def split_initializers(facts: Facts) -> Plan:
    """Give each op of an initializer that IREE evaluates an initializer of its own, and its results globals."""
    plan, taken = Plan(facts.program), {op.symbol for op in facts.explorer.ops("util.global")}
    names = (name for number in count() if (name := f"__part{number}") not in taken)
    for initializer in _evaluated(facts):
        body = initializer.regions[0][0]
        steps = [op for op in body.ops if op.name == STORE or _is_worth_a_global(op)]
        if sum(op.name != STORE for op in steps) == 0:
            continue
        kept: dict[Value, Symbol] = {}
        for op in steps:
            for result in op.results:
                kept[result] = Symbol((next(names),))
                attributes = {"sym_name": kept[result].path[0], "sym_visibility": "private", "type": result.type}
                plan.create("util.global", attributes=attributes, before=initializer, like=op)
            own = plan.create(
                initializer.name, attributes=initializer.attributes, before=initializer, like=op, regions=1
            )
            block = plan.add_block(own)
            for result, copy in zip(op.results, _recompute(plan, op, block, kept).results, strict=True):
                plan.create(STORE, [copy], attributes={"global": kept[result]}, into=block)
            plan.create("util.return", into=block)
        plan.erase(initializer)
        plan.did(initializer, f"is evaluated in {len(steps)} steps, as IREE would get it wrong in one")
    return plan


def _evaluated(facts: Facts) -> Iterator[Op]:
    """The initializers that only compute on constants. The others run when the module loads, compiled by dfx."""
    explorer, known = facts.explorer, set[Op | None]()
    for op in facts.program.module.regions[0][0].ops:
        if op.name == "util.global" and "initial_value" in op.attributes:
            if not (op.attribute("is_mutable") or _is_parameter(op.attributes["initial_value"])):
                known.add(op)
        elif op.name == "util.initializer" and len(op.regions[0]) == 1:
            *ops, _ = op.regions[0][0].ops
            stored = [explorer.target(each) for each in ops if each.name == STORE]
            loaded = {explorer.target(each) for each in ops if each.name == LOAD}
            is_pure = all(each.name in (LOAD, STORE) or _only_computes(each) for each in ops)
            if is_pure and loaded <= known and not any(each is None or each.attribute("is_mutable") for each in stored):
                known.update(stored)
                yield op


def _is_parameter(attribute: object) -> bool:
    return not hasattr(attribute, "__len__") and ".parameter." in str(attribute)  # dense data is slow to print


def _only_computes(op: Op) -> bool:
    is_parameter = op.name.startswith(("flow.parameter.", "flow.tensor.constant"))
    return op.dialect in _PURE_DIALECTS and not is_parameter


def _is_worth_a_global(op: Op) -> bool:
    """Whether it computes on tensors that hold something, and gives tensors that IREE can evaluate."""
    reads = any(each.type.shape is not None and each.home.name != "tensor.empty" for _, _, each in _inputs(op))
    return reads and bool(op.results) and all(_EVALUATED_TYPE.fullmatch(each.type.text) for each in op.results)


def _inputs(op: Op) -> list[tuple[Op, int, Value]]:
    """Each use, by `op` or in its regions, of a value from outside it."""
    uses = ((user, index, value) for user in op.walk() for index, value in enumerate(user.operands))
    return [(user, index, value) for user, index, value in uses if value.block is op.block]


def _recompute(plan: Plan, op: Op, block: Block, kept: dict[Value, Symbol]) -> Op:
    """A copy of `op` in `block`, after copies of the ops that it needs. Each use of a constant gets one of its own."""

    def needs(user: Op) -> list[Op]:
        return [value.home for _, _, value in _inputs(user) if value not in kept and not _is_given(value)]

    def argument(value: Value) -> Value:
        if value in kept:
            return plan.create(LOAD, results=[value.type], attributes={"global": kept[value]}, into=block).result
        return plan.create(value.home.name, results=[value.type], attributes=value.home.attributes, into=block).result

    made: dict[Value, Value] = {}
    for each in sorted(reachable([op], needs), key=lambda each: each.index):
        copies = plan.clone(each)
        for user, index, value in _inputs(each):
            plan.set_operand(copies[user], index, made[value] if value in made else argument(value))
        plan.move(copies[each], into=block)
        made.update(zip(each.results, copies[each].results, strict=True))
    copy: Op = copies[op]
    return copy


def _is_given(value: Value) -> bool:
    return value.home.name in (LOAD, "arith.constant")
