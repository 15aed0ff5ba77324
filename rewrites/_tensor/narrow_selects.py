"""Select among the few elements that an update writes, and not between two whole tensors.

`where(c, x.at[i].set(row), x)` needs `x` twice, old and updated. But outside the updated places both sides are `x`, so
whatever `c` is, the result is `x.at[i].set(where(c[i], row, x[i]))`. That holds for several updates in a row, and for
updates on both sides, as each element of the result follows just one side.

An update that adds to the old values, or whose result has other readers, is made as it stands. What it overwrites is
saved first, and is put back where the condition fails, last update first.

IREE leaves a scatter out of bounds undefined, and `where` often guards against just that. So the new reads have their
indices clamped, and a slice that was out of bounds selects the old values. The write is clamped too if it has only one
slice. Of several, a clamped one could undo a valid one, so they keep the indices that they had.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import dropwhile
from typing import NamedTuple

from analyses.formulas import Formula
from analyses.tensors import LoopNest, is_tensor, loop_nest, shape_of, slice_lists
from analyses.updates import EXTRACT, Update, elements, update_of
from dfx import Facts, Plan, rewrite
from dfx.graphs import reachable
from dfx.ir import Op, Value
from rewrites._obstacle import Obstacle
from rewrites._tensor.builder import Builder, replace_results
from rewrites._tensor.parts import (
    Elementwise,
    copied_anyway,
    element_at,
    index_list,
    index_type,
    scatter_indices,
    selects_of,
)
from rewrites._workarounds._barriers import hidden

_SELECT = "arith.select"
_MOST_INLINED = 8
"""How many ops back a condition is computed again, for just the places that need it."""


class _Where(NamedTuple):
    """A select between two versions of `base`."""

    nest: LoopNest
    condition: Value
    """The operand of the select, which may be in the body of `nest`."""
    base: Value
    updates: list[tuple[Update, bool]]
    """In order, each with the value of the condition for which it counts."""

    @property
    def is_direct(self) -> bool:
        """Whether each update can simply be given other values."""
        return all(update.overwrites and len(update.op.result.uses) == 1 for update, _ in self.updates)


@rewrite
def narrow_selects(facts: Facts, *, donate: str = "") -> Plan:
    """Keep an update under `where` in place, by selecting only what it writes."""
    plan, replaced = Plan(facts.program), dict[Value, Value]()
    for select in facts.program.ops(_SELECT):
        if not (where := _where(facts, select)):
            continue
        op = where.nest.op
        if obstacle := _obstacle(facts, where, donate):
            plan.declined(op, f"selects between whole tensors, as {obstacle.reason}", obstacle.at)
            continue
        build = Builder(facts, plan, op, op)
        replaced[op.result] = _select_values(build, where) if where.is_direct else _undo(build, where)
        plan.did(op, "now selects only the elements that are updated", where.updates[0][0].op)
    replace_results(plan, replaced)
    return plan


def _where(facts: Facts, select: Op) -> _Where | None:
    op = select if is_tensor(select.result) else select.parent
    nest = loop_nest(facts, op) if op and op.function else None
    if not (op and nest and _can_inline(nest) and nest.result_maps[0] == tuple(range(nest.depth))):
        return None
    condition, *sides = select.operands
    if op is not select:
        body = op.regions[0][0]
        if body.ops[-1].operand(0) is not select.result or not all(each in body.arguments for each in sides):
            return None
        if any(nest.maps[each.index] != nest.result_maps[0] or len(each.uses) > 1 for each in sides):
            return None
        sides = [op.operand(each.index) for each in sides]
    if any(each.type is not op.result.type for each in sides):
        return None
    then, otherwise = (_versions(facts, each) for each in sides)
    base = next((each for each in then if each in otherwise), None)
    if base is None or sides[0] is sides[1]:
        return None
    made = [(each, side is then) for side in (then, otherwise) for each in reversed(side[: side.index(base)])]
    return _Where(nest, condition, base, [(update, side) for each, side in made if (update := update_of(facts, each))])


def _versions(facts: Facts, tensor: Value) -> list[Value]:
    """The tensor, the one that it is an update of, and so on."""
    found = [tensor]
    while update := update_of(facts, found[-1]):
        found.append(update.base)
    return found


def _obstacle(facts: Facts, where: _Where, donate: str) -> Obstacle | None:
    op, updates = where.nest.op, [update for update, _ in where.updates]
    written = sum(elements(shape_of(facts, update.values)) for update in updates)
    if 4 * written > elements(shape_of(facts, where.base)):
        return Obstacle("too much of them is updated")
    if where.is_direct:
        outer = selects_of(op.result)  # as in `where(a, where(b, new, x), x)`, which the next round takes
        return copied_anyway(facts, where.base, op, donate, [*outer, *(update.op for update in updates)])
    if len({side for _, side in where.updates}) > 1:
        return Obstacle("both sides have updates, and not all of those just overwrite")
    if any(update.op.block is not op.block for update in updates):
        return Obstacle("the update is in another block", updates[0].op)
    writes = [*((update.base, update.op) for update in updates), (updates[-1].op.result, op)]
    return next(filter(None, (copied_anyway(facts, *each, donate, [op]) for each in writes)), None)


def _select_values(build: Builder, where: _Where) -> Value:
    current = where.base
    for update, side in where.updates:
        places = _Places(build, update)
        current = places.write(_select(places, where, side, update.values, places.read(current)), current)
    return current


def _undo(build: Builder, where: _Where) -> Value:
    """Barriers keep IREE from reading the old values late, and from folding an update and its undoing into one."""
    program = build.facts.program
    current = hidden(program, build.plan, where.updates[-1][0].op.result, where.nest.op)
    for update, side in reversed(where.updates):
        old = _Places(Builder(build.facts, build.plan, update.op, build.like), update).read(update.base)
        saved = hidden(program, build.plan, old, update.op)
        places = _Places(build, update)
        current = places.write(_select(places, where, side, places.read(current), saved), current)
    return current


def _select(places: _Places, where: _Where, side: bool, new: Value, old: Value) -> Value:
    """`new` where the condition is `side`, and `old` elsewhere."""
    each = places.each([new, old])
    inside, (chosen, kept) = each.inside, each.inputs
    position, bounds = places.position(each)
    for is_in_bounds in bounds:
        chosen = inside.arith("select", is_in_bounds, chosen, kept)
    condition = _Inliner(inside, elements(places.shape)).value(where.nest, where.condition, position)
    return places.finish(each, inside.arith("select", condition, *((chosen, kept) if side else (kept, chosen))))


class _Places:
    """Reads and writes other tensors at the places of an update. The parts have the type of its values."""

    def __init__(self, build: Builder, update: Update) -> None:
        self._build, self._update = build, update
        self.shape = shape_of(build.facts, update.values)

    def each(self, inputs: Sequence[Value] = ()) -> Elementwise:
        return Elementwise(self._build, self.shape, self._update.values.type.element, inputs)

    def finish(self, each: Elementwise, element: Value) -> Value:
        return self._build.cast(each.finish(element), self._update.values.type.shape or ())

    def position(self, each: Elementwise) -> tuple[list[Value], list[Value]]:
        """Where an element of the values goes, and conditions that all hold if that is in bounds."""
        inside, update = each.inside, self._update
        if update.indices:
            clamped, bounds = self._clamped(inside, each.position[: update.batch_rank])
            return [*clamped, *each.position[update.batch_rank :]], bounds
        position, own = [], list(zip(each.position, update.values.type.shape or (), strict=True))
        for offset, size, stride in zip(*slice_lists(update.op), strict=True):
            start, step = (inside.size(Formula(each)) for each in (offset, stride))
            if own and own[0][1] == (size if isinstance(size, int) else None):  # else the values lack this dimension
                start = inside.arith("addi", start, inside.arith("muli", own.pop(0)[0], step))
            position.append(start)
        return position, []

    def _clamped(self, inside: Builder, batch: Sequence[Value]) -> tuple[list[Value], list[Value]]:
        given = scatter_indices(inside, self._update, batch)
        sizes = shape_of(inside.facts, self._update.base)
        lasts = [inside.size(size - 1) for size in sizes[: len(given)]]
        clamped = [
            inside.arith("maxsi", inside.arith("minsi", index, last), inside.size(0))
            for index, last in zip(given, lasts, strict=True)
        ]
        return clamped, [inside.compare("eq", *pair) for pair in zip(given, clamped, strict=True)]

    def read(self, tensor: Value) -> Value:
        build = self._build
        if self._update.indices:
            each = self.each()
            return self.finish(each, element_at(each.inside, tensor, self.position(each)[0]))
        operands, attributes = self._slice()
        part = build.create(EXTRACT, [tensor, *operands], [self._update.values.type], attributes).result
        rows = list(dropwhile(lambda size: size == 1, self.shape))[1:]
        if elements(rows) == 1 or tuple(rows) == shape_of(build.facts, tensor)[-len(rows) :]:
            return part
        # IREE may flatten the select, and for Vulkan it cannot flatten a block whose rows lie apart.
        assert build.before
        return hidden(build.facts.program, build.plan, part, build.before)

    def write(self, part: Value, tensor: Value) -> Value:
        build, update, op = self._build, self._update, self._update.op
        if not update.indices:
            operands, attributes = self._slice()
            return build.create(op.name, [part, tensor, *operands], [tensor.type], attributes).result
        type = index_type(build.facts, update)
        each = Elementwise(build, [*self.shape[: update.batch_rank], update.depth], type)
        if all(size == 1 for size in self.shape[: update.batch_rank]):
            indices = index_list(each, self._clamped(each.inside, each.position[:-1])[0], type)
        else:
            indices = index_list(each, scatter_indices(each.inside, update, each.position[:-1]), type)
        attributes = {
            name: op.attributes[name] for name in ("dimension_map", "unique_indices") if name in op.attributes
        }
        new = build.create(op.name, [part, indices, tensor], [tensor.type], attributes, regions=1)
        body = build.plan.add_block(new, [each.type for each in op.regions[0][0].arguments])
        build.plan.create("iree_linalg_ext.yield", body.arguments[:1], into=body)
        return new.result

    def _slice(self) -> tuple[list[list[Value]], dict[str, object]]:
        op = self._update.op
        operands = [[each for each in listed if isinstance(each, Value)] for listed in slice_lists(op)]
        return operands, {name: value for name, value in op.attributes.items() if name.startswith("static_")}


def _can_inline(nest: LoopNest) -> bool:
    """Whether one element of its result is a scalar computation on elements of its inputs."""
    op = nest.op
    if (
        nest.reductions
        or len(op.results) != 1
        or sorted(map(str, nest.result_maps[0])) != sorted(map(str, range(nest.depth)))
    ):
        return False
    if not all(isinstance(index, int) or index == "0" for each in nest.maps for index in each):
        return False
    if not op.has_body:
        return op.dialect in ("arith", "math")
    body = op.regions[0][0]
    is_plain = all(each.dialect in ("arith", "math", "linalg") or each.name == "tensor.extract" for each in body.ops)
    return is_plain and len(body.arguments) == len(op.operands) and not body.arguments[-1].uses


class _Inliner:
    """Computes one element of a condition, so that a mask over the whole tensor is never made."""

    def __init__(self, inside: Builder, count: int) -> None:
        """A tensor of no more than `count` elements is read as it is."""
        self._inside, self._count, self._left = inside, count, _MOST_INLINED

    def value(self, nest: LoopNest, wanted: Value, position: Sequence[Value]) -> Value:
        """What `wanted` is for the element of the result at `position`. It is an operand, or a value in the body."""
        inside, op = self._inside, nest.op
        loops = dict(zip(nest.result_maps[0], position, strict=True))

        def operand(index: int) -> Value:
            at = [loops[each] if isinstance(each, int) else inside.size(0) for each in nest.maps[index]]
            return self._element(op.operand(index), at)

        if not op.has_body:
            return operand(op.operands.index(wanted))
        body = op.regions[0][0]
        needed = reachable([wanted], lambda each: each.home.operands if each.defining_op and each.block is body else ())
        made = {each: operand(each.index) for each in body.arguments if each in needed}
        made |= {each: self._scalar(each) for each in needed if each.block is not body}
        for inner in (each for each in body.ops if not needed.keys().isdisjoint(each.results)):
            if inner.name == "linalg.index":
                made[inner.result] = loops[inner.attribute("dim")]
            else:
                types = [each.type for each in inner.results]
                copy = inside.create(inner.name, [made[each] for each in inner.operands], types, inner.attributes)
                made |= zip(inner.results, copy.results, strict=True)
        return made[wanted]

    def _scalar(self, value: Value) -> Value:
        """A scalar that the host reads from a tensor is read by the kernel instead, so that the host need not wait."""
        op = value.defining_op
        return element_at(self._inside, op.operand(0), op.operands[1:]) if op and op.name == "tensor.extract" else value

    def _element(self, tensor: Value, position: Sequence[Value]) -> Value:
        inside, op = self._inside, tensor.defining_op
        if not is_tensor(tensor):
            return self._scalar(tensor)
        nest = loop_nest(inside.facts, op) if op else None
        is_large = elements(shape_of(inside.facts, tensor)) > self._count
        if not (
            op and nest and self._left and is_large and _can_inline(nest) and (nest.is_copy or len(tensor.uses) == 1)
        ):
            return element_at(inside, tensor, position)
        self._left -= 1
        if op.has_body:
            return self.value(nest, op.regions[0][0].ops[-1].operand(0), position)
        assert tensor.type.element
        operands = [self.value(nest, each, position) for each in op.operands]
        return inside.create(op.name, operands, [tensor.type.element], op.attributes).result
