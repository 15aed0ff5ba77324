"""Why a resource has a bit: a shortest chain of flows and copies, from the value to the op that set it."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from analyses.usage._bits import CONSTANT, EXTERNAL, GLOBAL, STAGING, Lifetime, Usage, decide
from analyses.usage._groups import Group, Storage
from analyses.usage._passages import Passage
from dfx import Facts, InputError
from dfx.explorer import BoundaryKind, FlowKind, Node, Slot
from dfx.ir import Op
from dfx.solver import Explanation, Step

if TYPE_CHECKING:
    from analyses.usage._elements import ResourceUsage

_DECIDING = {
    Lifetime.EXTERNAL: EXTERNAL,
    Lifetime.STAGING: STAGING,
    Lifetime.CONSTANT: CONSTANT,
    Lifetime.VARIABLE: GLOBAL,
}
_VERBS = {
    "stream.tensor.export": "is exported",
    "stream.tensor.import": "is imported",
    "util.global.load": "is loaded from a global",
    "util.global.store": "is stored to a global",
}


class _Evidence:
    """The seeds and links of a program, by node."""

    def __init__(self, facts: Facts) -> None:
        storage = facts.shared(Storage)
        self.seeds: dict[Node, list[tuple[int, str | None, Op]]] = {}
        self.links: dict[Node, list[Passage]] = {}
        for node, bits, op in storage._seeds:
            self.seeds.setdefault(node, []).append((bits, _VERBS.get(op.name), op))
        for node, boundary, op in storage._seeds.boundaries():
            where = "code out of sight" if boundary is BoundaryKind.UNKNOWN_OP else boundary.value
            self.seeds.setdefault(node, []).append((EXTERNAL, f"is shared with {where}", op))
        for source, target, kind, op, _ in storage._links:
            verb = "has the type of" if kind is FlowKind.VIEW and "subview" not in op.name else kind.value
            self.links.setdefault(source, []).append(Passage(source, target, op, verb, False))
            self.links.setdefault(target, []).append(Passage(target, source, op, verb, True))


def explain_usage(
    facts: Facts, kind: type[ResourceUsage], key: Any, part: Any, into: Callable[[Group], Iterable[Passage]]
) -> Explanation:
    state = facts.state(kind, key)
    node = key.members[0] if isinstance(key, Group) else key
    group = facts.shared(Storage).group_of(node)
    if state.cut_short:
        return Explanation(f"{node} has no known usage", (Step("the budget ran out before it was solved", None, node),))
    if part is not None:
        bit = _named_bit(part)
        headline = f"{node} {'has' if bit in state.answer else 'does not have'} the bit {bit.labels[0]}"
    else:
        deciding = _DECIDING.get(group.declared, 0) if group.declared else decide(state.assumed, group.written)[1]
        bit = next(iter(Usage(deciding & state.assumed)), Usage(0))
        reason = f"decided by the bit {bit.labels[0]}" if bit else "no bit asks for more"
        headline = f"{node} is {state.lifetime}: {'its type says so' if group.declared and not bit else reason}"
    headline += f" (usage: {state.answer})"
    if bit and bit in state.answer:
        return Explanation(headline, _chain(facts, kind, node, bit, into))
    steps = [Step(f"{node} is defined", _definer(node), node)]
    if part is None and group.written and state.assumed & CONSTANT:
        steps += _chain(facts, kind, node, Usage.MUTATED, into)
        headline += "; it is written in place, so it cannot be constant"
    return Explanation(headline, tuple(steps))


def _named_bit(part: object) -> Usage:
    if not isinstance(part, int) or part not in list(Usage):
        raise InputError(f"{part} is not one usage bit")
    return Usage(part)


def _definer(node: Node) -> Op:
    return node.op if isinstance(node, Slot) else node.defining_op or node.block.parent


def _chain(
    facts: Facts, kind: type[ResourceUsage], start: Node, bit: Usage, into: Callable[[Group], Iterable[Passage]]
) -> tuple[Step, ...]:
    storage, evidence = facts.shared(Storage), facts.shared(_Evidence)
    arrivals: dict[Node, Passage | None] = {start: None}
    crossings: dict[Node, list[Passage]] = {}
    opened: set[Group] = set()
    queue = deque([(start, 0)])
    declared: tuple[Node, int] | None = None
    while queue:
        node, depth = queue.popleft()
        # A cast to `external` is there for the export right behind it, and the export is the better answer.
        if declared and depth > declared[1] + 1:
            break
        for bits, verb, op in evidence.seeds.get(node, ()):
            if bits & bit:
                return (*_path(node, arrivals), Step(f"{node} {verb or f'gets {bit.labels[0]}'}", op, node))
        if not declared and bit == EXTERNAL and storage._seeds.declared(node) is Lifetime.EXTERNAL:
            declared = node, depth
        if (group := storage.group_of(node)) not in opened:
            opened.add(group)
            for passage in into(group):
                if passage.mask & bit & facts.state(kind, passage.giver).assumed:
                    crossings.setdefault(passage.taker, []).append(passage)
        for passage in (*crossings.get(node, ()), *evidence.links.get(node, ())):
            if passage.giver not in arrivals:
                arrivals[passage.giver] = passage
                queue.append((passage.giver, depth + 1))
    if declared is None:  # only a written-in-place group can lack the bit that was asked for
        return ()
    node = declared[0]
    return (*_path(node, arrivals), Step(f"{node} is declared external", _definer(node), node))


def _path(end: Node, arrivals: dict[Node, Passage | None]) -> Iterator[Step]:
    passages = []
    while passage := arrivals[end]:
        passages.append(passage)
        end = passage.taker
    for taker, giver, op, verb, forward, _ in reversed(passages):
        source, target = (_named(node, op) for node in ((giver, taker) if forward else (taker, giver)))
        yield Step(f"{source} {verb} {target}", op, taker)


def _named(node: Node, seen_from: Op) -> str:
    if isinstance(node, Slot) or node.function is None or node.function is seen_from.function:
        return str(node)
    return f"{node} of @{node.function.symbol}"
