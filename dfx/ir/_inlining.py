"""Moves the code of a region to the place of an op. It works on handles of the bindings."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from dfx.ir._bindings import ir, is_known_dialect
from dfx.ir._errors import EditError
from dfx.ir._guards.disguise import real_name

_BRANCH = "cf.br"
# Terminators that have no successor, and yet do not leave their region for the op around it.
_NOT_RETURNING = frozenset(["llvm.unreachable", "llvm.resume", "ub.unreachable", "util.unreachable"])


class Inlined(NamedTuple):
    results: list[Any]
    """The values that stand for the results of the op."""
    exits: list[Any]
    """The terminators that left the region, which have to be erased."""
    branches: list[Any] | None
    """If the op's block was split, the new branches to its second half, whose arguments are `results`."""


def inline_blocks(blocks: list[Any], op: Any, is_erased: Callable[[Any], bool]) -> Inlined:
    """Put the code of `blocks` ahead of `op`.

    The entry block stays where it is, empty. A terminator that the plan has erased does not count.
    """
    bodies = [[each.operation for each in block if not is_erased(each.operation)] for block in blocks]
    if not all(bodies):
        raise EditError("a block to inline has no terminator")
    exits = [body[-1] for body in bodies if not len(body[-1].successors) and body[-1].name not in _NOT_RETURNING]
    for exit in exits:
        if len(exit.operands) != len(op.results):
            counts = f"{len(exit.operands)} values for the {len(op.results)} results of {real_name(op.name)}"
            raise EditError(f"{real_name(exit.name)} gives {counts}")
    for each in list(blocks[0]):
        each.operation.move_before(op)
    if len(blocks) == 1 and exits:
        return Inlined(list(exits[0].operands), exits, None)
    continuation = _split_before(op)
    for block in blocks[1:]:
        block.append_to(continuation.region)
    is_known_dialect(_BRANCH.partition(".")[0], op.context)
    branches = [
        ir.Operation.create(
            _BRANCH, [], list(exit.operands), {}, [continuation], 0, exit.location, ir.InsertionPoint(exit)
        )
        for exit in exits
    ]
    return Inlined(list(continuation.arguments), exits, branches)


def _split_before(op: Any) -> Any:
    """A new block that holds `op` and all after it, with an argument for each result of `op`."""
    types = list(op.results.types)
    ops = [each.operation for each in op.block]
    continuation = op.block.create_after(*types, arg_locs=[op.location] * len(types))
    for each in ops[ops.index(op) :]:
        continuation.append(each)
    return continuation
