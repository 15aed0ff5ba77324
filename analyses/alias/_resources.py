"""Whether two stream resources share storage, from the facts of `analyses.storage`."""

from __future__ import annotations

from collections.abc import Collection

from analyses.alias._windows import Alias
from analyses.formulas import Formula, formula_of
from analyses.sizes import size_of
from analyses.storage import Arguments, ByteAccess, Origins, owner_of
from dfx import Facts
from dfx.dialects import FlowKind, Node, Slot, stream
from dfx.graphs import reachable
from dfx.ir import Value

_SAME_BYTES = (FlowKind.TIE, FlowKind.CAST, FlowKind.REGION, FlowKind.BRANCH)


def resource_alias(facts: Facts, a: Value, b: Value) -> tuple[Alias, tuple[object, ...]]:
    """The answer, and the words of its reason. A write in place leaves a buffer the storage that it was."""
    (base, start), (other_base, other_start) = _anchor(facts, a), _anchor(facts, b)
    if base is other_base:
        one = ByteAccess(a.home, 0, start=start, length=size_of(facts, a))
        other = ByteAccess(b.home, 0, start=other_start, length=size_of(facts, b))
        if start == other_start and one.length == other.length:
            return Alias.MUST, ("they are the same bytes of", base)
        if not one.may_overlap(other):
            return Alias.NO, ("they cover different bytes of", base)
        if all(each and each.number is not None for each in (start, other_start, one.length, other.length)):
            return Alias.PARTIAL, ("they share some but not all of their bytes in", base)
        return Alias.MAY, ("they may overlap in", base)
    if not (facts[Origins, a].is_finite and facts[Origins, b].is_finite):
        return Alias.MAY, ("the budget ran out",)
    left, right = _sources(facts, a), _sources(facts, b)
    if common := sorted((each for each in left if each in right), key=_place):
        return Alias.MAY, ("both may have the storage of", common[0])
    # An argument was there before the call, so it is nothing that the call has allocated. Other foreign storage may be.
    foreign = [sorted((each for each in side if _is_foreign(facts, each)), key=_place) for side in (left, right)]
    for value, own in zip((a, b), foreign, strict=True):
        for each in own:
            if all(foreign) or each not in facts.shared(Arguments).lent or each not in facts[Origins, value]:
                return Alias.MAY, (value, "may have the storage of", each, "which is not the module's own")
            if any(isinstance(origin, Slot) for origin in (*left, *right)):
                return Alias.MAY, ("a caller may pass the buffer of a global as", each)
    return Alias.NO, (a, "and", b, "have different origins")


def _anchor(facts: Facts, value: Value) -> tuple[Value, Formula]:
    """The earliest value of its function that it is sure to be a part of, and its offset in that."""
    explorer, start, seen = facts.explorer, Formula(), {value}
    while not explorer.entries_at(value):
        flows = [flow for flow in explorer.flows_to(value) if flow.kind is not FlowKind.TIE or not flow.op.regions]
        if len(flows) != 1 or not isinstance(source := flows[0].source, Value) or source in seen:
            break
        if view := stream.Subview.match(flows[0].op):
            start += formula_of(facts, view.offset)
        elif flows[0].kind not in _SAME_BYTES:
            break
        seen.add(value := source)
    return value, start


def _sources(facts: Facts, value: Value) -> Collection[Node]:
    """Its origins, and those of all that is stored in the globals among them."""

    def stored(node: Node) -> list[Node]:
        stores = facts.explorer.flows_to(node) if isinstance(node, Slot) else ()
        return [origin for store in stores for origin in facts[Origins, store.source]]

    return reachable(facts[Origins, value], stored).keys()


def _is_foreign(facts: Facts, origin: Node) -> bool:
    """Whether it may be storage that also has another origin. A slice of a slab may be."""
    if isinstance(origin, Slot):
        return origin.role != "global" or facts.explorer.is_open(origin.op) or "initial_value" in origin.op.attributes
    is_new = origin.defining_op is not None and owner_of(facts.explorer, origin) is None
    return not is_new or origin.home.name == stream.Subview.name


def _place(node: Node) -> tuple[int, int]:
    return (node.op.index, node.number) if isinstance(node, Slot) else (node.home.index, node.index)
