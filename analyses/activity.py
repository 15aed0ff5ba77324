"""The values and buffers in each AD region that depend on its active arguments.

    facts[Activity, value]            # the regions around `value` in which it is active, outermost first
    is_active(facts, buffer, region)  # also for a buffer that the region captures

A value computed from an active one is active, and so is a buffer that may receive one at any time in the region.
This is forward ("varied") activity analysis, flow-insensitive in memory. It does not ask whether a value is also useful
to the result, and a value that only depends on an active condition is not active.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from functools import partial
from typing import Any, Literal, NamedTuple

from analyses._bits import BitSets
from analyses._cache import per_facts
from analyses._pointers import is_parameter, is_pointer
from analyses.alias import Base, bases_of
from analyses.alias._classes import OverlapIndex
from analyses.effects import DirectEffects, accesses_within
from analyses.effects._conflicts import bases_touched
from dfx import Facts, InputError, ProgramElement, ValueElement
from dfx.dialects import AD_REGIONS, AccessKind, RegionInput, Slot, region_inputs
from dfx.explorer import Explorer
from dfx.ir import Block, Op, Value
from dfx.solver import Explanation, Step

__all__ = ["Activity", "active_merge", "active_writer", "is_active"]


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


class _OperandsOf(NamedTuple):
    """The operands of an op and its terminators: all, or only those that steer it and that it does not pass on."""

    op: Op
    which: Literal["all", "steering"]

    def __str__(self) -> str:
        return self.op.name


class _Written(NamedTuple):
    """What is written to one group of bases of an OverlapIndex."""

    key: Hashable

    def __str__(self) -> str:
        return str(self.key) if isinstance(self.key, Base) else "memory that may be the same"


_BY_OPERAND = "has an active operand"
_Node = Value | _OperandsOf | _Written


class _Scoped(NamedTuple):
    scope: Op
    """The outermost AD region."""
    node: _Node

    def __str__(self) -> str:
        return str(self.node)


def _followed_callee(explorer: Explorer, call: Op) -> Op | None:
    """The callee, unless the row of the call describes it."""
    return None if explorer.row(call).describes_callee else explorer.callee(call)


def _computed_from(facts: Facts, node: Value | _OperandsOf) -> Iterator[tuple[Value | _OperandsOf, str, Op]]:
    """What `node` directly depends on, apart from memory and the results of calls."""
    nests = facts.shared(_Nests)
    if isinstance(node, _OperandsOf):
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
    elif node.defining_op and not _followed_callee(facts.explorer, op):
        yield (
            _OperandsOf(op, "steering" if flows and not facts.explorer.entries_at(node) else "all"),
            "is computed by",
            op,
        )
    elif node.owner is node.block and (not flows or facts.explorer.entries_at(node)):
        yield _OperandsOf(op, "steering"), "is given by", op


class _Parameters(ProgramElement[int]):
    """One bit for each parameter that a node of a callee is computed from; all of them if memory may play a part."""

    lattice = BitSets()

    def initialize(self) -> None:
        facts, node = self.facts, self.position
        if isinstance(node, Slot):
            for flow in self.explorer.flows_to(node):
                self.inherit(_Parameters, flow.source)
            if not node.op.has_body:
                self.indicate_pessimistic_fixpoint()
        elif isinstance(node, Value) and is_parameter(self.explorer, node):
            self.join(1 << node.index)
        elif isinstance(node, _OperandsOf) and self.final(DirectEffects, node.op).of_kind(AccessKind.READ):
            self.indicate_pessimistic_fixpoint()
        else:
            for source, _, _ in _computed_from(facts, node):
                self.inherit(_Parameters, source)

    def update(self) -> None:
        node = self.position
        if isinstance(node, Value) and (call := node.defining_op) and (callee := _followed_callee(self.explorer, call)):
            slots = self.explorer.results(callee)
            bits = self.ask(_Parameters, slots[node.index]) if node.index < len(slots) else -1
            self.join(-1 if bits < 0 else 0)
            for index, operand in enumerate(call.operands):
                if bits >> index & 1:
                    self.join(self.ask(_Parameters, operand))


@per_facts
def _writers(facts: Facts, scope: Op) -> OverlapIndex[Op]:
    """The ops within an outermost region, by what they may write."""
    index: OverlapIndex[Op] = OverlapIndex(facts)
    for op in scope.walk()[1:]:
        written = [access.on for access in facts[DirectEffects, op].of_kind(AccessKind.WRITE)]
        if op.name in AD_REGIONS:  # derivatives, seeds included, go to the shadows
            written += [entry.shadow for entry in region_inputs(op) if entry.shadow and is_pointer(entry.shadow)]
        for base in dict.fromkeys(base for on in written for base in bases_touched(facts, on)):
            index.add(base, op)
    return index


class _Active(ProgramElement[int]):
    """One bit for each level of AD region whose active arguments a node depends on."""

    lattice = BitSets()
    position: _Scoped

    def initialize(self) -> None:
        facts, (scope, node) = self.facts, self.position
        if isinstance(node, _Written):
            writers = _writers(facts, scope)
            for op in dict.fromkeys(op for base in writers.members(node.key) for op in writers[base]):
                self._depend(_OperandsOf(op, "all"), "may be given active data by", op)
        elif isinstance(node, _OperandsOf):
            for source, because, at in _computed_from(facts, node):
                self._depend(source, because, at)
            for access in self.final(DirectEffects, node.op).of_kind(AccessKind.READ):
                self._hold(access.on, "reads active data", node.op)
        else:
            self._initialize_value(facts, scope, node)

    def _initialize_value(self, facts: Facts, scope: Op, value: Value) -> None:
        nests = self.shared(_Nests)
        around = nests.around[value.block]
        if is_pointer(value):
            self._hold(value, "may hold active data", None)
        if not around or around[0] is not scope:  # a capture is a constant of the derivative
            return
        if (entry := nests.inputs.get(value)) and not entry.activity.startswith("const"):
            self.join(1 << (len(around) - 1), f"is an enzyme_{entry.activity} argument", around[-1])
        levels = partial(int.__and__, (1 << len(around)) - 1)
        for source, because, at in _computed_from(facts, value):
            self.inherit(_Active, _Scoped(scope, source), levels, because=because, at=at)
        if (call := value.defining_op) and (callee := _followed_callee(self.explorer, call)):
            slots = self.explorer.results(callee)
            bits = self.final(_Parameters, slots[value.index]) if value.index < len(slots) else -1
            used = [operand for index, operand in enumerate(call.operands) if bits >> index & 1]
            for source in [_OperandsOf(call, "all")] if bits < 0 else used:
                self.inherit(_Active, _Scoped(scope, source), levels, because="is computed by", at=call)

    def _depend(self, node: _Node, because: str, at: Op | None) -> None:
        self.inherit(_Active, _Scoped(self.position.scope, node), because=because, at=at)

    def _hold(self, memory: object, because: str, at: Op | None) -> None:
        writers = _writers(self.facts, self.position.scope)
        for base in bases_touched(self.facts, memory):
            for group in writers.groups(base):
                self._depend(_Written(group), because, at)


class Activity(ValueElement[int]):
    """The AD regions around a value whose active arguments it depends on, outermost first."""

    lattice = BitSets()

    @classmethod
    def positions(cls, facts: Facts) -> list[Value]:
        """The values in AD regions."""
        around = facts.shared(_Nests).around
        return [value for value in facts.program.values() if around[value.block]]

    def initialize(self) -> None:
        if around := self.shared(_Nests).around[self.value.block]:
            self.inherit(_Active, _Scoped(around[0], self.value))

    @property
    def answer(self) -> tuple[Op, ...]:  # type: ignore[override]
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
        chains = (facts.why(_Active, *_position_and_bit(facts, key, region)).steps for region in regions)
        headline = f"{key} is active in {', '.join(map(str, regions))}"
        # The step for an op's operands only repeats the one for its result or its write.
        steps = (step for chain in chains for step in chain if not step.text.endswith(_BY_OPERAND))
        return Explanation(headline, tuple(steps))


def _position_and_bit(facts: Facts, value: Value, region: Op) -> tuple[_Scoped, int]:
    around = facts.shared(_Nests).around[region.regions[0][0]]
    return _Scoped(around[0], value), 1 << (len(around) - 1)


def is_active(facts: Facts, value: Value, region: Op) -> bool:
    """Whether `value`, or for a buffer what it holds, may depend on the active arguments of `region`."""
    if region.name not in AD_REGIONS:
        raise InputError(f"{region} is not an AD region", region.location)
    Activity.locate(facts, value)  # refuses a value of another program
    place, bit = _position_and_bit(facts, value, region)
    return bool(facts[_Active, place] & bit)


def active_writer(facts: Facts, buffer: Value, region: Op) -> Op | None:
    """The first op in `region` that may write active data to `buffer`; failing that, the first that may write it."""
    known, key = facts.shared(_known_active_writers), (frozenset(bases_touched(facts, buffer)), region)
    if key not in known:  # all pointers into unknown memory have the same writers
        writes = [each for each in accesses_within(facts, region, buffer, AccessKind.WRITE) if each[0] is not region]
        writes.sort(key=lambda write: write[0].index)
        of_active_data = (
            op
            for op, access in writes
            if any(value is not access.on and is_active(facts, value, region) for value in op.operands)
        )
        known[key] = next(of_active_data, writes[0][0] if writes else None)
    return known[key]


def _known_active_writers(facts: Facts) -> dict[Hashable, Op | None]:
    return {}


def active_merge(facts: Facts, buffer: Value, region: Op) -> Op | None:
    """An op that chooses between the allocation `buffer` and others to give a pointer that is active in `region`."""
    merges = facts.shared(_active_merges)
    return merges.get((buffer, region)) or merges.get((None, region))


def _active_merges(facts: Facts) -> dict[tuple[Value | None, Op], Op]:
    """By buffer and region. None stands for every buffer."""
    merges: dict[tuple[Value | None, Op], Op] = {}
    for pointer in filter(is_pointer, Activity.positions(facts)):
        bases = bases_of(facts, pointer)
        sites = [None] if bases is None else [base.site for base in bases]
        for region in facts[Activity, pointer] if bases is None or len(bases) > 1 else ():
            for site in sites:
                merges.setdefault((site, region), pointer.home)
    return merges
