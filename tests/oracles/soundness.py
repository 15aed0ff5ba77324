"""Watches a run, and raises Contradiction at the first thing that an analysis said could not happen."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cache

import dfx
from analyses import alias, alignment, ranges
from analyses.activity import is_active
from analyses.constants import Constant, Reachable
from analyses.effects import Effects, conflicts
from analyses.escape import Escape
from dfx.dialects import Memory
from dfx.interpreter import Observer, Trap, run
from dfx.interpreter import _integers as integers
from dfx.interpreter._floats import Dual, plain
from dfx.interpreter._memory import View
from dfx.ir import Block, Op, Value
from dfx.solver import ANYTHING

NEIGHBOURS = 12  # how many earlier values or ops each new one is compared with


class Contradiction(AssertionError):
    """Its arguments are the kind of claim, and what it was about."""


class Claims:
    """Every answer that is checked. A subclass that overrides one is an unsound variant."""

    def __init__(self, program):
        self.facts = dfx.solve(program)
        for name in vars(Claims):
            if not name.startswith("_"):
                setattr(self, name, cache(getattr(self, name)))

    def range(self, value):
        return self.facts[ranges.IntegerRange, value]

    def alignment(self, value):
        return self.facts[alignment.Alignment, value]

    def constant(self, value):
        return self.facts[Constant, value]

    def can_run(self, op):
        return self.facts[Reachable, op]

    def is_not_negative(self, value):
        return ranges.is_not_negative(self.facts, value)

    def runs_at_least_once(self, op):
        return ranges.runs_at_least_once(self.facts, op)

    def division_cannot_trap(self, op):
        return ranges.division_cannot_trap(self.facts, op)

    def alias(self, a, b):
        return str(alias.alias(self.facts, a, b).kind)

    def same_elements(self, a, b):
        return alias.same_elements(self.facts, a, b)

    def outlives(self, value, op):
        return self.facts[Escape, value].leaves(op) is not None

    def effects(self, op):
        return self.facts[Effects, op]

    def conflict(self, a, b):
        return conflicts(self.facts, a, b)

    def is_active(self, value, region):
        return is_active(self.facts, value, region)


@dataclass
class Running:
    """An op that has started and not ended."""

    op: Op
    values: dict
    first_event: int
    first_definition: int
    blocks: int = 0
    confined: list = field(default_factory=list)
    """The buffers that are said not to outlive this run of its region."""


class Watcher(Observer):
    def __init__(self, claims, checked):
        self.claims, self.checked = claims, checked
        self.running, self.events, self.definitions = [], [], []
        self.finished = []
        """The ops that touched memory: each with its call's values, and what it did."""
        self.retired = {}
        self.makers = {}
        """For each buffer that an op made, the values of the call that ran the op."""

    def expect(self, holds, claim, *about):
        self.checked[claim] += 1
        if not holds:
            raise Contradiction(claim, *map(str, about))

    def defined(self, value, values):
        held = values[value]
        if isinstance(plain(held), int | float) and (constant := self.claims.constant(value)) is not ANYTHING:
            expected = -constant if isinstance(constant, bool) else constant  # the interpreter's true is -1
            self.expect(plain(held) == expected, "constant", value, held)
        if isinstance(plain(held), int):
            self.expect(held in self.claims.range(value), "range", value, held)
            self.expect(held % self.claims.alignment(value) == 0, "alignment", value, held)
            if self.claims.is_not_negative(value):
                self.expect(held >= 0, "not negative", value, held)
        elif isinstance(view := plain(held), View):
            self.definitions.append((value, held, values))
            self.check_aliases(value, values)
            self.check_escape(value, view, values)
        elif isinstance(held, Dual):
            self.check_activity(value, held, values)

    def effect(self, kind, buffer, bytes):
        if not buffer.is_shadow:  # the shadow of a buffer made within a region has no name in the program
            self.events.append((kind, buffer, bytes))
            if kind == "allocate" and self.running:
                self.makers[buffer] = self.running[-1].values
            if buffer in self.retired:
                self.expect(False, "escape", *self.retired[buffer])

    def entered(self, place, values):
        if isinstance(place, Op):
            self.running.append(Running(place, values, len(self.events), len(self.definitions)))
            self.expect(self.claims.can_run(place), "runs", place)
            if self.claims.division_cannot_trap(place):
                self.check_division(place, values)
        elif self.running:
            self.running[-1].blocks += 1

    def left(self, place, values):
        if isinstance(place, Block):
            if self.running and not place.successors:
                self.retired |= {buffer: (value, place.parent) for buffer, value in self.running[-1].confined}
                self.running[-1].confined.clear()
            return
        ended = self.running.pop()
        if place.regions and self.claims.runs_at_least_once(place):
            self.expect(ended.blocks, "runs at least once", place)
        if events := self.events[ended.first_event :]:
            self.check_effects(ended, events)
            self.check_conflicts(ended, events)

    def stopped(self, function, trap):
        if trap == "out of fuel":  # the generator's other loops are short
            self.expect(self.claims.effects(function).may_not_terminate, "terminates", function)
            return
        for op in (function, *(running.op for running in self.running)):
            if trap == "assertion":
                self.expect(self.claims.effects(op).may_abort, "does not abort", op)
            self.expect(not self.claims.effects(op).is_safe_to_speculate, "safe to speculate", op, trap)

    def check_division(self, op, values):
        try:
            integers.binary(op.name[6:], *(values[operand] for operand in op.operands), integers.width(op.result.type))
        except Trap:
            self.expect(False, "cannot trap", op)
        self.expect(True, "cannot trap")

    def check_aliases(self, value, values):
        block, dominance = value.block, self.claims.facts.explorer.dominance
        next_op = block.ops[block.ops.index(value.owner) + 1 if value.defining_op else 0]
        others = [other for other, held in values.items() if isinstance(plain(held), View) and other is not value]
        for other in [other for other in others if dominance.is_available(other, next_op)][-NEIGHBOURS:]:
            a, b = plain(values[value]), plain(values[other])
            if (answer := self.claims.alias(value, other)) != "may":
                self.expect(answer in a.aliasing(b), answer, value, other)
            if answer == "must" and self.claims.same_elements(value, other):
                same = (a.buffer, a.sizes, a.addresses()) == (b.buffer, b.sizes, b.addresses())
                self.expect(same, "same elements", value, other)

    def check_escape(self, value, view, values):
        if view.buffer in self.retired:
            self.expect(False, "escape", *self.retired[view.buffer], value)
        if view.buffer.origin is value.defining_op:
            around = [running for running in self.running[:-1] if running.values is values]
            scopes = [(running, running.op) for running in around]
            if len(around) + 1 < len(self.running):
                scopes.append((self.running[-len(around) - 2], value.function))
            for running, op in scopes:
                if not self.claims.outlives(value, op):
                    self.checked["escape"] += 1
                    running.confined.append((view.buffer, value))

    def regions(self):
        """The AD regions that are running, by tag."""
        return [running for running in self.running if running.op.name == "enzyme.fwddiff_region"]

    def check_activity(self, value, held, values):
        while isinstance(held, Dual):
            if (region := self.regions()[held.tag]).values is values:
                self.expect(self.claims.is_active(value, region.op), "activity", value)
            held = held.primal

    def views_of(self, held, values):
        """A function that a region calls has no name for a shadow, so there a memref stands for its shadows too."""
        if not isinstance(held, Dual):
            return [held]
        regions = self.regions()
        is_a_callers = held.tag < len(regions) and regions[held.tag].values is not values
        return self.views_of(held.primal, values) + (self.views_of(held.tangent, values) if is_a_callers else [])

    def check_effects(self, ended, events):
        op, named, summary = ended.op, defaultdict(list), self.claims.effects(ended.op)
        for value, held, values in self.definitions[ended.first_definition :]:
            named[value] += self.views_of(held, values) if values is ended.values else []
        for on in {access.on for access in summary.accesses}:
            if on in ended.values and not op.contains(on.block.ops[0]):
                named[on] += self.views_of(ended.values[on], ended.values)
        made = {buffer for kind, buffer, _ in events if kind == "allocate"}
        returned = {view.buffer for result in op.results for view in named[result]}
        for kind, buffer, bytes in set(events):
            if buffer in made and self.makers[buffer] is not ended.values and buffer not in returned:
                continue  # a callee's own memory
            is_automatic = (kind, buffer.kind) == ("allocate", "automatic")
            if (
                buffer.kind == "automatic"
                and buffer.freed
                and (is_automatic or self.makers[buffer] is not ended.values)
            ):
                continue  # its scope ended within the op
            name = "allocate_automatic" if is_automatic else kind
            covered = any(self.covers(each, named, buffer, bytes) for each in summary.accesses if each.kind == name)
            self.expect(covered, kind, op, buffer.origin, summary)

    def covers(self, access, named, buffer, bytes):
        if access.on is Memory.REACHABLE and buffer.kind in ("heap", "automatic"):
            span = self.claims.facts[Escape, buffer.origin.result]
            return bool(span.captured_by or span.returned_as)
        if not isinstance(access.on, Value):
            return isinstance(access.on, Memory) or access.on is buffer.origin
        is_whole = access.may_exceed_view or access.kind not in ("read", "write")
        return any(
            view.buffer is buffer and (is_whole or view.covered_bytes() >= set(bytes)) for view in named[access.on]
        )

    def check_conflicts(self, ended, events):
        touched = {(buffer, byte, kind == "read") for kind, buffer, bytes in set(events) for byte in bytes}
        for op, values, earlier in self.finished[-NEIGHBOURS:]:
            if values is ended.values and not ended.op.contains(op) and not op.contains(ended.op):
                clash = ((buffer, byte, other) for buffer, byte, reads in touched for other in (False, not reads))
                if not earlier.isdisjoint(clash):
                    self.expect(self.claims.conflict(op, ended.op), "conflict", op, ended.op)
        self.finished.append((ended.op, ended.values, touched))


def check(generator, claims=Claims, runs=3):
    """Runs one generated program a few times, and counts the claims of each kind that were put to the test."""
    program, checked = dfx.parse(generator.program()), Counter()
    answers = claims(program)
    for _ in range(runs):
        watcher = Watcher(answers, checked)
        if trap := run(program, "@main", generator.arguments(), observer=watcher).trap:
            watcher.stopped(program.function("@main"), trap)
    return checked
