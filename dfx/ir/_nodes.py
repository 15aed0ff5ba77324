"""Ops, blocks and values: a snapshot of a program in plain objects, which compare by identity.

Crossing into the bindings is the dominant cost, so operands and attributes are read when first asked for.
After an edit the snapshot is stale. Its structure, names and locations stay readable; what would need the
module itself raises StaleError, because the memory behind it may be gone.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from dfx._errors import DfxError, Location
from dfx.ir._attributes import Attribute, Symbol, intern_attribute, symbols_in_text
from dfx.ir._document import ir, with_deep_stack
from dfx.ir._types import Type

if TYPE_CHECKING:
    from dfx.ir._snapshot import Snapshot

Effect = Literal["read", "write", "allocate", "free"]
_EFFECTS: tuple[Effect, ...] = ("read", "write", "allocate", "free")
_OPERATION, _operation_from = ir.Operation, ir.Operation._CAPICreate


class StaleError(DfxError):
    """An op, a value or a fact was used after the program it came from was edited."""


class Value:
    """An op's result or a block's argument."""

    __slots__ = ("_binding", "index", "owner", "type")

    def __init__(self, owner: Op | Block, index: int, type: Type, binding: Any) -> None:
        self.owner = owner
        self.index = index
        self.type = type
        self._binding = binding

    @property
    def _handle(self) -> Any:
        return self._binding if isinstance(self._binding, ir.Value) else ir.Value._CAPICreate(self._binding)

    @property
    def defining_op(self) -> Op | None:
        """The op that this is a result of; None for a block argument."""
        return self.owner if isinstance(self.owner, Op) else None

    @property
    def home(self) -> Op:
        """The op that this is a result of, or that holds the block whose argument this is."""
        return self.owner if isinstance(self.owner, Op) else self.owner.parent

    @property
    def block(self) -> Block:
        block = self.owner.block if isinstance(self.owner, Op) else self.owner
        assert block, "only the top module has no block, and it has no results"
        return block

    @property
    def function(self) -> Op | None:
        return self.block.parent.function

    @property
    def uses(self) -> Sequence[tuple[Op, int]]:
        """Each op that takes this value, with the operand's index."""
        return self.block.parent._snapshot.uses.get(self, ())

    @property
    def name(self) -> str:
        """The `%name` that the user wrote."""
        return self.block.parent._snapshot.names.value_name(self)

    @property
    def location(self) -> Location:
        """Where the user's file defines it."""
        return self.block.parent._snapshot.names.value_location(self)

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"<Value {self.name}: {self.type}>"


class Block:
    __slots__ = ("arguments", "index", "ops", "parent", "region")

    def __init__(self, parent: Op, region: int, index: int) -> None:
        self.parent = parent
        self.region = region
        """The index of its region in `parent.regions`."""
        self.index = index
        self.arguments: Sequence[Value] = ()
        self.ops: Sequence[Op] = ()

    @property
    def terminator(self) -> Op | None:
        return self.ops[-1] if self.ops and self.ops[-1].is_terminator else None

    @property
    def successors(self) -> Sequence[Block]:
        return self.ops[-1].successors if self.ops else ()

    @property
    def function(self) -> Op | None:
        return self.parent.function

    @property
    def location(self) -> Location:
        return (self.ops[0] if self.ops else self.parent).location

    def __str__(self) -> str:
        return f"block {self.index} of {self.parent}"

    def __repr__(self) -> str:
        return f"<{self}>"


class Op:
    __slots__ = ("_binding", "_operands", "_snapshot", "block", "index", "name", "regions", "results")
    name: str
    block: Block | None
    index: int
    """Its place in the program's text order, nested ops included."""
    results: Sequence[Value]
    regions: Sequence[Sequence[Block]]
    """The blocks of each region. The bodies of executables are left out."""
    _binding: Any
    """A handle of the bindings, or a capsule to make one from; None for an op that a plan has yet to make."""
    _operands: Sequence[Value] | None
    _snapshot: Snapshot

    @property
    def result(self) -> Value:
        """The first result."""
        return self.results[0]

    @property
    def operands(self) -> Sequence[Value]:
        if self._operands is None:
            values = self._snapshot.by_hash
            self._operands = tuple([values[hash(operand)] for operand in self._live().operands])
        return self._operands

    def operand(self, index: int) -> Value:
        """One operand, without reading the others."""
        if self._operands is None:
            return self._snapshot.by_hash[hash(self._live().operands[index])]
        return self._operands[index]

    def segment(self, number: int) -> range:
        """The operand indices of one variadic group, for an op with `operandSegmentSizes`."""
        sizes = self.attribute("operandSegmentSizes")
        start = sum(sizes[:number])
        return range(start, start + sizes[number])

    def attribute(self, name: str, default: Any = None) -> Any:
        """One attribute as a Python value; see `Attribute.value`."""
        handle = self._live().attributes.get(name)
        return default if handle is None else intern_attribute(handle, self._snapshot.types).value

    @property
    def attributes(self) -> Mapping[str, Attribute]:
        return {
            name: intern_attribute(handle, self._snapshot.types) for name, handle in self._live().attributes.items()
        }

    @property
    def mentioned_symbols(self) -> Sequence[Symbol]:
        """Every symbol in its attributes and properties."""
        handle = self._live()
        if self.name == "enzymexla.xla_wrapper" or handle.context.is_registered_operation(self.name):
            return [symbol for attribute in self.attributes.values() for symbol in attribute.symbols]
        # An unregistered op's properties cannot be listed. Printing it in place would number the whole function.
        copy = with_deep_stack(handle.clone, False)
        text = copy.get_asm(binary=True, large_elements_limit=0, print_generic_op_form=True, skip_regions=True)
        with_deep_stack(copy.erase)
        return symbols_in_text(text.decode(errors="replace"))

    @property
    def successors(self) -> Sequence[Block]:
        return [self._snapshot.blocks_by_handle[block] for block in self._live().successors]

    @property
    def dialect(self) -> str:
        return self.name.partition(".")[0]

    @property
    def symbol(self) -> str | None:
        """The name that it defines, without `@`."""
        name = self.attribute("sym_name")
        return name if isinstance(name, str) else None

    @property
    def parent(self) -> Op | None:
        return self.block.parent if self.block else None

    @property
    def ancestors(self) -> Iterator[Op]:
        """The ops around it, innermost first."""
        block = self.block
        while block:
            yield block.parent
            block = block.parent.block

    @property
    def function(self) -> Op | None:
        """The function or initializer that it is, or is in."""
        return self._snapshot.functions[self.index]

    @property
    def index_width(self) -> int:
        """The bits of an `index` here: what the nearest `dlti.dl_spec` around it says, or else 64."""
        return self._snapshot.index_widths[self.index]

    def contains(self, other: Op) -> bool:
        """Whether `other` is nested in this op, at any depth."""
        return self.index < other.index < self._snapshot.ends.get(self, 0)

    def walk(self) -> Sequence[Op]:
        """This op and all that are nested in it, in text order."""
        return self._snapshot.ops[self.index : self._snapshot.ends.get(self, self.index + 1)]

    @property
    def has_body(self) -> bool:
        """Whether its first region has a block, which tells a function from a declaration."""
        return bool(self.regions and self.regions[0])

    @property
    def is_terminator(self) -> bool:
        return bool(self._live().has_trait(ir.IsTerminatorTrait)) or self.name == "enzyme.yield"

    @property
    def is_isolated(self) -> bool:
        """Whether its regions may use no value from outside."""
        return bool(self._live().has_trait(ir.IsIsolatedFromAboveTrait))

    @property
    def has_recursive_effects(self) -> bool:
        """Whether MLIR says that its effects include those of its regions."""
        return bool(self._live().has_trait(ir.RecursiveMemoryEffectsTrait))

    @property
    def declared_effects(self) -> list[tuple[Effect, Value | None]] | None:
        """The memory effects that MLIR declares, each with its value if it has one; None if it declares nothing."""
        handle = self._live()
        try:
            effects = ir.MemoryEffectsOpInterface(handle, handle.context).get_effects()
        except ValueError:
            return None
        kinds = (ir.MemoryEffect.Read, ir.MemoryEffect.Write, ir.MemoryEffect.Allocate, ir.MemoryEffect.Free)
        values = self._snapshot.by_hash
        return [(_EFFECTS[kinds.index(effect.effect)], values.get(hash(effect.value))) for effect in effects]

    @property
    def is_declared_speculatable(self) -> bool:
        """Whether MLIR says that it has no undefined behaviour and ends, its regions aside."""
        handle = self._live()
        try:
            answer = ir.ConditionallySpeculatable(handle, handle.context).getSpeculatability()
        except ValueError:
            return False
        return bool(answer != ir.Speculatability.NotSpeculatable)

    @property
    def location(self) -> Location:
        """Where it stands in the user's file."""
        return self._snapshot.names.op_location(self)

    @property
    def source(self) -> Location | None:
        """Where its `loc(...)` says that it came from, such as a line of a Python model."""
        return self._snapshot.names.op_source(self)

    @property
    def _handle(self) -> Any:
        return self._binding if self._binding.__class__ is _OPERATION else _operation_from(self._binding)

    def _live(self) -> Any:
        if (binding := self._binding) is None:
            raise StaleError(f"this {self.name} stands for an op that a plan will make; look it up after the edit")
        if self._snapshot.stale:
            raise StaleError(f"this {self.name} is from before the program was edited; look it up again")
        return binding if binding.__class__ is _OPERATION else _operation_from(binding)

    def __str__(self) -> str:
        symbol = self._snapshot.names.op_symbol(self)
        origin = f" (from {source})" if (source := self.source) else ""
        return f"{self.name}{f' @{symbol}' if symbol else ''} at {self.location}{origin}"

    def __repr__(self) -> str:
        return f"<Op {self}>"
