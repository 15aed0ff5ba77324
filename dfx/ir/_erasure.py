"""Erases ops, blocks and block arguments, unless something that stays still uses them. The bindings would not check."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from dfx.ir._bindings import address_in, all_ops, ir, listed
from dfx.ir._errors import EditError
from dfx.ir._guards.disguise import real_name


class Erasure:
    """Moves all that is doomed into one op, the graveyard. Erasing that frees it all, whatever uses what inside it.

    The graveyard stands in the module, so that after a refusal both are freed together.
    """

    def __init__(self, module: Any, ops: Iterable[Any], blocks: Iterable[Any]) -> None:
        start = ir.InsertionPoint.at_block_begin(module.body)
        self._graveyard = ir.Operation.create("builtin.module", regions=1, loc=module.operation.location, ip=start)
        region = self._graveyard.regions[0]
        heap = region.blocks.append()
        for op in ops:
            heap.append(op)
        for block in blocks:
            block.append_to(region)
        self.ops = {address_in(op._CAPIPtr): op for op in all_ops(self._graveyard)}
        """Every op that goes, nested ones too, by address."""

    def finish(self, arguments: Iterable[Any]) -> None:
        """Check the uses, then free the graveyard and the block `arguments`."""
        remaining = {hash(argument): ir.BlockArgument(argument) for argument in arguments}
        blocks = set()
        for op in self.ops.values():
            for result in listed(op.results):
                self._check_unused(result, op)
            for region in listed(op.regions):
                blocks.update(region.blocks)
        for block in blocks:
            if not blocks.issuperset(listed(block.predecessors)):
                raise EditError("a block cannot be erased, because one that stays still branches to it")
            for argument in listed(block.arguments):
                self._check_unused(argument, None)
                remaining.pop(hash(argument), None)
        for argument in remaining.values():
            self._check_unused(argument, None)
        self._graveyard.erase()
        for argument in remaining.values():
            argument.owner.erase_argument(argument.arg_number)

    def _check_unused(self, value: Any, owner: Any) -> None:
        for use in value.uses:
            if address_in((user := use.owner.operation)._CAPIPtr) not in self.ops:
                what = real_name(owner.name) if owner else "a block argument"
                raise EditError(f"{what} cannot be erased, because {real_name(user.name)} still uses it")
