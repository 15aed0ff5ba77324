"""A snapshot of a program: its ops, blocks and values as plain objects, which compare by identity.

Crossing into the bindings is the dominant cost, so attributes are read when first asked for. After an edit the
snapshot is stale. Its structure, names and locations stay readable; what would need the module itself raises
StaleError, because the memory behind it may be gone. Such reads hold MLIR_LOCK, so that no edit starts during one.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, Literal, Protocol

from dfx._errors import Location, StaleError
from dfx.ir import _enzyme as enzyme
from dfx.ir._attributes import Attribute, Symbol, attribute_of, attributes_of, intern_attribute, symbols_in_text
from dfx.ir._bindings import address_in, ir, lazy, listed
from dfx.ir._diagnostics import Provenance
from dfx.ir._guards.threads import MLIR_LOCK, with_deep_stack
from dfx.ir._types import DEFAULT_INDEX_WIDTH, Type, TypeTable, declared_index_width

Effect = Literal["read", "write", "allocate", "free"]
_EFFECTS: tuple[Effect, ...] = ("read", "write", "allocate", "free")


class Value:
    """An op's result or a block's argument."""

    __slots__ = ("_capsule", "index", "owner", "type")

    def __init__(self, owner: Op | Block, index: int, type: Type, capsule: Any) -> None:
        self.owner = owner
        self.index = index
        self.type = type
        self._capsule = capsule
        """The C pointer, from which a handle of the bindings is made; None for a value that a plan has yet to make."""

    @property
    def _handle(self) -> Any:
        return ir.Value._CAPICreate(self._capsule)

    @property
    def _snapshot(self) -> Snapshot:
        return self.owner._snapshot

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
        holder = self.block.parent
        return holder._snapshot.functions[holder.index]

    @property
    def uses(self) -> Sequence[tuple[Op, int]]:
        """Each op that takes this value, with the operand's index."""
        return self.owner._snapshot.uses.get(self, ())

    @property
    def name(self) -> str:
        """The `%name` that the user wrote."""
        return self.owner._snapshot.names.value_name(self)

    @property
    def location(self) -> Location:
        """Where the user's file defines it."""
        return self.owner._snapshot.names.location(self)

    def __str__(self) -> str:
        return self.owner._snapshot.names.value_name(self)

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
    def _snapshot(self) -> Snapshot:
        return self.parent._snapshot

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
    __slots__ = ("_capsule", "_operands", "_snapshot", "block", "index", "name", "regions", "results")
    name: str
    block: Block | None
    index: int
    """Its place in the program's text order, nested ops included."""
    results: Sequence[Value]
    regions: Sequence[Sequence[Block]]
    """The blocks of each region. The bodies of executables are left out, until `Program.enter_executables`."""
    _capsule: Any
    """The C pointer, from which a handle of the bindings is made; None for an op that a plan has yet to make."""
    _operands: Sequence[Value] | None
    _snapshot: Snapshot

    @property
    def program(self) -> Any:
        """The `Program` that it is a part of."""
        return self._snapshot.program

    @property
    def result(self) -> Value:
        """The first result."""
        return self.results[0]

    @property
    def operands(self) -> Sequence[Value]:
        if self._operands is None:
            values = self._snapshot.values_by_address
            with MLIR_LOCK:
                self._operands = tuple([values[hash(operand)] for operand in listed(self._live().operands)])
        return self._operands

    def operand(self, index: int) -> Value:
        """One operand."""
        return (self._operands or self.operands)[index]

    def segment(self, number: int) -> range:
        """The operand indices of one variadic group, for an op with `operandSegmentSizes`."""
        sizes = self.attribute("operandSegmentSizes")
        start = sum(sizes[:number])
        return range(start, start + sizes[number])

    def attribute(self, name: str, default: Any = None) -> Any:
        """One attribute as a Python value; see `Attribute.value`."""
        with MLIR_LOCK:
            self._check_live()
            found = attribute_of(self._capsule, name, self._snapshot.types)
        return default if found is None else found.value

    @property
    def attributes(self) -> Mapping[str, Attribute]:
        with MLIR_LOCK:
            self._check_live()
            return attributes_of(self._capsule, self._snapshot.types)

    @property
    def mentioned_symbols(self) -> Sequence[Symbol]:
        """Every symbol in its attributes and properties."""
        if self.name in self._snapshot.names_with_listed_attributes:
            return [symbol for attribute in self.attributes.values() for symbol in attribute._symbols]
        return symbols_in_text(with_deep_stack(self._text_without_regions))

    def _text_without_regions(self) -> str:
        """Print a clone, the only way to list an unregistered op's properties. Printing in place is far slower."""
        copy = self._live().clone(False)
        text: bytes = copy.get_asm(binary=True, large_elements_limit=0, print_generic_op_form=True, skip_regions=True)
        copy.erase()
        return text.decode(errors="replace")

    @property
    def successors(self) -> Sequence[Block]:
        self._check_live()
        return list(self._snapshot.successors.get(self, ()))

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
    def _has_unread_body(self) -> bool:
        """Whether the snapshot left its regions out, as it does an executable's."""
        return not self.regions and len(self._live().regions) > 0

    @property
    def is_terminator(self) -> bool:
        return self._has_trait(ir.IsTerminatorTrait) or self.name in enzyme.TERMINATORS

    @property
    def is_isolated(self) -> bool:
        """Whether its regions may use no value from outside."""
        return self._has_trait(ir.IsIsolatedFromAboveTrait)

    @property
    def declared_effects(self) -> list[tuple[Effect, Value | None]] | None:
        """The memory effects that MLIR declares, each with its value if it has one; None if it declares nothing."""
        kinds = (ir.MemoryEffect.Read, ir.MemoryEffect.Write, ir.MemoryEffect.Allocate, ir.MemoryEffect.Free)
        values = self._snapshot.values_by_address
        with MLIR_LOCK:
            if (interface := self._interface(ir.MemoryEffectsOpInterface)) is None:
                return None
            effects = interface.get_effects()
            return [(_EFFECTS[kinds.index(effect.effect)], values.get(hash(effect.value))) for effect in effects]

    @property
    def is_declared_speculatable(self) -> bool:
        """Whether MLIR says that it has no undefined behaviour and ends, its regions aside."""
        with MLIR_LOCK:
            interface = self._interface(ir.ConditionallySpeculatable)
            return interface is not None and interface.getSpeculatability() != ir.Speculatability.NotSpeculatable

    @property
    def indexing_maps(self) -> Sequence[Attribute]:
        """The affine maps of a structured op, also where its name implies them, as for a convolution."""
        from iree.compiler._mlir_libs._mlirDialectsLinalg import get_indexing_maps

        with MLIR_LOCK:
            maps: Sequence[Attribute] = self.attribute("indexing_maps", ())
            if not maps and (implied := get_indexing_maps(self._live())) is not None:
                maps = intern_attribute(implied, self._snapshot.types).value
        return maps

    def _interface(self, kind: Any) -> Any:
        handle = self._live()
        try:
            return kind(handle, handle.context)
        except ValueError:  # the op does not implement it
            return None

    @property
    def location(self) -> Location:
        """Where it stands in the user's file."""
        return self._snapshot.names.location(self)

    @property
    def source(self) -> Location | None:
        """Where its `loc(...)` says that it came from, such as a line of a Python model."""
        return self._snapshot.names.op_source(self)

    @property
    def provenance(self) -> Provenance:
        """The rest of what its `loc(...)` says: the stack of calls, the library's line, and its name."""
        return self._snapshot.names.op_provenance(self)

    @property
    def _handle(self) -> Any:
        return ir.Operation._CAPICreate(self._capsule)

    def _check_live(self) -> None:
        if self._capsule is None:
            raise StaleError(f"this {self.name} does not exist until its plan is applied; look it up after the edit")
        if self._snapshot.stale:
            raise StaleError(f"this {self.name} is from before the program was edited; look it up again")

    def _live(self) -> Any:
        """Return its handle, which is valid while the caller holds MLIR_LOCK."""
        self._check_live()
        return ir.Operation._CAPICreate(self._capsule)

    def _has_trait(self, trait: type) -> bool:
        self._check_live()
        if (answer := self._snapshot.traits.get((self.name, trait))) is None:
            with MLIR_LOCK:
                answer = self._snapshot.traits[self.name, trait] = bool(self._live().has_trait(trait))
        return answer

    def __str__(self) -> str:
        symbol = self._snapshot.names.op_symbol(self)
        origin = f" (from {source})" if (source := self.source) else ""
        return f"{self.name}{f' @{symbol}' if symbol else ''} at {self.location}{origin}"

    def __repr__(self) -> str:
        return f"<Op {self}>"


class Naming(Protocol):
    """What the user's file calls the ops and values of a snapshot, and where it has them."""

    def value_name(self, value: Value) -> str: ...
    def location(self, node: Op | Value) -> Location: ...
    def op_source(self, op: Op) -> Location | None: ...
    def op_provenance(self, op: Op) -> Provenance: ...
    def op_symbol(self, op: Op) -> str | None: ...
    def spelling(self, node: Op | Value, snapshot: Snapshot) -> str: ...


class Snapshot:
    """The ops, blocks and values of a module at one moment, as the walker lists them, and the tables over them."""

    names: Naming
    program: Any

    def __init__(self, types: TypeTable, owner: object) -> None:
        self._owner = owner  # of the module that ops and values point into, which must outlive them
        self.types = types
        self.stale = False
        self.not_entered: frozenset[str] = frozenset()
        """The names of the ops whose regions are left out."""
        self.ops: list[Op] = []
        self.blocks: list[Block] = []
        self.values: list[Value] = []
        self.by_name: dict[str, list[Op]] = {}
        self.ends: dict[Op, int] = {}
        """For an op with regions, the index after its last nested op."""
        self.function_names: frozenset[str] = frozenset()
        self.traits: dict[tuple[str, type], bool] = {}
        """A cache of whether the ops of a name have a trait."""
        self.models: dict[Op | Value, Op | Value | None] = {}
        """For each op and value that a plan will make, the one here whose name and location it takes."""

    def add_function_names(self, names: Collection[str]) -> None:
        """Count these ops as functions too, because a dialect's table says that they are."""
        with MLIR_LOCK:
            if new := {name for name in names if name in self.by_name} - self.function_names:
                self.function_names |= new
                self.functions = self._find_functions()

    @lazy
    def values_by_address(self) -> dict[int, Value]:
        """The address is also the hash of a value's handle, and twice as fast a key."""
        return {address_in(value._capsule): value for value in self.values}

    @lazy
    def names_with_listed_attributes(self) -> set[str]:
        """Those of the ops whose attributes include their properties."""
        return {name for name in self.by_name if name in enzyme.OPS or self.types.context.is_registered_operation(name)}

    @lazy
    def uses(self) -> dict[Value, list[tuple[Op, int]]]:
        uses: dict[Value, list[tuple[Op, int]]] = {}
        for op in self.ops:
            for index, operand in enumerate(op.operands if op._operands is None else op._operands):
                uses.setdefault(operand, []).append((op, index))
        return uses

    @lazy
    def functions(self) -> list[Op | None]:
        """The function around each op, by the op's index."""
        return self._find_functions()

    def _find_functions(self) -> list[Op | None]:
        functions: list[Op | None] = [None] * len(self.ops)
        found = (op for name in self.function_names for op in self.by_name[name])
        for op in sorted(found, key=lambda op: op.index):
            end = self.ends.get(op, op.index + 1)
            functions[op.index : end] = [op] * (end - op.index)
        return functions

    @lazy
    def index_widths(self) -> list[int]:
        """The bits of an index at each op, by the op's index."""
        widths = [DEFAULT_INDEX_WIDTH] * len(self.ops)
        # Only a module can have a data layout, and a module stands in no function.
        for op in sorted((op for op in self.ends if self.functions[op.index] is None), key=lambda op: op.index):
            if width := index_width_of(op):
                widths[op.index : self.ends[op]] = [width] * (self.ends[op] - op.index)
        return widths

    @lazy
    def successors(self) -> dict[Op, list[Block]]:
        """For the last op of each block that can branch. A block that is alone in its region cannot."""
        successors = {}
        with MLIR_LOCK:
            for second in (block for block in self.blocks if block.index == 1):
                region = second.parent.regions[second.region]
                blocks = dict(zip(second.parent._live().regions[second.region], region, strict=True))
                for last in (block.ops[-1] for block in region if block.ops):
                    successors[last] = [blocks[target] for target in listed(last._handle.successors)]
        return successors


def index_width_of(module: Op) -> int | None:
    layout = module.attribute("dlti.dl_spec")
    return None if layout is None else declared_index_width(str(layout))
