"""One pass over the bindings that turns a module into ops, blocks and values."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

from dfx.ir._attributes import Attribute
from dfx.ir._nodes import FUNCTIONS, Block, Op, Value
from dfx.ir._types import TypeTable

if TYPE_CHECKING:
    from dfx.ir._names import Names

# Device code: often most of a module, and nothing flows between it and the host code that we analyse.
_EXECUTABLES = frozenset({"stream.executable", "hal.executable", "flow.executable"})
# These carry a second, empty region while they are loaded, so that symbols can be looked up through them.
_PADDED = frozenset({"enzyme.autodiff_region", "enzyme.fwddiff_region"})


class Snapshot:
    names: Names

    def __init__(self, root: Any, types: TypeTable) -> None:
        self.types = types
        self.stale = False
        self.ops: list[Op] = []
        self.blocks: list[Block] = []
        self.by_name: dict[str, list[Op]] = {}
        self.by_hash: dict[int, Value] = {}
        """Every value in text order. A value's hash is its address, and twice as fast a key as the value."""
        self.ends: dict[Op, int] = {}
        """For an op with regions, the index after its last nested op."""
        self._attributes: dict[int, Attribute] = {}
        pending = [self._read_ops(None, [root])]
        while pending:
            if (op := next(pending[-1], None)) is None:
                pending.pop()
            else:
                pending.append(self._read_regions(op))

    def _read_ops(self, block: Block | None, handles: Any) -> Iterator[Op]:
        """Read a block, pausing at each op with regions. This loop runs once per op, so it is written for speed."""
        ops, by_name, by_hash, new = self.ops, self.by_name, self.by_hash, object.__new__
        known_type, intern = self.types.by_hash.get, self.types.intern
        members: list[Op] = []
        if block:
            block.ops = members
        for view in handles:
            op = new(Op)
            op._handle = handle = view.operation
            op._snapshot, op.block, op.index, op._operands, op.regions = self, block, len(ops), None, ()
            name = handle.name
            if namesakes := by_name.get(name):
                op.name = namesakes[0].name  # one string for all of them
                namesakes.append(op)
            else:
                op.name, by_name[name] = name, [op]
            ops.append(op)
            members.append(op)
            results = handle.results
            if len(results) == 1:
                value = new(Value)
                value._handle = result = results[0]
                type = result.type
                value.owner, value.index, value.type = op, 0, known_type(hash(type)) or intern(type)
                by_hash[hash(result)] = value
                op.results = (value,)
            else:
                op.results = self._read_values(op, results)
            if len(handle.regions) and name not in _EXECUTABLES:
                yield op

    def _read_regions(self, op: Op) -> Iterator[Op]:
        handles = list(op._handle.regions)[: 1 if op.name in _PADDED else None]
        op.regions = tuple(
            tuple(Block(op, number, index, block) for index, block in enumerate(region))
            for number, region in enumerate(handles)
        )
        for region in op.regions:
            for block in region:
                self.blocks.append(block)
                block.arguments = self._read_values(block, block._handle.arguments)
                yield from self._read_ops(block, block._handle)
        self.ends[op] = len(self.ops)

    def _read_values(self, owner: Op | Block, handles: Any) -> tuple[Value, ...]:
        values = []
        for index in range(len(handles)):  # iterating ends with a C++ exception, which is far slower
            handle = handles[index]
            value = self.by_hash[hash(handle)] = Value(owner, index, self.types.intern(handle.type), handle)
            values.append(value)
        return tuple(values)

    def attribute(self, handle: Any) -> Attribute:
        """One Attribute for each distinct attribute, so that it is decoded once."""
        key = hash(handle)
        return self._attributes.get(key) or self._attributes.setdefault(key, Attribute(handle, self.types))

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
        return {block._handle: block for block in self.blocks}
