"""What the commands of one `stream.cmd.execute` region do, byte by byte.

    region = read_region(facts, op)
    for piece in region.buffers[0].pieces(len(region.commands)):
        print(piece.start, piece.end, piece.first, piece.last)

A region is straight-line code, so the liveness of its bytes is one scan. An access at an offset that is not a constant
counts for the whole buffer, and the buffers that the region is given may be one if the sharing analysis says so.
"""

from __future__ import annotations

import enum
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from math import inf
from typing import NamedTuple

from analyses.formulas import TYPICAL_DIMENSION, Formula, formula_of
from analyses.storage import (
    Arguments,
    ByteAccess,
    Handles,
    Origins,
    Sharing,
    byte_accesses,
    device_of,
    holders,
    sharers,
)
from dfx import Facts
from dfx.dialects import stream
from dfx.ir import Op, Value
from dfx.solver import ANYTHING

__all__ = [
    "BufferKind",
    "Command",
    "CommandRegion",
    "Piece",
    "RegionBuffer",
    "Touch",
    "live_bytes",
    "read_region",
    "typical_size",
]

_PLAIN = (stream.CmdCopy, stream.CmdDispatch, stream.CmdFill, stream.CmdFlush, stream.CmdInvalidate)
_PLAIN_NAMES = frozenset(each.name for each in _PLAIN)


def typical_size(size: Formula) -> int:
    """Its value; or else one at typical dimensions, to compare sizes by."""
    if (number := size.number) is not None:
        return number
    return size.substitute(dict.fromkeys(size.variables, Formula(TYPICAL_DIMENSION))).constant


class BufferKind(enum.StrEnum):
    SCRATCH = enum.auto()
    """A slice of the region's own slab, which has no place yet."""
    NEW = enum.auto()
    """Allocated for the region, as its results are, so it holds nothing at the start."""
    GIVEN = enum.auto()


class Piece(NamedTuple):
    """A range of a buffer that is in use from one position through another. -1 is before the region."""

    start: int
    end: int
    first: int
    last: int


@dataclass(eq=False, kw_only=True)
class RegionBuffer:
    kind: BufferKind
    argument: Value
    """The region's name for it, or for the slab that it is a slice of."""
    size: Formula
    offset: Value | None = None
    """The offset of a slice in its slab."""
    is_needed_afterwards: bool = False
    is_local: bool = True
    """Whether the region's dispatches may use it: it is on their device, and not for staging."""
    aliases: list[RegionBuffer] = field(default_factory=list)
    """The other buffers of the region that may be the same storage."""
    touches: list[Touch] = field(default_factory=list)

    @property
    def first_touch(self) -> Touch:
        return min(self.touches, key=_position)

    @property
    def last_touch(self) -> Touch:
        return max(self.touches, key=_position)

    def pieces(self, end: int) -> list[Piece]:
        """The live ranges of its bytes, where `end` is the position after the last.

        A buffer of dynamic size is not divided, and its pieces have its typical size.
        """
        size = typical_size(self.size)
        touches = sorted(self.touches, key=lambda touch: (touch.position, not touch.reads))
        ranges = [touch.static_range for touch in touches]
        cuts = sorted({0, size}.union(*filter(None, ranges)))
        lives: list[list[list[int]]] = [[[-1, -1]] if self.kind is BufferKind.GIVEN else [] for _ in cuts[1:]]
        for touch, bounds in zip(touches, ranges, strict=True):
            position = touch.position
            replaces = not touch.reads and (bounds is not None or touch.is_whole)
            low, high = (bisect_left(cuts, bound) for bound in bounds or (0, size))
            for intervals in lives[low:high]:
                if not intervals or (replaces and intervals[-1][1] < position):
                    intervals.append([position, position])
                intervals[-1][1] = position
        if self.is_needed_afterwards:
            for intervals in filter(None, lives):
                intervals[-1][1] = end
        found: list[Piece] = []
        latest: dict[tuple[int, int], int] = {}
        for (start, stop), intervals in zip(pairwise(cuts), lives, strict=True):
            for first, last in intervals:
                if (index := latest.get((first, last))) is not None and found[index].end == start:
                    found[index] = found[index]._replace(end=stop)
                else:
                    latest[first, last] = len(found)
                    found.append(Piece(start, stop, first, last))
        return found


def live_bytes(pieces: Iterable[Piece], end: int) -> list[int]:
    """The bytes in use at each position before `end`."""
    changes = [0] * (end + 2)
    for piece in pieces:
        changes[max(piece.first, 0)] += piece.end - piece.start
        changes[piece.last + 1] -= piece.end - piece.start
    return list(accumulate(changes[:end]))


@dataclass(eq=False, slots=True, kw_only=True)
class Touch(ByteAccess):
    """An access by a command to a range of one of the region's buffers."""

    start: Formula = field()
    length: Formula = field()
    command: Command
    buffer: RegionBuffer

    @property
    def position(self) -> int:
        return self.command.position

    @property
    def is_whole(self) -> bool:
        return self.length == self.buffer.size

    @property
    def static_range(self) -> tuple[int, int] | None:
        """Its start and end, if those and the buffer's size are numbers."""
        start, length, size = self.start.number, self.length.number, self.buffer.size.number
        if start is None or length is None or size is None or not 0 <= start <= start + length <= size:
            return None
        return start, start + length

    def has_range_of(self, other: Touch) -> bool:
        return self.buffer is other.buffer and self.start == other.start and self.length == other.length

    def meets(self, other: Touch) -> bool:
        """Whether the two may have a byte in common, be it through different buffers."""
        return self.may_overlap(other) if self.buffer is other.buffer else other.buffer in self.buffer.aliases

    def conflicts_with(self, other: Touch) -> bool:
        return (self.writes or other.writes) and self.meets(other)

    def met_between(self, first: float, last: float) -> list[Touch]:
        """The touches from one position through another that meet this one, which may be among them."""
        touches = (each for buffer in (self.buffer, *self.buffer.aliases) for each in buffer.touches)
        return [
            each for each in touches if first <= each.command.position <= last and (each is self or self.meets(each))
        ]

    def is_free_until(self, last: int) -> bool:
        """Whether its bytes are dead after it, and no command touches them up to the position `last`."""
        later = sorted((each for each in self.met_between(self.position, inf) if each is not self), key=_position)
        if not later:
            return not self.buffer.is_needed_afterwards
        replaces = not later[0].reads and (later[0].has_range_of(self) or later[0].is_whole)
        is_alone = len(later) == 1 or later[1].position > later[0].position
        return replaces and is_alone and later[0].position > last


def _position(touch: Touch) -> int:
    return touch.command.position


@dataclass(eq=False)
class Command:
    op: Op
    position: int
    """Its place in the order of the region. The commands of a wave have the same."""
    touches: list[Touch] = field(default_factory=list)


@dataclass(eq=False, kw_only=True)
class CommandRegion:
    """A model for a rewrite to work on. Changing it changes nothing in the program."""

    op: Op
    commands: list[Command]
    buffers: list[RegionBuffer]
    pack: Op | None
    """The op that lays out the slab."""
    obstacle: Op | None
    """An op that keeps the commands from being moved: a wave, or one that does more than touch ranges of buffers."""

    def waves(self, *, keeps_peak: bool) -> list[list[Command]]:
        """Move each command up to the earliest wave that comes after all the commands that it conflicts with.

        With `keeps_peak`, it stops where more bytes would be in use at once than ever are without waves.
        """
        end = len(self.commands)
        pieces = [(buffer, piece) for buffer in self.buffers for piece in buffer.pieces(end)] if keeps_peak else []
        live = live_bytes((piece for _, piece in pieces), end)
        limit, starting, ending = max(live, default=0), Counter[int](), defaultdict(list)
        for buffer, piece in pieces:
            starting[piece.first] += piece.end - piece.start
            ending[piece.last].append((buffer, piece))
        slots: dict[Command, int] = {}
        found: dict[int, list[Command]] = {}
        for command in self.commands:
            slot = own = command.position
            for earlier in range(own - 1, _latest_conflict(command, slots), -1):
                if earlier in found:
                    if live[earlier] + starting[own] > limit:
                        break
                    slot = earlier
            slots[command] = slot
            found.setdefault(slot, []).append(command)
            for position in range(slot, own) if keeps_peak else ():
                live[position] += starting[own]
            for buffer, piece in ending[own] if slot < own else ():  # what it used last is free sooner
                last = max(slots.get(touch.command, -1) for touch in buffer.touches)
                for position in range(last + 1, own):
                    live[position] -= piece.end - piece.start
        return list(found.values())


def _latest_conflict(command: Command, slots: dict[Command, int]) -> int:
    latest = -1
    for touch in command.touches:
        for buffer in (touch.buffer, *touch.buffer.aliases):
            for other in reversed(buffer.touches):
                if slots.get(other.command, -1) > latest and touch.conflicts_with(other):
                    latest = slots[other.command]
    return latest


# Reading a region


def read_region(facts: Facts, op: Op) -> CommandRegion:
    """The model of a `stream.cmd.execute`."""
    execute, body, pack, obstacle = stream.CmdExecute(op), op.regions[0][0], None, None
    by_name: dict[Value, RegionBuffer] = {}
    imported: dict[tuple[Value, Formula], RegionBuffer] = {}
    times_captured = Counter(execute.captures)
    for argument, given, size in zip(body.arguments, execute.captures, execute.capture_sizes, strict=True):
        alloca, slab = stream.Alloca.match(given.defining_op), stream.Pack.match(size.defining_op)
        if alloca and slab and size is alloca.result_size:
            pack = slab.op
            for offset, length in zip(pack.results[1:], slab.slice_sizes, strict=True):
                by_name[offset] = RegionBuffer(
                    kind=BufferKind.SCRATCH, argument=argument, size=formula_of(facts, length), offset=offset
                )
        else:
            buffer = _captured(facts, op, argument, formula_of(facts, size), is_once=times_captured[given] == 1)
            by_name[argument] = imported.setdefault((_imported_from(given) or argument, buffer.size), buffer)
    buffers = list(dict.fromkeys(by_name.values()))
    _find_aliases(facts, op, [buffer for buffer in buffers if buffer.kind is BufferKind.GIVEN])
    commands = []
    for position, outer in enumerate(body.ops[:-1]):
        for each in outer.walk():
            command, accesses = Command(each, position), byte_accesses(facts, each) or ()
            command.touches = [touch for access in accesses if (touch := _touch(command, access, by_name))]
            if each.name not in _PLAIN_NAMES or len(command.touches) < len(accesses):
                obstacle = obstacle or each
            if not (each.regions or each.is_terminator):
                commands.append(command)
    return CommandRegion(op=op, commands=commands, buffers=buffers, pack=pack, obstacle=obstacle)


def _imported_from(value: Value) -> Value | None:
    """The buffer view that it is all of. A mutable argument is imported twice, to be read and to be written back."""
    while wait := stream.Await.match(value.defining_op):
        value = wait.resources[value.index]
    return found.buffer if (found := stream.Import.match(value.defining_op)) else None


def _captured(facts: Facts, region: Op, argument: Value, size: Formula, *, is_once: bool) -> RegionBuffer:
    given, handles = region.operand(argument.index), facts.shared(Handles)
    root = handles.root(given)
    storage = view.resource if (view := stream.Subview.match(root.defining_op)) else root
    is_first = storage.block is region.block and all(
        use.op.index > region.index for use in handles.uses_of.get(root, ())
    )
    is_here = facts.shared(_device_count) < 2 or device_of(facts, argument) == region.attribute("affinity", "")
    # What a donated argument holds at the end may be a result, though no op says so any more.
    is_callers = (
        not facts.shared(Arguments).lent.isdisjoint(origins) if (origins := facts[Origins, given]).is_finite else True
    )
    is_needed = is_callers or not all(_is_only_freed(facts, each, region) for each in holders(facts, given, region))
    return RegionBuffer(
        kind=BufferKind.NEW if storage.home.name == stream.Alloca.name and is_first and is_once else BufferKind.GIVEN,
        argument=argument,
        size=size,
        is_needed_afterwards=is_needed,
        is_local=is_here and stream.lifetime_of(given) != "staging",
    )


def _is_only_freed(facts: Facts, holder: object, region: Op) -> bool:
    """Whether `holder` is a new buffer, and all that is left to do with it after `region` is to free it."""
    if not (isinstance(holder, Value) and holder.home.name == stream.Alloca.name and holder.block is region.block):
        return False
    uses = facts.shared(Handles).uses_of[holder]
    return all(region.contains(use.op) or use.op.name == stream.Dealloca.name for use in uses)


def _device_count(facts: Facts) -> int:
    ops = facts.explorer.ops(stream.CmdExecute.name, stream.Alloca.name, stream.Import.name)
    return len({op.attribute("affinity") for op in ops} - {None})


def _find_aliases(facts: Facts, region: Op, buffers: list[RegionBuffer]) -> None:
    by_root: dict[object, list[RegionBuffer]] = defaultdict(list)
    for buffer in buffers:
        by_root[facts.shared(Handles).root(buffer.argument)].append(buffer)
    is_solved = facts[Sharing, region].default is not ANYTHING
    for buffer in buffers:
        roots = sharers(facts, buffer.argument, region) if is_solved else by_root
        same = (other for root in roots for other in by_root.get(root, ()) if other is not buffer)
        buffer.aliases = sorted(same, key=lambda other: other.argument.index)


def _touch(command: Command, access: ByteAccess, by_name: dict[Value, RegionBuffer]) -> Touch | None:
    """None if the access has no range, or is not to a buffer of the region. A slice is named by its offset."""
    if access.start is None or access.length is None:
        return None
    name = next((each for each in access.start.variables if each in by_name), access.value)
    if (buffer := by_name.get(name)) is None:
        return None
    start = access.start - Formula(buffer.offset) if buffer.offset else access.start
    touch = Touch(
        access.op,
        access.operand,
        reads=access.reads,
        writes=access.writes,
        start=start,
        length=access.length,
        command=command,
        buffer=buffer,
    )
    buffer.touches.append(touch)
    return touch
