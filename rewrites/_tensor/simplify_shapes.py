"""State what is known of shapes in the forms that IREE's passes, and dfx's, see through.

- Integers with one formula become one value, so that `12 * n / 12` and `max(n, n)` are `n`. An assert that always holds
  is dropped. `analyses.tensors` says which arithmetic it takes not to wrap around.
- A `tensor.reshape` becomes a `collapse_shape` and an `expand_shape`. All three keep the order of the elements, so only
  the shape of the result must agree. IREE fuses across the latter two, and never across the first.
- A broadcast that picks its elements with `tensor.extract` gets an indexing map. Exporters read the index
  `0 if n == 1 else i` from a dimension of size `n`, which is `i` wherever the loop has `n` trips too.
- An op that only passes a tensor on, such as an import, a barrier or a loop, gets the static type if the shape is
  known. MLIR's canonicalizer does that for the other ops.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, pairwise
from operator import mul
from typing import Any

from analyses.formulas import Formula
from analyses.tensors import (
    PASSING_ON,
    Carried,
    Size,
    always_runs,
    carried,
    is_tensor,
    loop_nest,
    number_of,
    shape_of,
    size_of,
)
from dfx import Facts, Plan, rewrite
from dfx.ir import Op, Type, Value
from rewrites._tensor.builder import Builder, erase_with_inputs

_ENCODINGS = {"hal.tensor.import": "target_encoding", "hal.tensor.export": "source_encoding"}


@rewrite(repeat=False)
def simplify_shapes(facts: Facts) -> Plan:
    """Compute equal sizes once, and turn dynamic reshapes and broadcasts into ops that IREE fuses across."""
    plan, replaced = Plan(facts.program), dict[Value, Value]()
    proved, casts = list[Op](), dict[Value, Value]()
    for function in facts.program.functions():
        replaced |= _merged_integers(facts, plan, function)
    for op in facts.program.ops():
        if op.name == "cf.assert" and size_of(facts, op.operand(0)) == 1:
            proved.append(op)
            plan.did(op, "is dropped, as its condition always holds")
        elif op.name == "tensor.reshape" and is_tensor(op.operand(0)) and is_tensor(op.result):
            if made := _regrouped(Builder(facts, plan, op, op), op):
                replaced[op.result] = made
                plan.did(op, "now only merges and splits dimensions, which IREE can fuse across")
            else:
                plan.declined(op, "has a shape that is not known to fit its source")
        elif op.name == "linalg.generic" and (broadcast := _gathered_broadcast(facts, op)):
            replaced[op.result] = _broadcast(Builder(facts, plan, op, op), op, *broadcast)
            plan.did(op, "now broadcasts through an indexing map")
        elif _passes_on(op) and any(_is_known(facts, each) for each in (*op.operands, *op.results)):
            replaced |= _with_static_types(Builder(facts, plan, op, op), op)
            plan.did(op, "takes a static shape")
        elif slots := [each for each in carried(op) if all(_is_known(facts, value) for value in each.values)]:
            casts |= _retyped(facts, plan, slots)
            plan.did(op, "passes on tensors of a static shape")
    for old, new in replaced.items():
        plan.replace_uses(old, new)
    for value, cast in casts.items():
        plan.replace_uses(value, cast)
        plan.set_operand(cast.home, 0, value)
    erase_with_inputs(plan, [*proved, *dict.fromkeys(old.home for old in replaced)])
    return plan


def _merged_integers(facts: Facts, plan: Plan, function: Op) -> dict[Value, Value]:
    """For each integer that has a simpler equal, that one. The bodies of linalg ops are left alone."""
    first, replaced = dict[tuple[Formula, Type], Value](), dict[Value, Value]()
    for op in function.walk():
        if len(op.results) != 1 or op.parent is None or op.parent.dialect not in ("func", "scf", "util"):
            continue
        if op.name not in ("tensor.dim", "util.assume.int") and op.dialect not in ("affine", "arith"):
            continue
        value = op.result
        size, is_variable = size_of(facts, value), size_of(facts, value) == Formula(value)
        if op.name == "arith.constant" or is_variable:
            continue
        if size.number is not None:
            number = bool(size.number) if value.type.bit_width == 1 else size.number
            replaced[value] = plan.constant(number, value.type, before=op)
        elif op.name == "util.assume.int":  # whose result tells IREE more than its operand does
            first |= {(size, value.type): value} if always_runs(op) else {}
        elif equal := first.get((size, value.type)) or _plain_variable(size, value.type):
            replaced[value] = equal
        elif op.name == "tensor.dim" and all(isinstance(each, Value) for each in size.variables):
            replaced[value] = Builder(facts, plan, op, op).size(size)
        elif always_runs(op):
            first[size, value.type] = value
    if replaced:
        plan.did(function, f"no longer computes {len(replaced)} sizes that are constant or equal to others")
    return replaced


def _plain_variable(size: Formula, type: Type) -> Value | None:
    alone = (each for each in size.variables if isinstance(each, Value) and size == Formula(each))
    return next((each for each in alone if each.type is type), None)


def _plain(shape: Sequence[Size]) -> list[Size]:
    """With numbers in place of the formulas that have no variables."""
    return [size if (number := number_of(size)) is None else number for size in shape]


def _regrouped(build: Builder, reshape: Op) -> Value | None:
    source, result = reshape.operand(0), reshape.result
    old, new = (_plain(shape_of(build.facts, each)) for each in (source, result))
    if not (old and new) or any(isinstance(size, int) and size <= 0 for size in (*old, *new)):
        return None
    before, after = list(accumulate(old, mul)), list(accumulate(new, mul))
    if before[-1] != after[-1]:
        return None
    # A group ends wherever both shapes have covered as many elements. Dimensions of size 1 join the group before them.
    old_ends, new_ends = ({size: end for end, size in enumerate(each, 1)} for each in (before, after))
    ends = [(0, 0), *((end, new_ends[size]) for size, end in old_ends.items() if size in new_ends)]
    merged = build.collapse(build.cast(source, old), [b[0] - a[0] for a, b in pairwise(ends)])
    return build.cast(build.expand(merged, [new[a[1] : b[1]] for a, b in pairwise(ends)]), result.type.shape or ())


# Broadcasts


def _gathered_broadcast(facts: Facts, op: Op) -> tuple[Value, list[int | str]] | None:
    """The tensor whose elements `op` only repeats, and the loop that indexes each of its dimensions."""
    if len(op.operands) != 1 or not (nest := loop_nest(facts, op)) or nest.maps != (tuple(range(nest.depth)),):
        return None
    *body, end = op.regions[0][0].ops
    extract = end.operand(0).home
    if extract.name != "tensor.extract" or extract not in body or op.contains(extract.operand(0).home):
        return None
    if any(each is not extract and each.dialect != "arith" and each.name != "linalg.index" for each in body):
        return None
    source, trips = extract.operand(0), shape_of(facts, op.result)
    if not is_tensor(source):
        return None
    sizes = zip(extract.operands[1:], shape_of(facts, source), strict=True)
    indices = [index for value, size in sizes if (index := _index_of(facts, op, value, size, trips)) is not None]
    loops = [index for index in indices if isinstance(index, int)]
    is_whole = len(indices) == len(extract.operands) - 1 and len(set(loops)) == len(loops)
    return (source, indices) if is_whole else None


def _index_of(facts: Facts, op: Op, index: Value, size: Size, trips: Sequence[Size]) -> int | str | None:
    """The loop of `op` that `index` follows through a dimension of `size`, or "0" for a dimension of size 1."""
    if size_of(facts, index) == 0:
        return "0" if size == 1 else None
    select = index.home
    if select.name == "arith.select" and size_of(facts, select.operand(1)) == 0:
        test: Any = facts.explorer.expression(select.operand(0))
        if getattr(test, "function", "") == "eq" and [size_of(facts, each) for each in test.operands] == [size, 1]:
            index = select.operand(2)
    counter = _plain_variable(size_of(facts, index), index.type)
    if counter and counter.home.name == "linalg.index" and counter.home.parent is op:
        loop = int(counter.home.attribute("dim"))
        return loop if trips[loop] == size else None
    return None


def _broadcast(build: Builder, op: Op, source: Value, indices: Sequence[int | str]) -> Value:
    depth = len(op.result.type.shape or ())
    source = build.cast(source, _plain(shape_of(build.facts, source)))
    made, body = build.generic([source], op.operands, [indices, range(depth)], [False] * depth)
    build.plan.create("linalg.yield", [body.arguments[0]], into=body)
    return made.result


# Static types


def _passes_on(op: Op) -> bool:
    if op.name in _ENCODINGS:  # which may also change how the bytes are read
        tensor = op.result if is_tensor(op.result) else op.operand(0)
        return bool(op.attribute(_ENCODINGS[op.name]).shape == tensor.type.shape)
    return op.name in (*PASSING_ON, "flow.tensor.tie_shape") and bool(op.operands)


def _is_known(facts: Facts, value: Value) -> bool:
    """Whether it is a tensor of a dynamic type whose whole shape is known."""
    if not is_tensor(value) or None not in (value.type.shape or ()):
        return False
    return all(isinstance(size, int) and size >= 0 for size in _plain(shape_of(facts, value)))


def _static(build: Builder, value: Value) -> Value:
    return build.cast(value, _plain(shape_of(build.facts, value))) if _is_known(build.facts, value) else value


def _with_static_types(build: Builder, op: Op) -> dict[Value, Value]:
    """A copy of `op` without the operands that list dynamic dimensions, which are its second group."""
    attributes, operands = dict[str, Any](op.attributes), [_static(build, each) for each in op.operands]
    if op.name not in _ENCODINGS:  # a result's shape may be known where its operand's is not
        for result in (each for each in op.results if _is_known(build.facts, each)):
            operands[result.index] = build.cast(operands[result.index], _plain(shape_of(build.facts, result)))
    given: Sequence[Value | list[Value]] = [each for each in operands if each.type.text != "index"]
    if sizes := attributes.pop("operandSegmentSizes", None):
        given = [[] if group == 1 else [operands[n] for n in op.segment(group)] for group in range(len(sizes.value))]
    types = [operands[each.index].type if is_tensor(each) else each.type for each in op.results]
    if op.name == "hal.tensor.import":
        types = [build.tensor_type(_plain(shape_of(build.facts, op.result)), op.result.type.element)]
    if name := _ENCODINGS.get(op.name):
        attributes[name] = build.tensor_type(types[0].shape or operands[0].type.shape or (), op.attribute(name).element)
    pairs = zip(op.results, build.create(op.name, given, types, attributes).results, strict=True)
    return {old: build.cast(new, old.type.shape or ()) if is_tensor(old) else new for old, new in pairs}


def _retyped(facts: Facts, plan: Plan, slots: Sequence[Carried]) -> dict[Value, Value]:
    """Give slots their static types, and cast what enters them. Returns each value's cast back to its old type."""
    casts = {}
    for slot in slots:
        for value in slot.values:
            before, after = (None, slot.op) if value.defining_op else (value.block.ops[0], None)
            casts[value] = plan.create("tensor.cast", [value], [value.type], before=before, after=after).result
    for slot in slots:
        shape = _plain(shape_of(facts, slot.values[0]))
        for user, index in slot.sources:
            static = Builder(facts, plan, user, slot.op).cast(user.operand(index), shape)
            plan.set_operand(user, index, static)
        plan.retype(slot.values, static.type)
    return casts
