"""Effects as elements: an op has its own, those of its regions, and its callee's in the caller's terms."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

from analyses._pointers import facts_of, is_pointer
from analyses.alias import BaseKind, PointsTo, Target
from analyses.alias._views import own_window
from analyses.alias._windows import is_inside
from analyses.effects._own import ALLOCATIONS, ENDLESS, UNKNOWN, WRAPPER, own_effects, wrapped
from analyses.effects._shadows import shadow_accesses
from analyses.effects._summary import NOTHING, Access, AccessKind, Memory, Summaries, Summary, summary
from analyses.escape import Escape
from dfx import Facts, OpElement
from dfx.explorer import AD_REGIONS, Role, Runs, Slot
from dfx.ir import Op, Value
from dfx.solver import ANYTHING, Explanation, Step

_ALLOCATION_SCOPES = frozenset(
    {
        *("scf.for", "scf.forall", "scf.parallel", "affine.for", "affine.parallel"),
        *("memref.alloca_scope", "gpu.launch", *AD_REGIONS),
    }
)


def _callee(facts: Facts, op: Op) -> Op | None:
    return wrapped(facts.explorer, op) if op.name == WRAPPER else facts.explorer.callee(op)


def _recursive(facts: Facts) -> set[Op | None]:
    """The functions on a cycle of calls."""
    explorer = facts.explorer
    calls = [call for function in facts.program.functions() for call in explorer.calls_to(function)]
    edges = {(call.function, _callee(facts, call)) for call in (*calls, *explorer.ops(WRAPPER))}
    callers = {caller for caller, _ in edges}
    callees = {callee for _, callee in edges}
    edges = {(caller, callee) for caller, callee in edges if caller in callees and callee in callers}
    if not edges:  # networkx is slow to import
        return set()
    import networkx

    components = networkx.strongly_connected_components(networkx.DiGraph(edges))
    cyclic = {function for component in components if len(component) > 1 for function in component}
    return cyclic | {caller for caller, callee in edges if caller is callee}


def _own_by_op(facts: Facts) -> dict[Op, Summary]:
    """Both elements below need an op's own effects, and asking MLIR for them is slow."""
    return {}


def _with_shadows(facts: Facts, op: Op, effects: Summary) -> Summary:
    shadows = list(shadow_accesses(facts, op, effects.accesses)) if effects.accesses else []
    return summary((*effects.accesses, *shadows), effects.hazards) if shadows else effects


def _at_call(facts: Facts, call: Op, callee: Summary) -> Summary:
    accesses = []
    for kind, on, strays in callee.accesses:
        if isinstance(on, Value | Slot) and call.name == WRAPPER:
            continue  # its function works on copies
        if isinstance(on, Value):
            on = call.operands[on.index] if on.index < len(call.operands) else Memory.REACHABLE
        elif isinstance(on, Slot):
            on = call.results[on.number]
        accesses.append(Access(kind, on, strays))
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
        elif (targets := facts[PointsTo, access.on]) is ANYTHING:
            accesses.append(Access(access.kind, Memory.ANY))
        else:
            accesses += [seen for target in targets for seen in _as_seen(facts, function, access, target)]
    return summary(accesses, inner.hazards)


def _as_seen(facts: Facts, function: Op, access: Access, target: Target) -> Iterator[Access]:
    base, kind = target.base, access.kind
    if base.kind is BaseKind.ARGUMENT:
        yield Access(kind, base.site, access.strays or not is_inside(target.window, own_window(base.site)))
    elif base.kind is BaseKind.GLOBAL:
        yield Access(kind, base.site, True)
    elif base.kind is BaseKind.UNKNOWN or (span := facts[Escape, base.site]).captured_by:
        yield Access(kind, Memory.REACHABLE)
    else:
        slots = facts.explorer.results(function)
        yield from (Access(kind, slots[n], kind not in ALLOCATIONS) for n in span.returned_as if is_pointer(slots[n]))


class DirectEffects(OpElement[Summary]):
    """The effects of an op without those of its regions."""

    lattice = Summaries()

    def initialize(self) -> None:
        facts, op = self.shared(facts_of), self.op
        known = self.shared(_own_by_op)
        own = known.get(op) or known.setdefault(op, own_effects(facts, op))
        self.join(own, "does so itself")
        self.join(_with_shadows(facts, op, own), "goes through a duplicated argument, and so touches its shadow")
        if callee := _callee(facts, op):
            self.inherit(Effects, callee, partial(_at_call, facts, op), because="calls a function that does")


class Effects(DirectEffects):
    """The Summary of an op. That of a function is what a call to it may do, in terms of its parameters."""

    def rank(self) -> int:
        """Nested ops first, so that a nest is summed up once."""
        return -self.op.index

    def initialize(self) -> None:
        op = self.op
        if self.explorer.role(op) is Role.FUNCTION:
            self._summarize(op)
            return
        super().initialize()
        if op.regions and self.explorer.runs(op) is not Runs.NEVER:
            transfer = _out_of_scope if op.name in _ALLOCATION_SCOPES else None
            for nested in (nested for region in op.regions for block in region for nested in block.ops):
                if self.explorer.runs(nested) is not Runs.NEVER:
                    self.inherit(Effects, nested, transfer, because="holds an op that does")

    def _summarize(self, function: Op) -> None:
        """Op by op, because a nest with many local buffers would pass the cap before they could be left out."""
        facts = self.shared(facts_of)
        if not function.has_body:
            self.join(UNKNOWN, "has no body")
            return
        if function in self.shared(_recursive):
            self.join(ENDLESS, "may call itself")
        transfer = partial(_seen_by_callers, facts, function)
        for op in function.walk()[1:]:
            if op.function is function:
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
