"""The bases that each pointer may point into.

Each function is solved in its own terms, with its arguments as bases. What it returns is then a summary, which every
call translates for itself.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from analyses._pointers import is_pointer, require_pointer
from analyses.alias._sources import VIEWS, Base, BaseKind, Sources
from analyses.alias._views import own_window, viewed
from analyses.alias._windows import Window, is_fixed, plain
from analyses.escape import Escape
from analyses.formulas import Formula
from dfx import Annotation, Facts, Mark, ValueElement
from dfx.dialects import Flow, FlowKind, Node
from dfx.explorer import Explorer
from dfx.graphs import reachable
from dfx.ir import Op, Value
from dfx.solver import ANYTHING, Explanation, Lattice, Step

_MOST_BASES = 16
_MOST_WINDOWS = 4
_MOST_COMPARED = 12


class PointerTarget(NamedTuple):
    base: Base
    window: Window | None
    """Counted from the base's own pointer. None is anywhere in it."""

    def __str__(self) -> str:
        return f"{self.base} {self.window or 'anywhere'}"


def in_order(targets: Iterable[PointerTarget]) -> list[PointerTarget]:
    """The targets in text order, so that output does not depend on the order of a set."""
    return sorted(targets, key=lambda t: (t.base.op.index, t.base.site.index, t.base.kind, str(t.window)))


def _target_set(targets: Iterable[PointerTarget]) -> Any:
    """A set in its normal form: too many windows on a base widen to all of it, and too many bases to ANYTHING."""
    found = set(targets)
    if len(found) > 1:
        counts = Counter(base for base, _ in found)
        if len(counts) > _MOST_BASES:
            return ANYTHING
        wide = {base for base, window in found if window is None or counts[base] > _MOST_WINDOWS}
        found = {PointerTarget(target.base, None) if target.base in wide else target for target in found}
    return frozenset(found)


class _TargetSets(Lattice[Any]):
    """Sets of targets. The limits make it finite, so a pointer that a loop advances ends up anywhere."""

    best, worst = frozenset(), ANYTHING

    def join(self, a: Any, b: Any, /) -> Any:
        if a is ANYTHING or b is ANYTHING:
            return ANYTHING
        if a is self.best or a is b:
            return b
        return a if b is self.best or b <= a else _target_set((*a, *b))

    def parts(self, value: Any, /) -> Iterable[Any]:
        return [value] if value is ANYTHING else [frozenset([target]) for target in in_order(value)]

    def show(self, value: Any, /) -> str:
        return "anything" if value is ANYTHING else "; ".join(map(str, in_order(value))) or "nothing"


_MERGES = (FlowKind.BRANCH, FlowKind.REGION)
_MARKS = {
    "allocation": Mark("A", "allocation", "Points into an allocation", "blue"),
    "argument": Mark("P", "argument", "Points into memory that its function was passed", "orange"),
    "global": Mark("G", "global", "Points into a global", "green"),
    "mixed": Mark("M", "mixed", "May point into memory of several kinds", "pink"),
    "unknown": Mark("U", "unknown", "Points into memory that cannot be named", "grey"),
}


def bases_of(facts: Facts, pointer: Value) -> Sequence[Base] | None:
    """The bases that `pointer` may point into; None if it may point anywhere. Only merges and calls need the solver."""
    sources = facts.shared(Sources)
    flows, base = sources.of(root := require_pointer("alias", pointer))
    if flows:
        flows, base = sources.of(root := sources.root(pointer))
    if base and not flows:
        return (base,)
    targets = facts[PointsTo, root]
    return None if targets is ANYTHING else list(dict.fromkeys(target.base for target in in_order(targets)))


def root_of(facts: Facts, pointer: Value) -> Value:
    """The value that `pointer` is only a copy or a view of: one where a base starts, or where several sources meet."""
    root = facts.shared(Sources).root(require_pointer("alias", pointer))
    assert isinstance(root, Value)
    return root


def _viewed(explorer: Explorer, result: Value, targets: Any) -> Any:
    if targets is ANYTHING or not targets:
        return targets
    return _target_set(PointerTarget(base, window and viewed(explorer, result, window)) for base, window in targets)


def _merged(targets: Any) -> Any:
    """Drop the windows that depend on values, since a merge may carry them to an iteration where those differ."""
    if targets is ANYTHING or all(map(_is_lasting, targets)):
        return targets
    return _target_set(target if _is_lasting(target) else PointerTarget(target.base, None) for target in targets)


def _is_lasting(target: PointerTarget) -> bool:
    base, window = target
    return window is None or window.is_fixed or (base.kind is not BaseKind.GLOBAL and window == own_window(base.site))


def translate(inner: Window | None, parameter: Value, outer: Window | None, result: Value) -> Window | None:
    """The window of a call's `result`, from the callee's window on `parameter` and the window that was passed."""
    own = own_window(parameter)
    if inner == own or outer is None:
        return outer
    if inner is None:
        return None
    shift, moved = inner.start - own.start, inner.origin - own.origin
    if not all(map(is_fixed, (shift, moved, *inner.strides))):
        return None
    sizes = tuple(size if is_fixed(size) else Formula((result, "size", axis)) for axis, size in enumerate(inner.sizes))
    return Window(plain(outer.origin + moved), plain(outer.start + shift), sizes, inner.strides, inner.width)


class PointsTo(ValueElement[Any]):
    """The targets of a memref or pointer, or ANYTHING."""

    name = "alias"
    lattice = _TargetSets()
    _call: Flow | None = None

    @classmethod
    def applies_to(cls, value: Value) -> bool:
        return is_pointer(value)

    @classmethod
    def locate(cls, facts: Facts, key: Any) -> Hashable:
        return super().locate(facts, require_pointer(cls.name, key))

    @classmethod
    def shortcut(cls, facts: Facts, key: Any) -> Any:
        cls.locate(facts, key)
        flows, base = facts.shared(Sources).of(key)
        return frozenset([PointerTarget(base, own_window(key))]) if base and not flows else None

    @classmethod
    def claim_holds(cls, facts: Facts, value: Value, held: Mapping[Value, Any]) -> bool | None:
        """Whether `alias` is right about it and each of the latest pointers that can be used beside it."""
        from analyses.alias import alias

        block, is_available = value.block, facts.explorer.dominance.is_available
        next_op = block.ops[block.ops.index(value.home) + 1 if value.defining_op else 0]
        others = [other for other in held if other is not value and is_pointer(other) and is_available(other, next_op)]
        answers = {other: alias(facts, value, other).kind for other in others[-_MOST_COMPARED:]}
        claims = [kind in held[value].aliasing(held[other]) for other, kind in answers.items() if kind != "may"]
        return all(claims) if claims else None

    def initialize(self) -> None:
        flows, base = self.shared(Sources).of(self.value)
        if base:
            self.join(_target_set([PointerTarget(base, own_window(self.value))]))
        for flow in flows:
            if flow.kind is FlowKind.RESULT:
                self._call = flow
            elif flow.kind in VIEWS:
                self.inherit(PointsTo, flow.source, partial(_viewed, self.explorer, self.value))
            else:
                self.inherit(PointsTo, flow.source, _merged if flow.kind in _MERGES else None)

    def update(self) -> None:
        if self._call:
            returned = self.ask(PointsTo, self._call.source)
            if returned is ANYTHING:
                self.join(ANYTHING)
                return
            for target in in_order(returned):
                self.join(self._at_call(target, self._call.op))

    def _at_call(self, target: PointerTarget, call: Op) -> Any:
        (base, window), result = target, self.value
        if base.kind is BaseKind.ARGUMENT:
            passed = self.ask(PointsTo, call.operand(base.site.index))
            if passed is ANYTHING:
                return ANYTHING
            return _target_set(PointerTarget(outer, translate(window, base.site, at, result)) for outer, at in passed)
        if base.kind is BaseKind.GLOBAL:
            is_whole = window and window.is_fixed and all(map(is_fixed, window.sizes))
            return _target_set([target if is_whole else PointerTarget(base, None)])
        # An allocation that escapes only as this result is named after it, so that two calls give two allocations.
        span = self.final(Escape, base.site) if base.kind is BaseKind.ALLOCATION else None
        kind = base.kind if span and not span.captured_by and len(span.returned_as) == 1 else BaseKind.UNKNOWN
        return _target_set([PointerTarget(Base(kind, result), own_window(result))])

    @classmethod
    def describe(cls, facts: Facts, key: Any) -> dict[str, Any]:
        targets = facts[cls, key]
        return {"points_to": ["anything"] if targets is ANYTHING else list(map(str, in_order(targets)))}

    @classmethod
    def annotations(cls, facts: Facts) -> Iterator[Annotation]:
        for value in filter(is_pointer, facts.program.values()):
            targets = facts[cls, value]
            listed = [] if targets is ANYTHING else in_order(targets)
            lines = [[f"{base.kind} ", base.site, f" {window or 'anywhere'}"] for base, window in listed]
            unlisted = "Anything." if targets is ANYTHING else "Nothing: no path that can run gives it a value."
            kinds = {str(base.kind) for base, _ in listed}
            word = "mixed" if len(kinds) > 1 else next(iter(kinds), "unknown")
            yield Annotation(subject=value, title="Points into", lines=lines or [[unlisted]], mark=_MARKS[word])

    @classmethod
    def explain(cls, facts: Facts, key: Any, part: Any = None) -> Explanation:
        """A chain for each base, or for those of `part`."""
        state = facts.state(cls, key)
        headline = f"{key} points into {state}"
        if state.cut_short:
            return Explanation(headline, (Step("the budget ran out before it was solved"),))
        if state.assumed is ANYTHING:
            return Explanation(headline, _chain_to(facts, key, None))
        bases = dict.fromkeys(target.base for target in in_order(part or state.assumed))
        steps = tuple(step for base in bases for step in _chain_to(facts, key, base))
        return Explanation(headline, steps or (Step("no path that can run gives it a value"),))


def _steps_back(facts: Facts, node: Node) -> Iterator[tuple[Node, Step]]:
    for flow in facts.shared(Sources).of(node)[0]:
        if flow.kind is FlowKind.RESULT:
            returned = facts[PointsTo, flow.source]
            for base, _ in () if returned is ANYTHING else in_order(returned):
                if base.kind is BaseKind.ARGUMENT:
                    operand = flow.op.operand(base.site.index)
                    yield operand, Step(f"{operand} comes back from the callee as {node}", flow.op, node)
        yield flow.source, Step(f"{flow.source} {flow.kind.value} {node}", flow.op, node)


def _chain_to(facts: Facts, start: Node, base: Base | None) -> tuple[Step, ...]:
    """A shortest way back from `start` to where `base` comes from; for None, to where the bases became too many."""

    def leads_there(node: Node) -> bool:
        targets = facts[PointsTo, node]
        if base is None or targets is ANYTHING:
            return base is None and targets is ANYTHING
        return any(target.base == base for target in targets)

    def earlier(node: Node) -> list[Node]:
        return [source for source, _ in _steps_back(facts, node) if leads_there(source)]

    def is_origin(node: Node) -> bool:
        return base is not None and (node is base.site or facts.shared(Sources).of(node)[1] == base)

    came_from = reachable([start], lambda node: () if is_origin(node) else earlier(node))
    *_, furthest = came_from
    node = next(filter(is_origin, came_from), furthest)
    steps = [Step(f"{node} {_origin(base)}", base and base.op, node)]
    while (later := came_from[node]) is not None:
        steps.append(next(step for source, step in _steps_back(facts, later) if source == node))
        node = later
    return tuple(reversed(steps))


def _origin(base: Base | None) -> str:
    if base is None:
        return f"has more than {_MOST_BASES} bases"
    return {
        BaseKind.ALLOCATION: "is allocated",
        BaseKind.ARGUMENT: "is an argument",
        BaseKind.GLOBAL: "is the address of a global",
        BaseKind.UNKNOWN: "comes from memory or from out of sight",
    }[base.kind]
