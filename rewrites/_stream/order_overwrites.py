"""Make the device keep to the order of the program's text wherever storage is overwritten or freed.

Each op of a race, as `analyses.timepoints` finds them, is made to wait for the work that it misses. With that, liveness
in the order of the text is enough to reuse storage. An asynchronous call also leaves the timepoint of its fence in a
global, for the next call that uses the module's state.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from analyses.timepoints import STATE_IN_USE, PendingWork, caller_signals, pending_before, races
from dfx import Facts, InputError, Plan, rewrite
from dfx.dialects import Role, stream
from dfx.dialects.stream import timepoints_in
from dfx.ir import Block, Op, Symbol, Value

_BRANCH, _CONDITIONAL_BRANCH, _SWITCH = "cf.br", "cf.cond_br", "cf.switch"
_GLOBAL, _LOAD, _STORE = "util.global", "util.global.load", "util.global.store"


@rewrite(repeat=False)
def order_overwrites(facts: Facts) -> Plan:
    """Make each op that overwrites or frees storage wait for the earlier work that uses it."""
    for op in facts.explorer.ops():
        if op.function and op.parent and op.parent is not op.function and timepoints_in(op.results):
            raise InputError(
                f"{op.parent.name} must first become branches, with --convert-scf-to-cf", op.parent.location
            )
    waits, signals = _Waits(facts), facts.shared(caller_signals)
    missing: dict[Op, Sequence[object]] = dict.fromkeys(signals, ())
    for race in races(facts):
        waits.plan.did(signals.get(race.op, race.op), f"{race.action}, so it now waits for earlier work that uses it")
        missing[race.op] = race.missing
    for op, work in missing.items():
        if op in signals:
            waits.signal_last(signals[op], op, work)
        else:
            waits.wait(op, work)
    waits.pass_on()
    return waits.plan


class _Waits:
    def __init__(self, facts: Facts) -> None:
        self.plan, self._facts = Plan(facts.program), facts
        self._type = facts.program.type(stream.TIMEPOINT)
        self._added: dict[object, Value] = {}
        """The timepoints for the work that had none: from before a block, or of the previous call of a function."""
        self._has_global = any(op.symbol == STATE_IN_USE for op in facts.explorer.with_role(Role.GLOBAL))

    def wait(self, op: Op, work: Sequence[object]) -> None:
        awaited = timepoints_in(op.operands)
        joined = self._join([*awaited[:1], *work], op)
        if awaited:
            self.plan.set_operand(op, op.operands.index(awaited[0]), joined)
        elif timepoints_in(op.results) and self._facts.explorer.role(op) is None:
            self.plan.rebuild(op, operands=_with_last(op, joined))
        else:  # nothing carries a timepoint there
            self._wait_on_host(joined, op)

    def signal_last(self, signal: Op, end: Op, work: Sequence[object]) -> None:
        """Signal the caller's fence just before the return `end`, once `work` is done too."""
        uses_state = bool(self._facts[PendingWork, end][STATE_IN_USE])
        if not (work or uses_state):
            return
        awaited = timepoints_in(signal.operands)
        done, fences = self._join([*awaited, *work], end), [each for each in signal.operands if each not in awaited]
        attributes = {"affinity": signal.attribute("affinity")}
        self.plan.create(stream.ChainExternal.name, [done, *fences], [], attributes, before=end, like=signal)
        self.plan.erase(signal)
        if uses_state:
            self.plan.create(_STORE, [done], [], self._state_global(), before=end)

    def pass_on(self) -> None:
        """Give each new block argument, on every branch to it, a timepoint for all the work that is under way."""
        graph, passed = self._facts.explorer.control_flow, {}
        while blocks := [each for each in self._added if isinstance(each, Block) and each not in passed]:
            for block in blocks:
                passed[block] = [edge.op for edge in graph.segment(block).predecessors]
                for branch in passed[block]:
                    if branch not in self._added:
                        pending = pending_before(self._facts, branch)
                        self._added[branch] = self._join(pending, branch)
        for branch in dict.fromkeys(branch for branches in passed.values() for branch in branches):
            self._extend(branch, [[self._added[branch]] if each in passed else [] for each in branch.successors])

    def _timepoint(self, work: object) -> Value:
        if isinstance(work, Value):
            return work
        if work not in self._added and isinstance(work, Block):
            self._added[work] = self.plan.add_argument(work, self._type)
        elif work not in self._added and isinstance(work, Op):
            first = work.regions[0][0].ops[0]
            self._added[work] = self.plan.create(_LOAD, [], [self._type], self._state_global(), before=first).result
        return self._added[work]

    def _join(self, work: Iterable[object], before: Op) -> Value:
        timepoints = list(map(self._timepoint, work))
        if len(timepoints) == 1:
            return timepoints[0]
        name = stream.Join.name if timepoints else stream.Immediate.name
        return self.plan.create(name, timepoints, [self._type], before=before).result

    def _state_global(self) -> dict[str, Symbol]:
        """The attribute that names it. It is declared when it is first needed."""
        program = self._facts.program
        if not self._has_global:
            attributes = {
                "sym_name": STATE_IN_USE,
                "sym_visibility": "private",
                "is_mutable": program.attribute("unit"),
                "type": self._type,
                "initial_value": program.attribute(f"#stream.timepoint<immediate> : {stream.TIMEPOINT}"),
            }
            self.plan.create(_GLOBAL, attributes=attributes, before=program.module.regions[0][0].ops[0])
            self._has_global = True
        return {"global": Symbol((STATE_IN_USE,))}

    def _wait_on_host(self, timepoint: Value, before: Op) -> None:
        """Through a fence, as IREE erases a `stream.timepoint.await` that gives no resource."""
        plan, program = self.plan, self._facts.program
        fence = plan.create(stream.TimepointExport.name, [timepoint], [program.type("!hal.fence")], before=before)
        forever = plan.constant(-1, program.type("i32"), before=before)
        flags = {"flags": program.attribute("0 : i64")}
        # Its status tells only of a timeout. A fence that fails ends the call by itself.
        plan.create(stream.FenceAwait.name, [forever, fence.result], [forever.type], flags, before=before)

    def _extend(self, branch: Op, extra: Sequence[Sequence[Value]]) -> None:
        """Pass further operands to each successor of a branch."""
        if branch.name == _BRANCH:
            self.plan.rebuild(branch, operands=[*branch.operands, *extra[0]])
            return
        if branch.name not in (_CONDITIONAL_BRANCH, _SWITCH):
            raise InputError(f"cannot pass a timepoint through {branch.name}", branch.location)
        selector, *operands = branch.operands
        passed = []
        for successor, more in zip(branch.successors, extra, strict=True):
            passed.append([*operands[: len(successor.arguments)], *more])
            del operands[: len(successor.arguments)]
        first, *others = passed
        attributes = {}
        if branch.name == _SWITCH:
            counts = ", ".join(str(len(each)) for each in others)
            text = f"array<i32: {counts}>" if counts else "array<i32>"
            attributes["case_operand_segments"] = self._facts.program.attribute(text)
        rest = [value for each in others for value in each]
        self.plan.rebuild(branch, operands=[selector, first, rest], attributes=attributes)


def _with_last(op: Op, timepoint: Value) -> list[Value | list[Value]]:
    """The operands of an op whose last one, the timepoint that it waits for, was left out."""
    if (sizes := op.attribute("operandSegmentSizes")) is None:
        return [*op.operands, timepoint]
    return [*([op.operand(index) for index in op.segment(number)] for number in range(len(sizes) - 1)), timepoint]
