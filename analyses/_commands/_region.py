"""The commands of a region, with the ranges of the buffers that each touches."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field

from analyses.formulas import Formula, formula_of
from analyses.storage import Arguments, Handles, Origins, Sharing, device_of, holders
from dfx import Facts
from dfx.dialects import AccessKind, MemoryEffect
from dfx.ir import Op, Value

ALLOCA, PACK = "stream.resource.alloca", "stream.resource.pack"
_PLAIN = tuple(f"stream.cmd.{name}" for name in ("copy", "dispatch", "fill", "flush", "invalidate"))
_GROUPS = ("stream.cmd.concurrent", "stream.cmd.serial", "stream.yield")


class BufferKind(enum.StrEnum):
    SCRATCH = enum.auto()
    """A slice of the region's own slab, which has no place yet."""
    NEW = enum.auto()
    """Allocated for the region, as its results are, so it holds nothing at the start."""
    GIVEN = enum.auto()


@dataclass(eq=False, kw_only=True)
class Buffer:
    kind: BufferKind
    argument: Value
    """The region's name for it, or for the slab that it is a slice of."""
    size: Formula
    offset: Value | None = None
    """Of a slice in its slab."""
    is_needed_afterwards: bool = False
    is_local: bool = True
    """Whether the region's dispatches may use it: it is on their device, and not for staging."""
    aliases: list[Buffer] = field(default_factory=list)
    """The other buffers of the region that may be the same storage."""
    touches: list[Touch] = field(default_factory=list)


@dataclass(eq=False, kw_only=True)
class Touch:
    """A command reads or writes a range of a buffer through one operand, or does both."""

    command: Command
    operand: int
    buffer: Buffer
    start: Formula
    length: Formula
    reads: bool = False
    writes: bool = False

    def may_overlap(self, other: Touch) -> bool:
        if self.buffer is not other.buffer:
            return other.buffer in self.buffer.aliases
        return not (self._ends_before(other) or other._ends_before(self))

    def conflicts_with(self, other: Touch) -> bool:
        return (self.writes or other.writes) and self.may_overlap(other)

    def has_range_of(self, other: Touch) -> bool:
        return self.buffer is other.buffer and self.start == other.start and self.length == other.length

    @property
    def is_whole(self) -> bool:
        return self.length == self.buffer.size

    def _ends_before(self, other: Touch) -> bool:
        """A variable may be negative, but a product of variables that makes up one of the two lengths is not."""
        sizes = [set(terms[0][1]) for touch in (self, other) if len(terms := touch.length.terms) == 1]
        gap = other.start - self.start - self.length
        return all(factor > 0 and (not variables or set(variables) in sizes) for factor, variables in gap.terms)


@dataclass(eq=False)
class Command:
    op: Op
    position: int
    """In the order of the region. The commands of a wave have the same."""
    touches: list[Touch] = field(default_factory=list)


@dataclass(eq=False, kw_only=True)
class Region:
    """A model for a rewrite to work on. Changing it changes nothing in the program."""

    op: Op
    commands: list[Command]
    buffers: list[Buffer]
    pack: Op | None
    """The op that lays out the slab."""
    obstacle: Op | None
    """An op that keeps the commands from being moved: a wave, or one that does more than touch ranges of buffers."""


def read_region(facts: Facts, op: Op) -> Region:
    body, pack, obstacle = op.regions[0][0], None, None
    by_name: dict[Value, Buffer] = {}
    imported: dict[tuple[Value, Formula], Buffer] = {}
    count = len(body.arguments)
    for argument, given, size in zip(body.arguments, op.operands, op.operands[count:], strict=False):
        if given.home.name == ALLOCA and size.home.name == PACK and size is given.home.operand(0):
            pack = size.home
            for offset, length in zip(pack.results[1:], pack.operands[-len(pack.results) + 1 :], strict=False):
                by_name[offset] = Buffer(
                    kind=BufferKind.SCRATCH, argument=argument, size=formula_of(facts, length), offset=offset
                )
        else:
            buffer = _captured(facts, op, argument, formula_of(facts, size))
            by_name[argument] = imported.setdefault((_imported_from(given) or argument, buffer.size), buffer)
    buffers = list(dict.fromkeys(by_name.values()))
    _find_aliases(facts, op, [buffer for buffer in buffers if buffer.kind is BufferKind.GIVEN])
    commands = []
    for position, outer in enumerate(body.ops[:-1]):
        for each in outer.walk():
            effects = facts.explorer.row(each).effects_of(each) or ()
            ranges = [effect for effect in effects if isinstance(effect, MemoryEffect) and effect.offset is not None]
            command = _command(facts, Command(each, position), ranges, by_name)
            is_understood = each.name in _PLAIN and len(command.touches) == len({effect.on for effect in ranges})
            obstacle = obstacle or (None if is_understood else each)
            commands += [command] * (each.name not in _GROUPS)
    return Region(op=op, commands=commands, buffers=buffers, pack=pack, obstacle=obstacle)


def _imported_from(value: Value) -> Value | None:
    """The buffer view that it is all of. A mutable argument is imported twice, to be read and to be written back."""
    while value.home.name == "stream.timepoint.await":
        value = value.home.operand(value.index)
    return value.home.operand(0) if value.home.name == "stream.tensor.import" else None


def _captured(facts: Facts, region: Op, argument: Value, size: Formula) -> Buffer:
    given = region.operand(argument.index)
    root = facts.shared(Handles).root(given)
    storage = root.home.operand(0) if root.home.name == "stream.resource.subview" else root
    uses = facts.shared(Handles).uses_of.get(root, ())
    is_first = storage.block is region.block and all(use.op.index > region.index for use in uses)
    is_new = storage.home.name == ALLOCA and is_first and sum(each is given for each in region.operands) == 1
    is_here = facts.shared(_device_count) < 2 or device_of(facts, argument) == region.attribute("affinity", "")
    # What a donated argument holds at the end may be a result, though no op says so any more.
    is_callers = bool(facts[Origins, given] & facts.shared(Arguments).lent)
    return Buffer(
        kind=BufferKind.NEW if is_new else BufferKind.GIVEN,
        argument=argument,
        size=size,
        is_needed_afterwards=is_callers
        or not all(_is_being_freed(facts, each, region) for each in holders(facts, given, region)),
        is_local=is_here and "staging" not in given.type.text,
    )


def _is_being_freed(facts: Facts, holder: object, region: Op) -> bool:
    """Whether all that is left to do with a new buffer is to free it."""
    if not (isinstance(holder, Value) and holder.home.name == ALLOCA and holder.block is region.block):
        return False
    uses = facts.shared(Handles).uses_of[holder]
    return all(region.contains(use.op) or use.op.name == "stream.resource.dealloca" for use in uses)


def _device_count(facts: Facts) -> int:
    return len(
        {op.attribute("affinity") for op in facts.explorer.ops("stream.cmd.execute", ALLOCA, "stream.tensor.import")}
        - {None}
    )


def _find_aliases(facts: Facts, region: Op, buffers: list[Buffer]) -> None:
    state = facts[Sharing, region]
    by_root: dict[object, list[Buffer]] = {}
    for buffer in buffers:
        by_root.setdefault(facts.shared(Handles).root(buffer.argument), []).append(buffer)
    for root, own in by_root.items():
        sharers = found if isinstance(found := state[root], frozenset) else frozenset(by_root)
        same = [other for holder in (root, *sharers) for other in by_root.get(holder, ())]
        for buffer in own:
            buffer.aliases = [other for other in same if other is not buffer]


def _command(facts: Facts, command: Command, effects: list[MemoryEffect], by_name: dict[Value, Buffer]) -> Command:
    touches: dict[object, Touch] = {}
    for effect in effects:
        assert isinstance(effect.on, int)
        assert effect.offset is not None
        if (touch := touches.get(effect.on)) is None:
            start = formula_of(facts, effect.offset)
            name = next((each for each in start.variables if each in by_name), command.op.operand(effect.on))
            if name not in by_name:
                continue
            buffer = by_name[name]
            start = start - Formula(buffer.offset) if buffer.offset else start
            length = buffer.size if effect.length is None else formula_of(facts, effect.length)
            touch = touches[effect.on] = Touch(
                command=command, operand=effect.on, buffer=buffer, start=start, length=length
            )
            buffer.touches.append(touch)
        touch.reads |= effect.kind is AccessKind.READ
        touch.writes |= effect.kind is not AccessKind.READ
    command.touches = list(touches.values())
    return command
