"""The ops, blocks and values of a module at one moment, and the tables over them."""

from __future__ import annotations

from collections.abc import Collection
from functools import cached_property
from typing import TYPE_CHECKING, Any

from dfx.ir._document import Document, with_deep_stack
from dfx.ir._nodes import Block, Op, Value
from dfx.ir._sizes import DEFAULT_INDEX_WIDTH, declared_index_width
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
        self.function_names = {name for name, ops in self.by_name.items() if _looks_like_a_function(ops[0])}

    def add_function_names(self, names: Collection[str]) -> None:
        """Count these ops as functions too, because a dialect's table says that they are."""
        if new := {name for name in names if name in self.by_name} - self.function_names:
            self.function_names |= new
            vars(self).pop("functions", None)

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
        found = (op for name in self.function_names for op in self.by_name[name])
        for op in sorted(found, key=lambda op: op.index):
            end = self.ends.get(op, op.index + 1)
            functions[op.index : end] = [op] * (end - op.index)
        return functions

    @cached_property
    def index_widths(self) -> list[int]:
        """The bits of an index at each op, by the op's index."""
        widths = [DEFAULT_INDEX_WIDTH] * len(self.ops)
        # Only a module can have a data layout, and a module stands in no function.
        for op in sorted((op for op in self.ends if self.functions[op.index] is None), key=lambda op: op.index):
            if width := index_width_of(op):
                widths[op.index : self.ends[op]] = [width] * (self.ends[op] - op.index)
        return widths

    @cached_property
    def blocks_by_handle(self) -> dict[Any, Block]:
        return {
            handle: block
            for op in self.ends
            for number, region in enumerate(op.regions)
            if len(region) > 1  # nothing branches to an entry block
            for handle, block in zip(op._handle.regions[number], region, strict=True)
        }


def index_width_of(module: Op) -> int | None:
    layout = module.attribute("dlti.dl_spec")
    return None if layout is None else declared_index_width(str(layout))


def _looks_like_a_function(op: Op) -> bool:
    """Every op that implements MLIR's FunctionOpInterface has a region and this attribute."""
    return bool(op.regions) and op.attribute("function_type") is not None
