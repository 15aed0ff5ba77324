"""Effects as elements: an op has its own, those of its regions, and its callee's in the caller's terms."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from analyses._cache import per_facts
from analyses._pointers import ALLOCATIONS, USES, ends_block, is_asynchronous, is_pointer
from analyses.alias import Base, BaseKind, PointerTarget, PointsTo, bases_of
from analyses.alias._views import own_window
from analyses.alias._windows import is_inside
from analyses.effects._summary import NOTHING, Access, Summaries, Summary, summary
from analyses.escape import Escape
from dfx import Annotation, Facts, OpElement, ValueElement
from dfx.dialects import (
    AD_REGIONS,
    AccessKind,
    Apply,
    Expression,
    FlowKind,
    Hazard,
    Memory,
    MemoryEffect,
    Role,
    Row,
    Runs,
    Slot,
    Unless,
    is_reverse_mode,
    region_inputs,
)
from dfx.ir import Block, Op, Value
from dfx.solver import ANYTHING, Explanation, PotentialValues, Step

_ALWAYS_THERE = (Memory.INACCESSIBLE, Memory.DEVICE, Memory.FLOAT_ENVIRONMENT)
_UNKNOWN = summary((Access(kind, Memory.REACHABLE) for kind in USES), Hazard)
_ENDLESS = summary((), [Hazard.MAY_NOT_TERMINATE])


def _callee(facts: Facts, op: Op, row: Row) -> Op | None:
    """The function whose effects `op` has too."""
    if row.calls_on_copies:
        return facts.explorer.target(op)
    return facts.explorer.callee(op) if row.role is Role.CALL and not row.describes_callee else None


def _with_shadows(facts: Facts, op: Op, effects: Summary) -> Summary:
    shadows = shadow_accesses(facts, op, effects.accesses) if effects.accesses else ()
    return summary((*effects.accesses, *shadows), effects.hazards) if shadows else effects


def _at_call(facts: Facts, call: Op, callee: Summary) -> Summary:
    accesses = []
    for kind, on, may_exceed_view in callee.accesses:
        if isinstance(on, Value | Slot) and facts.explorer.row(call).calls_on_copies:
            continue
        if isinstance(on, Value):
            on = call.operands[on.index] if on.index < len(call.operands) else Memory.REACHABLE
        elif isinstance(on, Slot):
            on = call.results[on.number]
        accesses.append(Access(kind, on, may_exceed_view))
    return _with_shadows(facts, call, summary(accesses, callee.hazards))


def _out_of_scope(inner: Summary) -> Summary:
    kept = [access for access in inner.accesses if access.kind is not AccessKind.ALLOCATE_AUTOMATIC]
    return inner if len(kept) == len(inner.accesses) else summary(kept, inner.hazards)


def _seen_by_callers(facts: Facts, function: Op, inner: Summary) -> Summary:
    """`inner` in terms of parameters, results and globals. Memory that stays within the function is left out."""
    if not inner.accesses:
        return inner
    accesses = []
    for access in inner.accesses:
        if access.kind is AccessKind.ALLOCATE_AUTOMATIC:
            continue
        if not isinstance(access.on, Value):
            accesses.append(access)
        elif (bases := bases_of(facts, access.on)) and all(base.kind is not BaseKind.ARGUMENT for base in bases):
            accesses += [
                seen for base in bases for seen in _as_seen(facts, function, access, PointerTarget(base, None))
            ]
        elif (targets := facts[PointsTo, access.on]) is ANYTHING:
            accesses.append(Access(access.kind, Memory.ANY))
        else:
            accesses += [seen for target in targets for seen in _as_seen(facts, function, access, target)]
    return summary(accesses, inner.hazards)


@per_facts
def _is_local(facts: Facts, on: object) -> bool:
    """Whether `on` is new memory that stays in the region where it is made."""
    if not isinstance(on, Value) or list(bases_of(facts, on) or ()) != [Base(BaseKind.ALLOCATION, on)]:
        return False
    return not facts[Escape, on].leaves(on.block.parent)


def _as_seen(facts: Facts, function: Op, access: Access, target: PointerTarget) -> Iterator[Access]:
    base, kind = target.base, access.kind
    if base.kind is BaseKind.ARGUMENT:
        yield Access(kind, base.site, access.may_exceed_view or not is_inside(target.window, own_window(base.site)))
    elif base.kind is BaseKind.GLOBAL:
        yield Access(kind, base.site, True)
    elif base.kind is BaseKind.UNKNOWN or (span := facts[Escape, base.site]).captured_by:
        yield Access(kind, Memory.REACHABLE)
    else:
        slots = facts.explorer.results(function)
        yield from (Access(kind, slots[n], kind not in ALLOCATIONS) for n in span.returned_as if is_pointer(slots[n]))


@per_facts
def _unless_it_calls(facts: Facts, op: Op) -> Summary | None:
    """The direct effects of `op`; None if it has a callee."""
    row = facts.explorer.row(op)
    return None if _callee(facts, op, row) else _with_shadows(facts, op, _own_effects(facts, op, row))


class DirectEffects(OpElement[Summary]):
    """The effects of an op without those of its regions."""

    lattice = Summaries()

    @classmethod
    def shortcut(cls, facts: Facts, key: Any) -> Summary | None:
        cls.locate(facts, key)
        return _unless_it_calls(facts, key)

    def initialize(self) -> None:
        facts, op, row = self.facts, self.op, self.explorer.row(self.op)
        own = _own_effects(facts, op, row)
        self.join(own, "does so itself")
        self.join(_with_shadows(facts, op, own), "goes through a duplicated argument, and so touches its shadow")
        if callee := _callee(facts, op, row):
            self.inherit(Effects, callee, partial(_at_call, facts, op), because="calls a function that does")


class Effects(DirectEffects):
    """The Summary of an op. That of a function is what a call to it may do, in terms of its parameters."""

    @classmethod
    def shortcut(cls, facts: Facts, key: Any) -> Summary | None:
        return None if getattr(key, "regions", None) else super().shortcut(facts, key)

    def initialize(self) -> None:
        op = self.op
        if self.explorer.role(op) is Role.FUNCTION:
            self._summarize(op)
            return
        super().initialize()
        if op.regions and self.explorer.runs(op) is not Runs.NEVER:
            transfer = _out_of_scope if self.explorer.row(op).is_allocation_scope else None
            for nested in (nested for region in op.regions for block in region for nested in block.ops):
                if self.explorer.runs(nested) is not Runs.NEVER:
                    self.inherit(Effects, nested, transfer, because="holds an op that does")

    def _summarize(self, function: Op) -> None:
        """This goes op by op: the summary of a nest with many local buffers would widen before they were left out."""
        facts = self.facts
        if not function.has_body:
            self.join(_UNKNOWN, "has no body")
            return
        if function in self.explorer.recursive_functions:
            self.join(_ENDLESS, "may call itself")
        transfer = partial(_seen_by_callers, facts, function)
        found, seen = NOTHING, set[Access]()
        for op in (op for op in function.walk()[1:] if op.function is function):
            # An op that calls nothing has its answer already. Most add nothing, and those need no element.
            if (own := _unless_it_calls(facts, op)) is not None:
                new = [each for each in own.accesses if each not in seen and not _is_local(facts, each.on)]
                if not new and own.hazards <= found.hazards:
                    continue
                seen.update(new)
                found, before = self.lattice.join(found, transfer(summary(new, own.hazards))), found
                if found is before:
                    continue
            self.inherit(DirectEffects, op, transfer, because="holds an op that does")

    @classmethod
    def positions(cls, facts: Facts) -> list[Op]:
        return [op for op in facts.explorer.ops() if op.function is op or facts.explorer.runs(op) is not Runs.NEVER]

    @classmethod
    def describe(cls, facts: Facts, key: Any) -> dict[str, Any]:
        effects = facts[cls, key]
        subjects = {str(kind): list(dict.fromkeys(a.subject for a in effects.of_kind(kind))) for kind in AccessKind}
        return subjects | {"hazards": sorted(map(str, effects.hazards)), "speculatable": effects.is_safe_to_speculate}

    @classmethod
    def overview(cls, facts: Facts) -> dict[str, Any]:
        name = facts.program.function_name
        rows = [{"function": name(op), "effects": str(facts[cls, op])} for op in facts.program.functions()]
        return {"What a call may do": rows} if rows else {}

    @classmethod
    def annotations(cls, facts: Facts) -> Iterator[Annotation]:
        """A program with no pointer and no AD region, such as stream IR, gets none."""
        if not (facts.explorer.ops(*AD_REGIONS) or any(map(is_pointer, facts.program.values()))):
            return
        for state in facts.states(cls):
            effects = state.answer
            accesses = (access for kind in AccessKind for access in effects.of_kind(kind))
            lines: list[list[object]] = [[f"{each.kind.replace('_', ' ')} ", each.on] for each in accesses]
            lines += ([hazard.replace("_", " ")] for hazard in sorted(effects.hazards))
            yield Annotation(subject=state.op, title="Effects of the op", lines=lines or [["None."]])

    @classmethod
    def explain(cls, facts: Facts, key: Any, part: Any = None) -> Explanation:
        """A chain for each effect, or for `part`."""
        effects = facts[cls, key]
        steps: list[Step] = []
        for piece in [part] if part else cls.lattice.parts(effects):
            if effects.is_unknown and steps:  # all the rest follows from that
                break
            chain = super().explain(facts, key, piece).steps
            steps += [Step(f"{piece}: {step.text}", step.at, step.position) for step in chain]
        if effects == NOTHING:
            steps.append(Step("it touches no memory, ends, and is defined for all operands"))
        return Explanation(f"the effects of {key} are: {effects}", tuple(steps))


@per_facts
def first_exit(facts: Facts, block: Block) -> Op | None:
    """The first op of a block that may abort or never end, and so keep the later ones from running."""
    summaries = ((op, facts[Effects, op]) for op in block.ops)
    return next((op for op, effects in summaries if effects.may_abort or effects.may_not_terminate), None)


# The effects that an op has by itself, without its regions and its callee.


def _own_effects(facts: Facts, op: Op, row: Row) -> Summary:
    if row.runs is Runs.NEVER:
        return NOTHING
    listed = row.effects_of(op)
    of_control = _control_hazards(facts, op, row) if row.runs or row.counters or ends_block(op) else ()
    if listed == () and not (of_control or op.regions or row.role):
        return NOTHING  # most ops
    accesses, hazards = [], []
    for effect in (*(listed or ()), *of_control):
        if isinstance(effect, MemoryEffect):
            kind, on = effect.kind, effect.target(op)
            if not isinstance(on, Value):
                accesses.append(Access(kind, on))
            elif is_pointer(on):
                accesses.append(Access(kind, on, effect.may_exceed_view))
            else:  # such as a stream resource, or a vector of pointers
                accesses.append(Access(kind, Memory.REACHABLE))
            if kind in USES and on not in _ALWAYS_THERE:
                hazards.append(Hazard.MAY_BE_UNDEFINED)
        elif not isinstance(effect, Unless):
            hazards.append(effect)
        elif not _is_proved(facts, effect.condition, op):
            hazards.append(effect.hazard)
    calls_unseen = row.role is Role.CALL and not row.describes_callee and not facts.explorer.callee(op)
    if listed is None or calls_unseen or Hazard.UNKNOWN in hazards:
        accesses += [Access(kind, on, True) for on in op.operands if is_pointer(on) for kind in USES]
    elif not (is_asynchronous(op) or (op.regions and row.runs is None)):
        return summary(accesses, hazards) if accesses or hazards else NOTHING
    return summary((*_UNKNOWN.accesses, *accesses), Hazard)


def _control_hazards(facts: Facts, op: Op, row: Row) -> Iterator[Hazard | Unless]:
    """A counted loop ends if its step is positive. A parallel one with another step is undefined."""
    if row.counters:
        hazard = Hazard.MAY_NOT_TERMINATE if row.runs is Runs.LOOP else Hazard.MAY_BE_UNDEFINED
        yield from (Unless(Apply("sgt", counter.step, 0), hazard) for counter in row.counters(op))
    elif row.runs is Runs.LOOP or (op.block and ends_block(op) and facts.explorer.dominance.on_cycle(op.block)):
        yield Hazard.MAY_NOT_TERMINATE


def _is_proved(facts: Facts, condition: Expression, op: Op) -> bool:
    from analyses.ranges._element import is_proved  # many programs have no such condition

    return is_proved(facts, condition, op)


# The shadows that differentiation touches along with a pointer.


class _Duplicated:
    def __init__(self, facts: Facts) -> None:
        inputs = [entry for region in facts.explorer.ops(*AD_REGIONS) for entry in region_inputs(region)]
        self.shadows = {entry.argument: entry.shadow for entry in inputs if entry.shadow and is_pointer(entry.argument)}
        self.blocks: dict[Block | None, bool] = {}
        """The blocks within a region that may duplicate a pointer, and whether one such region is in reverse mode."""
        regions = {entry.argument.home for entry in inputs if entry.shadow and not _is_float(entry.argument)}
        for block in facts.program.blocks() if regions else ():
            if block.parent in regions or block.parent.block in self.blocks:
                reverses = block.parent in regions and is_reverse_mode(block.parent)
                self.blocks[block] = reverses or self.blocks.get(block.parent.block, False)


def _is_float(value: Value) -> bool:
    """Whether it has only floats. Any other value, even an integer or an aggregate, may hold a pointer."""
    number = value.type.element or value.type
    return not is_pointer(value) and number.text.startswith(("f", "bf", "tf", "complex"))


class _Shadows(ValueElement[Any]):
    """The shadow operands of the duplicated arguments that a pointer may be derived from."""

    lattice = PotentialValues()

    def initialize(self) -> None:
        value, duplicated = self.value, self.shared(_Duplicated)
        if value.block not in duplicated.blocks:
            return
        if shadow := duplicated.shadows.get(value):
            self.join(frozenset([shadow]) if is_pointer(shadow) else ANYTHING)
            if is_pointer(shadow):  # a region further out may duplicate the shadow in turn
                self.inherit(_Shadows, shadow)
        if (bases := bases_of(self.facts, value)) is None or (BaseKind.UNKNOWN, value) in bases:
            self.join(frozenset([Memory.REACHABLE]))  # a pointer loaded from a primal has one loaded from the shadow
        for flow in self.explorer.flows_to(value):
            for source in flow.op.operands if flow.kind is FlowKind.RESULT else [flow.source]:
                if isinstance(source, Value) and is_pointer(source):
                    self.inherit(_Shadows, source)


def shadow_accesses(facts: Facts, op: Op, accesses: Iterable[Access]) -> Sequence[Access]:
    """An access through a duplicated argument also reads and writes its shadow. A read in forward mode only reads."""
    if (reverses := facts.shared(_Duplicated).blocks.get(op.block)) is None:
        return ()
    found = []
    for done, on, _ in accesses:
        if not isinstance(on, Value) and on not in (Memory.REACHABLE, Memory.ANY):
            continue
        shadows: Any = facts[_Shadows, on] if isinstance(on, Value) else [on]
        for shadow in [Memory.ANY] if shadows is ANYTHING else shadows:
            for kind in (done,) if done is AccessKind.READ and not reverses else (AccessKind.READ, AccessKind.WRITE):
                found.append(Access(kind, shadow, isinstance(shadow, Value)))
    return found
