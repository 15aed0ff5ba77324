"""The values and buffers in each AD region that depend on its active arguments.

facts[Activity, value]            # the regions around `value` in which it is active, outermost first
is_active(facts, buffer, region)  # also for a buffer that the region captures

A value computed from an active one is active, and so is a buffer that may receive one at any time in the region.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from functools import partial
from typing import Any, Literal, NamedTuple

from analyses._bits import Bits
from analyses._pointers import facts_of, is_parameter, is_pointer
from analyses.alias import Base
from analyses.alias._sharing import sharing
from analyses.effects import Access, AccessKind, DirectEffects, footprint
from dfx import Facts, InputError, ProgramElement, ValueElement
from dfx.explorer import AD_REGIONS, RegionInput, Slot, region_inputs
from dfx.ir import Block, Op, Value
from dfx.solver import Explanation, Step

__all__ = ["Activity", "is_active"]


class _Nests:
    def __init__(self, facts: Facts) -> None:
        self.around: dict[Block | None, tuple[Op, ...]] = {None: ()}
        """The AD regions around each block, outermost first. A region's place here is its bit."""
        self.inputs: dict[Value, RegionInput] = {}
        for block in facts.program.blocks():
            op = block.parent
            self.around[block] = (*self.around[op.block], op) if op.name in AD_REGIONS else self.around[op.block]
        for region in facts.explorer.ops(*AD_REGIONS):
            self.inputs.update((entry.argument, entry) for entry in region_inputs(region))
        self.forwarded = {(flow.op, flow.operand) for flow in facts.explorer.flows}


class _Inputs(NamedTuple):
    """All that an op computes from, or only what steers it: the operands that it does not merely pass on."""

    op: Op
    which: Literal["all", "steering"]

    def __str__(self) -> str:
        return self.op.name


class _Contents(NamedTuple):
    """What is written to a base, or to any base that bears a label; None is what is written to all memory."""

    key: Hashable

    def __str__(self) -> str:
        return str(self.key) if isinstance(self.key, Base) else "memory that may be the same"


_BY_OPERAND = "has an active operand"
_ALL_CONTENTS = _Contents("everything")
_Node = Value | _Inputs | _Contents


class _Place(NamedTuple):
    scope: Op
    """The outermost AD region."""
    node: _Node

    def __str__(self) -> str:
        return str(self.node)


def _computed_from(facts: Facts, node: Value | _Inputs) -> Iterator[tuple[Value | _Inputs, str, Op]]:
    """One step back through operands, leaving out memory and what calls return."""
    nests = facts.shared(_Nests)
    if isinstance(node, _Inputs):
        op = node.op
        ends = [block.ops[-1] for region in op.regions for block in region if block.ops]
        for user in (op, *(inner for end in ends for inner in end.walk())):
            for index, operand in enumerate(user.operands):
                if node.which == "all" or (user, index) not in nests.forwarded:
                    yield operand, _BY_OPERAND, user
        return
    flows, op = facts.explorer.flows_to(node), node.home
    for flow in flows:
        if not isinstance(flow.source, Slot):
            yield flow.source, "is passed an active value", flow.op
    if entry := nests.inputs.get(node):
        if entry.shadow:
            yield entry.shadow, "has a shadow that is active further out", op
    elif node.defining_op and not facts.explorer.callee(op):
        yield _Inputs(op, "steering" if flows and not facts.explorer.entries_at(node) else "all"), "is computed by", op
    elif node.owner is node.block and (not flows or facts.explorer.entries_at(node)):
        yield _Inputs(op, "steering"), "is given by", op


class _Parameters(ProgramElement[int]):
    """One bit for each parameter that a node of a callee is computed from; all of them if memory may play a part."""

    lattice = Bits()

    def initialize(self) -> None:
        facts, node = self.shared(facts_of), self.position
        if isinstance(node, Slot):
            for flow in self.explorer.flows_to(node):
                self.inherit(_Parameters, flow.source)
            if not node.op.has_body:
                self.indicate_pessimistic_fixpoint()
        elif isinstance(node, Value) and is_parameter(self.explorer, node):
            self.join(1 << node.index)
        elif isinstance(node, _Inputs) and self.final(DirectEffects, node.op).of_kind(AccessKind.READ):
            self.indicate_pessimistic_fixpoint()
        else:
            for source, _, _ in _computed_from(facts, node):
                self.inherit(_Parameters, source)

    def update(self) -> None:
        node = self.position
        if isinstance(node, Value) and (call := node.defining_op) and (callee := self.explorer.callee(call)):
            slots = self.explorer.results(callee)
            bits = self.ask(_Parameters, slots[node.index]) if node.index < len(slots) else -1
            self.join(-1 if bits < 0 else 0)
            for index, operand in enumerate(call.operands):
                if bits >> index & 1:
                    self.join(self.ask(_Parameters, operand))


class _Writers:
    """The ops of each outermost region, by the contents that they may write."""

    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._tables: dict[Op, dict[_Contents, dict[Op, None]]] = {}

    def within(self, scope: Op) -> dict[_Contents, dict[Op, None]]:
        if scope not in self._tables:
            table: dict[_Contents, dict[Op, None]] = {}
            for state in self._facts.states(DirectEffects, scope.walk()[1:]):
                op, writes = state.op, state.answer.of_kind(AccessKind.WRITE)
                if op.name in AD_REGIONS:  # derivatives, seeds included, go to the shadows
                    shadows = (entry.shadow for entry in region_inputs(op))
                    writes += [Access(AccessKind.WRITE, on) for on in shadows if on and is_pointer(on)]
                for target in (target for access in writes for target in footprint(self._facts, access)):
                    keys = (target.base, *sharing(self._facts, target.base).labels) if target else (None,)
                    for contents in (_ALL_CONTENTS, *map(_Contents, keys)):
                        table.setdefault(contents, {})[op] = None
            self._tables[scope] = table
        return self._tables[scope]


class _Active(ProgramElement[int]):
    """One bit for each level of AD region whose active arguments a node depends on."""

    lattice = Bits()
    position: _Place

    def initialize(self) -> None:
        facts, (scope, node) = self.shared(facts_of), self.position
        if isinstance(node, _Contents):
            for op in self.shared(_Writers).within(scope).get(node, ()):
                self._depend(_Inputs(op, "all"), "may be given active data by", op)
        elif isinstance(node, _Inputs):
            for source, because, at in _computed_from(facts, node):
                self._depend(source, because, at)
            for access in self.final(DirectEffects, node.op).of_kind(AccessKind.READ):
                self._hold(access, "reads active data", node.op)
        else:
            self._initialize_value(facts, scope, node)

    def _initialize_value(self, facts: Facts, scope: Op, value: Value) -> None:
        nests = self.shared(_Nests)
        around = nests.around[value.block]
        if is_pointer(value):
            self._hold(Access(AccessKind.READ, value), "may hold active data", None)
        if not around or around[0] is not scope:  # a capture is a constant of the derivative
            return
        if (entry := nests.inputs.get(value)) and not entry.activity.startswith("const"):
            self.join(1 << (len(around) - 1), f"is an enzyme_{entry.activity} argument", around[-1])
        levels = partial(int.__and__, (1 << len(around)) - 1)
        for source, because, at in _computed_from(facts, value):
            self.inherit(_Active, _Place(scope, source), levels, because=because, at=at)
        if (call := value.defining_op) and (callee := self.explorer.callee(call)):
            slots = self.explorer.results(callee)
            bits = self.final(_Parameters, slots[value.index]) if value.index < len(slots) else -1
            used = [operand for index, operand in enumerate(call.operands) if bits >> index & 1]
            for source in [_Inputs(call, "all")] if bits < 0 else used:
                self.inherit(_Active, _Place(scope, source), levels, because="is computed by", at=call)

    def _depend(self, node: _Node, because: str, at: Op | None) -> None:
        self.inherit(_Active, _Place(self.position.scope, node), because=because, at=at)

    def _hold(self, access: Access, because: str, at: Op | None) -> None:
        facts = self.shared(facts_of)
        written = self.shared(_Writers).within(self.position.scope)
        for target in footprint(facts, access):
            keys = (None, target.base, *sharing(facts, target.base).wanted) if target else (_ALL_CONTENTS.key,)
            for contents in map(_Contents, keys):
                if contents in written:
                    self._depend(contents, because, at)


class Activity(ValueElement[int]):
    """The AD regions around a value whose active arguments it depends on, outermost first."""

    lattice = Bits()

    @classmethod
    def positions(cls, facts: Facts) -> list[Value]:
        """The values in AD regions."""
        around = facts.shared(_Nests).around
        return [value for value in facts.program.values() if around[value.block]]

    def initialize(self) -> None:
        if around := self.shared(_Nests).around[self.value.block]:
            self.inherit(_Active, _Place(around[0], self.value))

    @property
    def answer(self) -> tuple[Op, ...]:
        around = self.shared(_Nests).around[self.value.block]
        return tuple(region for level, region in enumerate(around) if self.assumed >> level & 1)

    @classmethod
    def describe(cls, facts: Facts, key: Any) -> dict[str, Any]:
        regions = facts[cls, key]
        return {"active": bool(regions), "in_regions_at": [region.location.line for region in regions]}

    @classmethod
    def explain(cls, facts: Facts, key: Any, part: Any = None) -> Explanation:
        """A chain for each region in which it is active. For a captured buffer, those are regions that use it."""
        if not isinstance(key, Value):
            raise InputError(f"activity is about values, and {key} is not one", key.location)
        around = facts.shared(_Nests).around
        users = (region for op, _ in key.uses for region in (*around[op.block], op) if region.name in AD_REGIONS)
        candidates = around[key.block] or dict.fromkeys(users)
        regions = [region for region in candidates if is_active(facts, key, region)]
        if not regions:
            reason = "no active argument reaches it" if candidates else "it is in no AD region, and none uses it"
            return Explanation(f"{key} is not active", (Step(reason),))
        chains = (facts.why(_Active, *_place_and_bit(facts, key, region)).steps for region in regions)
        headline = f"{key} is active in {', '.join(map(str, regions))}"
        # An op's own step says nothing that the step before it, of its result or its write, has not said.
        steps = (step for chain in chains for step in chain if not step.text.endswith(_BY_OPERAND))
        return Explanation(headline, tuple(steps))


def _place_and_bit(facts: Facts, value: Value, region: Op) -> tuple[_Place, int]:
    around = facts.shared(_Nests).around[region.regions[0][0]]
    return _Place(around[0], value), 1 << (len(around) - 1)


def is_active(facts: Facts, value: Value, region: Op) -> bool:
    """Whether `value`, or for a buffer what it holds, may depend on the active arguments of `region`."""
    if region.name not in AD_REGIONS:
        raise InputError(f"{region} is no AD region", region.location)
    Activity.locate(facts, value)  # refuses a value of another program
    place, bit = _place_and_bit(facts, value, region)
    return bool(facts[_Active, place] & bit)
