"""The copies that a program needs, but that IREE's clean-up after refinement could take away.

That clean-up drops a clone between equal lifetimes when the source value has no later use, whatever else holds its
storage, and it reads a copy of a copy from the first source, at the later time. So the storage analysis is asked what
would happen if no copy moved a byte. Where a write would then destroy something, the copies around its buffer must
stay.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from analyses.storage import Handles, overwrites
from analyses.usage import Lifetime, StorageGroups, is_resource
from dfx import Facts
from dfx.dialects import Dialect, FlowKind, Node, Role, passes, stream
from dfx.explorer import Explorer
from dfx.graphs import reachable
from dfx.ir import Op, Value

_Link = tuple[Node, Node]
_WHOLE_COPIES = (stream.Clone.name, stream.Transfer.name)


class Endangered(NamedTuple):
    copy: Op
    follows_copy: bool
    """Whether its source may be the result of another copy."""
    feeds_copy: bool
    """Whether its result may be the source of another copy."""


def endangered_copies(facts: Facts, lifetime: Callable[[Node], Lifetime]) -> list[Endangered]:
    """The clones and transfers to protect, if each resource gets its `lifetime`."""
    explorer = facts.explorer
    copies = [op for op in explorer.ops(*_WHOLE_COPIES) if lifetime(op.result) is not Lifetime.STAGING]
    if not copies:
        return []
    assumed = facts.with_dialects(_as_casts(explorer, copies))
    writes = assumed.shared(Handles).writes
    # Each flow is a copy once usage is refined, or a write, or keeps a buffer as it is.
    copied: list[_Link] = [(op.operand(0), op.result) for op in copies]
    copied += [(cut.source, cut.target) for cut in facts.shared(StorageGroups).cuts]
    kept: list[_Link] = []
    for source, target, kind, op, _ in explorer.flows:
        if op.name == stream.Cast.name and lifetime(source) is not lifetime(target):
            copied.append((source, target))
        elif (is_resource(source) or is_resource(target)) and not (kind is FlowKind.TIE and op in writes):
            kept.append((source, target))
    hit = _reached((each.write.value for each in overwrites(assumed)), [*kept, *_reversed(kept)])
    # Folding sees through branches and selects, but not through calls and globals.
    local = [link for link in kept if _is_within_function(*link)]
    after_copy = _reached((target for _, target in copied), local)
    before_copy = _reached((source for source, _ in copied), _reversed(local))
    is_copy_of = _copies_of(lifetime, copied, kept)
    restoring, found = set(_restoring(explorer)), []
    for op in copies:
        source, result = op.operand(0), op.result
        candidate = Endangered(op, source in after_copy, result in before_copy)
        on_one_device = len(set(transfer.affinities)) == 1 if (transfer := stream.Transfer.match(op)) else True
        may_go = on_one_device and lifetime(source) is lifetime(result) is not Lifetime.CONSTANT
        may_be_passed_over = candidate.feeds_copy and lifetime(source) is not Lifetime.CONSTANT
        may_fold = candidate.follows_copy and (on_one_device or source.defining_op is not None)
        if (
            op in restoring
            or (source in hit and (may_go or may_be_passed_over))
            or (result in hit and (may_go or (may_fold and result in is_copy_of(lifetime(result)))))
        ):
            found.append(candidate)
    return found


def _as_casts(explorer: Explorer, copies: Collection[Op]) -> Dialect:
    """Rows by which these copies only give their source a new name."""
    dropped, as_cast, rows = set(copies), passes(FlowKind.CAST, 0), {}
    for op in {op.name: op for op in copies}.values():
        row = explorer.row(op)
        rows[op.name] = replace(
            row,
            flows=lambda op: as_cast(op) if op in dropped else (),
            effects=lambda op, row=row: () if op in dropped else row.effects_of(op),  # type: ignore[misc]
        )
    return Dialect("stream", rows)


def _copies_of(
    lifetime: Callable[[Node], Lifetime], copied: list[_Link], kept: list[_Link]
) -> Callable[[Lifetime], Collection[Node]]:
    """For each lifetime, the resources that copies connect with a source that has it."""
    links = [*copied, *kept, *_reversed(copied), *_reversed(kept)]
    return cache(lambda wanted: _reached((source for source, _ in copied if lifetime(source) is wanted), links))


def _reached(starts: Iterable[Node], links: Iterable[_Link]) -> Collection[Node]:
    successors = defaultdict(list)
    for source, target in links:
        successors[source].append(target)
    return reachable(starts, successors.__getitem__).keys()


def _reversed(links: Iterable[_Link]) -> list[_Link]:
    return [(target, source) for source, target in links]


def _is_within_function(source: Node, target: Node) -> bool:
    return isinstance(source, Value) and isinstance(target, Value) and source.function is target.function


def _restoring(explorer: Explorer) -> Iterator[Op]:
    """The copies that give a global its old value back. Without them IREE takes the store to change nothing."""
    for slot in filter(is_resource, map(explorer.storage, explorer.with_role(Role.GLOBAL))):
        stores, loads = explorer.flows_to(slot), {flow.op for flow in explorer.flows_from(slot)}
        for store in stores if len(stores) > 1 else ():
            chain = [store.op, store.op.operand(0).home]
            while chain[-1].name in (stream.Cast.name, *_WHOLE_COPIES) and chain[-1] not in chain[:-1]:
                chain.append(chain[-1].operand(0).home)
            if chain[-1] in loads:
                yield from [op for op in chain if op.name in _WHOLE_COPIES][:1]
