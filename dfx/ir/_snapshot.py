"""The ops, blocks and values of a module at one moment, and the tables over them."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

from dfx.ir._document import Document, with_deep_stack
from dfx.ir._nodes import FUNCTIONS, Block, Op, Value
from dfx.ir._types import TypeTable
from dfx.ir._walker import identity, walk

if TYPE_CHECKING:
    from dfx.ir._names import Names


class Snapshot:
    names: Names

    def __init__(self, root: Any, types: TypeTable, document: Document) -> None:
        self._document = document  # ops and values point into its module, so it must outlive them
        self.types = types
        self.stale = False
        self.ops: list[Op] = []
        self.blocks: list[Block] = []
        self.by_name: dict[str, list[Op]] = {}
        self.values: list[Value] = []
        self.ends: dict[Op, int] = {}
        """For an op with regions, the index after its last nested op."""
        with_deep_stack(walk, root, self)

    @cached_property
    def by_hash(self) -> dict[int, Value]:
        """Values by the hash of their handles, which is twice as fast a key as the handle."""
        return {identity(value): value for value in self.values}

    @cached_property
    def uses(self) -> dict[Value, list[tuple[Op, int]]]:
        uses: dict[Value, list[tuple[Op, int]]] = {}
        for op in self.ops:
            for index, operand in enumerate(op.operands):
                uses.setdefault(operand, []).append((op, index))
        return uses

    @cached_property
    def functions(self) -> list[Op | None]:
        """The function around each op, by the op's index."""
        functions: list[Op | None] = [None] * len(self.ops)
        for op in sorted((op for name in FUNCTIONS for op in self.by_name.get(name, ())), key=lambda op: op.index):
            functions[op.index : self.ends[op]] = [op] * (self.ends[op] - op.index)
        return functions

    @cached_property
    def blocks_by_handle(self) -> dict[Any, Block]:
        return {
            handle: block
            for op in self.ends
            for number, region in enumerate(op.regions)
            if len(region) > 1  # nothing branches to an entry block
            for handle, block in zip(op._handle.regions[number], region, strict=True)
        }
