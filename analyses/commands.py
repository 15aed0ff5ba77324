"""What the commands of one `stream.cmd.execute` region do, byte by byte.

    region = read_region(facts, op)
    for piece in region.buffers[0].pieces(len(region.commands)):
        print(piece.start, piece.end, piece.first, piece.last)

A region is straight-line code, so the liveness of its bytes is one scan. An access at an offset that is not a constant
counts for the whole buffer, and the buffers that the region is given may be one if the sharing analysis says so.
"""

from __future__ import annotations

import enum
from bisect import bisect_left, bisect_right, insort
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, chain, pairwise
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
    """Its value; or else one at typical dimensions, to compare sizes by. That one is positive, even for `n - 100`."""
    if (number := size.number) is not None:
        return number
    return max(size.substitute(dict.fromkeys(size.variables, Formula(TYPICAL_DIMENSION))).constant, 1)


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
    is_local: bool = True
    """Whether the region's dispatches may use it: it is on their device, and not for staging."""
    _outside: _Outside
    touches: list[Touch] = field(default_factory=list)
    _by_length: dict[int | None, list[Touch]] = field(default_factory=dict)
    """The touches by the bit length of their length, in the order of their starts. None has the dynamic ones."""

    @cached_property
    def is_needed_afterwards(self) -> bool:
        return self.kind is not BufferKind.SCRATCH and self._outside.needs(self)

    @cached_property
    def aliases(self) -> list[RegionBuffer]:
        """The other buffers of the region that may be the same storage."""
        return self._outside.aliases_of(self) if self.kind is BufferKind.GIVEN else []

    def add(self, touch: Touch, start: Formula) -> None:
        """Make `touch` one of this buffer's, at the offset `start`."""
        touch.buffer, touch.start, touch.static_range = self, start, None
        first, length, size = start.number, touch.length.number, self.size.number
        if first is not None and length is not None and size is not None and 0 <= first <= first + length <= size:
            touch.static_range = first, first + length
        self.touches.append(touch)
        insort(self._by_length.setdefault(_scale(touch), []), touch, key=_start)

    def remove(self, touch: Touch) -> None:
        self.touches.remove(touch)
        self._by_length[_scale(touch)].remove(touch)

    def _near(self, touch: Touch) -> Iterator[Touch]:
        """All that may overlap one of its touches, and few others."""
        for scale, touches in self._by_length.items():
            if scale is None or touch.static_range is None:
                yield from touches
            else:
                start, end = touch.static_range
                yield from touches[
                    bisect_left(touches, start - (1 << scale), key=_start) : bisect_left(touches, end, key=_start)
                ]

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
    static_range: tuple[int, int] | None = None
    """Its start and end, if those and the buffer's size are numbers."""

    @property
    def position(self) -> int:
        return self.command.position

    @property
    def is_whole(self) -> bool:
        return self.length == self.buffer.size

    def has_range_of(self, other: Touch) -> bool:
        return self.buffer is other.buffer and self.start == other.start and self.length == other.length

    def meets(self, other: Touch) -> bool:
        """Whether the two may have a byte in common, be it through different buffers."""
        if self.buffer is not other.buffer:
            return other.buffer in self.buffer.aliases
        if self.static_range and other.static_range:
            return self.static_range[0] < other.static_range[1] and other.static_range[0] < self.static_range[1]
        return self.may_overlap(other)

    def conflicts_with(self, other: Touch) -> bool:
        return (self.writes or other.writes) and self.meets(other)

    def met_between(self, first: float, last: float) -> list[Touch]:
        """The touches from one position through another that meet this one, which may be among them."""
        touches = chain(self.buffer._near(self), *(buffer.touches for buffer in self.buffer.aliases))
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


def _scale(touch: Touch) -> int | None:
    return (touch.static_range[1] - touch.static_range[0]).bit_length() if touch.static_range else None


def _start(touch: Touch) -> int:
    return touch.static_range[0] if touch.static_range else 0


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
        schedule, found, slots = _Schedule(self.buffers), defaultdict(list), list[int]()
        for command in self.commands:
            slot = own = command.position
            candidates = slots[bisect_right(slots, schedule.latest_conflict(command)) :]
            for earlier in reversed(candidates if keeps_peak else candidates[:1]):
                if live[earlier] + starting[own] > limit:
                    break
                slot = earlier
            if slot == own:
                slots.append(slot)
            schedule.place(command, slot)
            found[slot].append(command)
            for position in range(slot, own) if starting[own] else ():
                live[position] += starting[own]
            for buffer, piece in ending[own] if slot < own else ():  # what it used last is free sooner
                for position in range(schedule.last_use[buffer] + 1, own):
                    live[position] -= piece.end - piece.start
        return list(found.values())


class _Schedule:
    """The last wave that reads, and the last that writes, each range of each buffer."""

    def __init__(self, buffers: Iterable[RegionBuffer]) -> None:
        self._cuts = {
            each: sorted({cut for touch in each.touches for cut in touch.static_range or ()}) for each in buffers
        }
        self._reads = {buffer: [-1] * len(cuts) for buffer, cuts in self._cuts.items()}
        self._writes = {buffer: [-1] * len(cuts) for buffer, cuts in self._cuts.items()}
        self._placed: dict[tuple[RegionBuffer, bool, bool], list[tuple[int, Touch]]] = defaultdict(list)
        """The touches with their waves, by their buffer, whether they write, and whether their range is static."""
        self.last_use: dict[RegionBuffer, int] = defaultdict(lambda: -1)
        self._last_write: dict[RegionBuffer, int] = defaultdict(lambda: -1)
        self._writes_given = False

    def latest_conflict(self, command: Command) -> int:
        """The last wave with a command that writes what this one touches, or reads what it writes."""
        latest = -1
        for touch in command.touches:
            buffer, is_static = touch.buffer, touch.static_range is not None
            if touch.writes or self._writes_given:
                others = self.last_use if touch.writes else self._last_write
                latest = max([latest, *map(others.__getitem__, buffer.aliases)])
            for writes in (True, False) if touch.writes else (True,):
                if is_static:
                    latest = max([latest, *(self._writes if writes else self._reads)[buffer][self._ranges(touch)]])
                for placed in (
                    self._placed[buffer, writes, kind] for kind in (False, True) if not (kind and is_static)
                ):
                    for slot, other in reversed(placed):
                        if slot > latest and touch.meets(other):
                            latest = slot
        return latest

    def place(self, command: Command, slot: int) -> None:
        for touch in command.touches:
            buffer = touch.buffer
            self._placed[buffer, touch.writes, touch.static_range is not None].append((slot, touch))
            self.last_use[buffer] = max(self.last_use[buffer], slot)
            if touch.writes:
                self._last_write[buffer] = max(self._last_write[buffer], slot)
                self._writes_given |= buffer.kind is BufferKind.GIVEN
            if touch.static_range:
                slots, ranges = (self._writes if touch.writes else self._reads)[buffer], self._ranges(touch)
                slots[ranges] = [max(each, slot) for each in slots[ranges]]

    def _ranges(self, touch: Touch) -> slice:
        return slice(*(bisect_left(self._cuts[touch.buffer], cut) for cut in touch.static_range or ()))


# Reading a region


def read_region(facts: Facts, op: Op) -> CommandRegion:
    """The model of a `stream.cmd.execute`."""
    execute, body, pack, obstacle = stream.CmdExecute(op), op.regions[0][0], None, None
    by_name: dict[Value, RegionBuffer] = {}
    imported: dict[tuple[Value, Formula], RegionBuffer] = {}
    times_captured, outside = Counter(execute.captures), _Outside(facts, op)
    for argument, given, size in zip(body.arguments, execute.captures, execute.capture_sizes, strict=True):
        alloca, slab = stream.Alloca.match(given.defining_op), stream.Pack.match(size.defining_op)
        if alloca and slab and size is alloca.result_size:
            pack = slab.op
            for offset, length in zip(pack.results[1:], slab.slice_sizes, strict=True):
                by_name[offset] = RegionBuffer(
                    kind=BufferKind.SCRATCH,
                    argument=argument,
                    size=formula_of(facts, length),
                    offset=offset,
                    _outside=outside,
                )
        else:
            buffer = outside.captured(argument, formula_of(facts, size), is_once=times_captured[given] == 1)
            by_name[argument] = imported.setdefault((_imported_from(given) or argument, buffer.size), buffer)
    buffers = list(dict.fromkeys(by_name.values()))
    for buffer in buffers:
        if buffer.kind is BufferKind.GIVEN:
            outside.by_root[facts.shared(Handles).root(buffer.argument)].append(buffer)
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


class _Outside:
    """What the rest of the program says about the buffers of one region. Sharing is solved only if it is asked for."""

    def __init__(self, facts: Facts, region: Op) -> None:
        self._facts, self._region, self._handles = facts, region, facts.shared(Handles)
        self.by_root: dict[object, list[RegionBuffer]] = defaultdict(list)
        """The buffers that the region is given."""

    def captured(self, argument: Value, size: Formula, *, is_once: bool) -> RegionBuffer:
        facts, region, root = self._facts, self._region, self._handles.root(argument)
        storage = view.resource if (view := stream.Subview.match(root.defining_op)) else root
        is_new = is_once and storage.home.name == stream.Alloca.name and storage.block is region.block
        is_new = is_new and all(use.op.index > region.index for use in self._handles.uses_of.get(root, ()))
        is_here = facts.shared(_device_count) < 2 or device_of(facts, argument) == region.attribute("affinity", "")
        is_local = is_here and stream.lifetime_of(argument) != "staging"
        kind = BufferKind.NEW if is_new else BufferKind.GIVEN
        return RegionBuffer(kind=kind, argument=argument, size=size, is_local=is_local, _outside=self)

    def needs(self, buffer: RegionBuffer) -> bool:
        facts, given = self._facts, self._region.operand(buffer.argument.index)
        origins = facts[Origins, given]
        # What a donated argument holds at the end may be a result, though no op says so any more.
        if not origins.is_finite or not facts.shared(Arguments).lent.isdisjoint(origins):
            return True
        return not all(map(self._is_only_freed, holders(facts, given, self._region)))

    def _is_only_freed(self, holder: object) -> bool:
        """Whether `holder` is a new buffer, and all that is left to do with it after the region is to free it."""
        region = self._region
        if not (isinstance(holder, Value) and holder.home.name == stream.Alloca.name and holder.block is region.block):
            return False
        return all(
            region.contains(use.op) or use.op.name == stream.Dealloca.name for use in self._handles.uses_of[holder]
        )

    def aliases_of(self, buffer: RegionBuffer) -> list[RegionBuffer]:
        is_solved = self._facts[Sharing, self._region].default is not ANYTHING
        roots = sharers(self._facts, buffer.argument, self._region) if is_solved else self.by_root
        same = (other for root in roots for other in self.by_root.get(root, ()) if other is not buffer)
        return sorted(same, key=lambda other: other.argument.index)


def _device_count(facts: Facts) -> int:
    ops = facts.explorer.ops(stream.CmdExecute.name, stream.Alloca.name, stream.Import.name)
    return len({op.attribute("affinity") for op in ops} - {None})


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
    buffer.add(touch, start)
    return touch
