"""Effects as elements: an op has its own, those of its regions, and its callee's in the caller's terms."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

from analyses._pointers import ALLOCATIONS, is_pointer
from analyses.alias import BaseKind, PointsTo, Target, bases_of
from analyses.alias._views import own_window
from analyses.alias._windows import is_inside
from analyses.effects._own import ENDLESS, UNKNOWN, own_effects
from analyses.effects._shadows import shadow_accesses
from analyses.effects._summary import NOTHING, Access, Summaries, Summary, summary
from analyses.escape import Escape
from dfx import Annotation, Facts, OpElement
from dfx.dialects import AD_REGIONS, AccessKind, Memory, Role, Row, Runs, Slot
from dfx.ir import Block, Op, Value
from dfx.solver import ANYTHING, Explanation, Step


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
    """In terms of parameters, results and globals. Memory that stays within the function is left out."""
    if not inner.accesses:
        return inner
    accesses = []
    for access in inner.accesses:
        if access.kind is AccessKind.ALLOCATE_AUTOMATIC:
            continue
        if not isinstance(access.on, Value):
            accesses.append(access)
        elif (bases := bases_of(facts, access.on)) and all(base.kind is not BaseKind.ARGUMENT for base in bases):
            accesses += [seen for base in bases for seen in _as_seen(facts, function, access, Target(base, None))]
        elif (targets := facts[PointsTo, access.on]) is ANYTHING:
            accesses.append(Access(access.kind, Memory.ANY))
        else:
            accesses += [seen for target in targets for seen in _as_seen(facts, function, access, target)]
    return summary(accesses, inner.hazards)


def _is_local(facts: Facts, on: object) -> bool:
    """Whether `on` is new memory that stays in the region where it is made."""
    if not isinstance(on, Value):
        return False
    known = facts.shared(_known_locals)
    if on not in known:
        bases = bases_of(facts, on)
        is_new = bases is not None and [*bases] == [(BaseKind.ALLOCATION, on)]
        known[on] = is_new and not facts[Escape, on].leaves(on.block.parent)
    return known[on]


def _known_locals(facts: Facts) -> dict[Value, bool]:
    return {}


def _as_seen(facts: Facts, function: Op, access: Access, target: Target) -> Iterator[Access]:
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


def _unless_it_calls(facts: Facts, op: Op) -> Summary | None:
    """The direct effects of an op that has no callee."""
    if (found := (known := facts.shared(_known_effects)).get(op)) is None:
        row = facts.explorer.row(op)
        if not _callee(facts, op, row):
            found = known[op] = _with_shadows(facts, op, own_effects(facts, op, row))
    return found


def _known_effects(facts: Facts) -> dict[Op, Summary]:
    return {}


class DirectEffects(OpElement[Summary]):
    """The effects of an op without those of its regions."""

    lattice = Summaries()

    @classmethod
    def shortcut(cls, facts: Facts, key: Any) -> Summary | None:
        cls.locate(facts, key)
        return _unless_it_calls(facts, key)

    def initialize(self) -> None:
        facts, op, row = self.facts, self.op, self.explorer.row(self.op)
        own = own_effects(facts, op, row)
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
        """Op by op, because a nest with many local buffers would pass the cap before they could be left out."""
        facts = self.facts
        if not function.has_body:
            self.join(UNKNOWN, "has no body")
            return
        if function in self.explorer.recursive_functions:
            self.join(ENDLESS, "may call itself")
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
        """None where there is neither a pointer nor an AD region, as in stream IR."""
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


def first_exit(facts: Facts, block: Block) -> Op | None:
    """The first op of a block that may abort or never end, and so keep the later ones from running."""
    known = facts.shared(_known_exits)
    if block not in known:
        summaries = ((op, facts[Effects, op]) for op in block.ops)
        known[block] = next((op for op, effects in summaries if effects.may_abort or effects.may_not_terminate), None)
    return known[block]


def _known_exits(facts: Facts) -> dict[Block, Op | None]:
    return {}
