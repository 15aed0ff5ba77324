"""What an op does by itself, leaving out its regions and its callee: its row, with the conditions in it decided."""

from __future__ import annotations

from collections.abc import Iterator

from analyses._pointers import is_asynchronous, is_pointer
from analyses.effects._summary import NOTHING, Access, Summary, summary
from dfx import Facts
from dfx.dialects import AccessKind, Apply, Expression, Hazard, Memory, MemoryEffect, Role, Row, Runs, Unless
from dfx.ir import Op, Value

_USES = (AccessKind.READ, AccessKind.WRITE, AccessKind.FREE)
_ALWAYS_THERE = (Memory.INACCESSIBLE, Memory.DEVICE, Memory.FLOAT_ENVIRONMENT)
UNKNOWN = summary((Access(kind, Memory.REACHABLE) for kind in _USES), Hazard)
ENDLESS = summary((), [Hazard.MAY_NOT_TERMINATE])


def own_effects(facts: Facts, op: Op, row: Row) -> Summary:
    if row.runs is Runs.NEVER:
        return NOTHING
    listed = row.effects_of(op)
    of_control = _of_control(facts, op, row) if row.runs or row.counters or _ends_block(op) else ()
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
            if kind in _USES and on not in _ALWAYS_THERE:
                hazards.append(Hazard.MAY_BE_UNDEFINED)
        elif not isinstance(effect, Unless):
            hazards.append(effect)
        elif not _is_proved(facts, effect.condition, op):
            hazards.append(effect.hazard)
    calls_unseen = row.role is Role.CALL and not row.describes_callee and not facts.explorer.callee(op)
    if listed is None or calls_unseen or Hazard.UNKNOWN in hazards:
        accesses += [Access(kind, on, True) for on in op.operands if is_pointer(on) for kind in _USES]
    elif not (is_asynchronous(op) or (op.regions and row.runs is None)):
        return summary(accesses, hazards) if accesses or hazards else NOTHING
    return summary((*UNKNOWN.accesses, *accesses), Hazard)


def _ends_block(op: Op) -> bool:
    return op.block is not None and op is op.block.ops[-1]


def _of_control(facts: Facts, op: Op, row: Row) -> Iterator[Hazard | Unless]:
    """A loop ends if it counts forward. A parallel one that does not is undefined."""
    if row.counters:
        hazard = Hazard.MAY_NOT_TERMINATE if row.runs is Runs.LOOP else Hazard.MAY_BE_UNDEFINED
        yield from (Unless(Apply("sgt", counter.step, 0), hazard) for counter in row.counters(op))
    elif row.runs is Runs.LOOP or (op.block and _ends_block(op) and facts.explorer.dominance.on_cycle(op.block)):
        yield Hazard.MAY_NOT_TERMINATE


def _is_proved(facts: Facts, condition: Expression, op: Op) -> bool:
    from analyses.ranges._questions import is_proved  # many programs have no such condition

    return is_proved(facts, condition, op)
