"""State what is known of shapes in the forms that IREE's passes, and dfx's, see through.

- A `tensor.reshape` becomes a `collapse_shape` and an `expand_shape`. All three keep the order of the elements, so only
  the shape of the result must agree. IREE fuses across the latter two, and never across the first.
- An op that only passes a tensor on, such as a barrier or an export, takes the static type where its shape is known.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, pairwise
from operator import mul
from typing import Any

from analyses.tensors import PASSING_ON, Size, is_tensor, number_of, shape_of
from dfx import Facts, Plan, rewrite
from dfx.ir import Op, Value
from rewrites._tensor.builder import Builder


@rewrite(repeat=False)
def simplify_shapes(facts: Facts) -> Plan:
    """Turn reshapes into ops that IREE fuses across, and give static types to tensors whose shapes are known."""
    plan, replaced = Plan(facts.program), dict[Value, Value]()
    for op in facts.program.ops():
        if op.name == "tensor.reshape" and is_tensor(op.operand(0)) and is_tensor(op.result):
            if made := _regrouped(Builder(facts, plan, op, op), op):
                replaced[op.result] = made
                plan.did(op, "now only merges and splits dimensions, which IREE can fuse across")
            else:
                plan.declined(op, "has a shape that is not known to fit its source")
        elif _passes_on(op) and any(_gains(facts, each) for each in op.operands):
            replaced |= _with_static_types(Builder(facts, plan, op, op), op)
            plan.did(op, "takes a static shape")
    for old, new in replaced.items():
        plan.replace_uses(old, new)
    for op in dict.fromkeys(old.home for old in replaced):
        plan.erase(op)
    return plan


def _passes_on(op: Op) -> bool:
    if op.name == "hal.tensor.export":
        return bool(op.attribute("source_encoding").shape == op.operand(0).type.shape)
    return op.name in (*PASSING_ON, "flow.tensor.tie_shape")


def _plain(shape: Sequence[Size]) -> list[Size]:
    """With numbers in place of the formulas that have no variables."""
    return [size if (number := number_of(size)) is None else number for size in shape]


def _gains(facts: Facts, value: Value) -> bool:
    """Whether it is a tensor of a dynamic type whose whole shape is known."""
    if not is_tensor(value) or None not in (value.type.shape or ()):
        return False
    return all(isinstance(size, int) and size >= 0 for size in _plain(shape_of(facts, value)))


def _with_static_types(build: Builder, op: Op) -> dict[Value, Value]:
    facts, attributes = build.facts, dict[str, Any](op.attributes)
    operands = [
        build.cast(each, _plain(shape_of(facts, each))) if _gains(facts, each) else each for each in op.operands
    ]
    given: Sequence[Value | list[Value]] = [each for each in operands if each.type.text != "index"]
    if sizes := attributes.pop("operandSegmentSizes", None):
        given = [[] if group == 1 else [operands[n] for n in op.segment(group)] for group in range(len(sizes.value))]
    if op.name == "hal.tensor.export":
        attributes["source_encoding"] = build.tensor_type(
            operands[0].type.shape or (), op.attribute("source_encoding").element
        )
    types = [operands[each.index].type if is_tensor(each) else each.type for each in op.results]
    made = build.create(op.name, given, types, attributes)
    pairs = zip(op.results, made.results, strict=True)
    return {old: build.cast(new, old.type.shape or ()) if is_tensor(old) else new for old, new in pairs}


def _regrouped(build: Builder, reshape: Op) -> Value | None:
    source, result = reshape.operand(0), reshape.result
    old, new = (_plain(shape_of(build.facts, each)) for each in (source, result))
    is_listed = reshape.operand(1).home.name in ("tensor.from_elements", "arith.constant")
    if not (old and new and (is_listed or None not in (result.type.shape or ()))):
        return None
    if any(isinstance(size, int) and size <= 0 for size in (*old, *new)):
        return None
    before, after = list(accumulate(old, mul)), list(accumulate(new, mul))
    if before[-1] != after[-1]:
        return None
    # A group ends wherever both shapes have covered as many elements. Dimensions of size 1 join the group before them.
    old_ends, new_ends = ({size: end for end, size in enumerate(each, 1)} for each in (before, after))
    ends = [(0, 0), *((end, new_ends[size]) for size, end in old_ends.items() if size in new_ends)]
    merged = build.collapse(build.cast(source, old), [b[0] - a[0] for a, b in pairwise(ends)])
    return build.cast(build.expand(merged, [new[a[1] : b[1]] for a, b in pairwise(ends)]), result.type.shape or ())
