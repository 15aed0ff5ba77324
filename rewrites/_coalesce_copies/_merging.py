"""Which slices can lie in other buffers. Each merge changes the model of the region, so the next one sees it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from math import inf

from analyses._commands import (
    Buffer,
    BufferKind,
    Command,
    Region,
    Touch,
    kernel_of,
    live_bytes,
    needed_alignment,
    pieces,
    weight,
)
from analyses.alignment import MOST_ALIGNED, alignment_of
from analyses.formulas import Formula
from dfx import Facts, Plan
from rewrites._commands import renumber

COPY = "stream.cmd.copy"


class Merger:
    def __init__(self, facts: Facts, plan: Plan, region: Region, *, in_place: bool) -> None:
        self._facts, self._plan, self._region, self._in_place = facts, plan, region, in_place
        self.moved: dict[Touch, None] = {}
        self.dropped: dict[Command, None] = {}
        self.shared_bindings: dict[Command, list[tuple[int, int]]] = defaultdict(list)
        """For a dispatch, each binding that it reads with the one that it now writes in the same place."""

    def remove_copies(self) -> None:
        copies = [command for command in self._region.commands if command.op.name == COPY]
        for attempt in (self._write_in_target, self._use_in_source):
            for copy in copies:
                if copy not in self.dropped and (message := attempt(*copy.touches)):
                    self._plan.did(copy.op, f"is dropped, as {message}")
        for copy in copies:
            if copy not in self.dropped and copy.touches[0].has_range_of(copy.touches[1]):
                self._drop(copy)
                self._plan.did(copy.op, "is dropped, as its source already lies there")
            elif copy not in self.dropped and self._is_kept_by_alignment(*copy.touches):
                self._plan.declined(copy.op, "stays, as its offset may not be aligned enough for a binding")
        self._close_gaps()

    def reuse_operands(self) -> None:
        """Let results take the place of operands, where that lowers the most bytes that are in use at once."""
        live = self._live_bytes()
        choices = {command: next(self._reuses(command), None) for command in self._region.commands if self._in_place}
        saved = {command: weight(choice[0].length) for command, choice in choices.items() if choice}
        lowest = max((live[command.position] - saved.get(command, 0) for command in self._region.commands), default=0)
        for command in saved:
            if live[command.position] > lowest and (choice := next(self._reuses(command), None)):
                read, written = choice
                self.shared_bindings[command].append(_bindings(read, written))
                self._merge(
                    *((written.buffer, read) if self._can_hold(read, written.buffer) else (read.buffer, written))
                )
                self._plan.did(command.op, "writes its result in the place of an operand")

    def _write_in_target(self, source: Touch, target: Touch) -> str | None:
        """The source is computed in the target, so nothing may use the target's old contents from then on."""
        if not self._is_movable(source, target) or not self._agree_after(source, target):
            return None
        first = min(source.buffer.touches, key=_position)
        if first.command is source.command:
            return None
        in_the_way = [each for each in _others(target, _position(first), _position(source)) if each is not target]
        reads = [each for each in in_the_way if each.command is first.command]
        if reads and not (len(reads) == 1 and reads[0].has_range_of(target) and self._can_share(reads[0], first)):
            return None
        if not self._hoist({each.command for each in in_the_way if each not in reads}, first.command, source):
            return None
        self.shared_bindings[first.command] += [_bindings(read, first) for read in reads]
        self._drop(source.command)
        self._merge(source.buffer, target)
        return "its source is now computed in its target"

    def _use_in_source(self, source: Touch, target: Touch) -> str | None:
        """The target is used in the source. If it is written, the source must be dead, or get those contents anyway."""
        buffer = target.buffer
        if not self._is_movable(target, source) or min(buffer.touches, key=_position) is not target:
            return None
        back = next((each for each in buffer.touches if _is_copied_to(each, source)), None)
        if back and self._agree_after(back, back.command.touches[1]):
            between = {each.command for each in _others(source, _position(source), _position(back))}
            is_legal = between <= {source.command, back.command}
        elif any(each.writes for each in buffer.touches if each is not target):
            is_legal, back = self._can_hold(source, buffer), None
        else:
            is_legal, back = self._agree_after(target, source), None
        if not is_legal:
            return None
        for touch in filter(None, (source, back)):
            self._drop(touch.command)
        self._merge(buffer, source)
        return "the part is now updated where it lies" if back else "its source is now used where it lies"

    def _is_movable(self, whole: Touch, place: Touch) -> bool:
        """Whether `whole` is all of a slice, and that slice could lie at `place`."""
        is_elsewhere = place.buffer is not whole.buffer and place.buffer.is_local
        return _is_all_of_a_slice(whole) and is_elsewhere and self._stays_aligned(whole.buffer, place)

    def _is_kept_by_alignment(self, source: Touch, target: Touch) -> bool:
        pairs = (source, target), (target, source)
        return any(_is_all_of_a_slice(one) and not self._stays_aligned(one.buffer, other) for one, other in pairs)

    def _stays_aligned(self, buffer: Buffer, place: Touch) -> bool:
        """Whether each command that uses a slice could still bind it, if it lay at `place`."""
        found = alignment_of(self._facts, place.start)
        return found == MOST_ALIGNED or all(
            found >= needed_alignment(self._facts, touch.command.op, touch.operand) for touch in buffer.touches
        )

    def _agree_after(self, whole: Touch, part: Touch) -> bool:
        """Whether neither side of a copy is written after it, as long as the slice is in use."""
        now, last = _position(whole), max(map(_position, whole.buffer.touches))
        later = (*(each for each in whole.buffer.touches if _position(each) > now), *_others(part, now + 1, last))
        return not any(each.writes for each in later)

    def _can_hold(self, read: Touch, buffer: Buffer) -> bool:
        """Whether the range of `read` is dead after it, and left alone for as long as the slice `buffer` is in use."""
        if buffer.kind is not BufferKind.SCRATCH or not read.buffer.is_local or read.buffer.aliases:
            return False
        if "constant" in read.buffer.argument.type.text or not self._stays_aligned(buffer, read):
            return False
        later = sorted((each for each in _others(read, _position(read), inf) if each is not read), key=_position)
        if not later:
            return not read.buffer.is_needed_afterwards
        replaces = not later[0].reads and (later[0].has_range_of(read) or later[0].is_whole)
        is_alone = len(later) == 1 or _position(later[1]) > _position(later[0])
        return replaces and is_alone and _position(later[0]) > max(map(_position, buffer.touches))

    def _reuses(self, command: Command) -> Iterator[tuple[Touch, Touch]]:
        """The pairs of an operand that dies here and a result that can take its place."""
        taken = {binding for pair in self.shared_bindings.get(command, ()) for binding in pair}
        for written in command.touches:
            for read in command.touches if written.writes else ():
                if read.length != written.length or read.buffer is written.buffer or not self._can_share(read, written):
                    continue
                if taken.intersection(_bindings(read, written)) or any(
                    each is not read and each.may_overlap(read) for each in command.touches
                ):
                    continue
                is_first = written.is_whole and min(written.buffer.touches, key=_position) is written
                if (is_first and self._can_hold(read, written.buffer)) or self._can_start_in(read, written):
                    yield read, written

    def _can_start_in(self, read: Touch, written: Touch) -> bool:
        """Whether the slice that `read` is the last use of can lie in the range of `written` from the start."""
        if not self._is_movable(read, written) or max(read.buffer.touches, key=_position) is not read:
            return False
        return _others(written, min(map(_position, read.buffer.touches)), _position(read)) == [written]

    def _can_share(self, read: Touch, written: Touch) -> bool:
        if not self._in_place or read.writes or written.reads or read.length != written.length:
            return False
        kernel = kernel_of(self._facts, read.command.op)
        is_free = not any(
            set(pair) & set(_bindings(read, written)) for pair in self.shared_bindings.get(read.command, ())
        )
        return kernel is not None and is_free and kernel.can_write_over(*_bindings(read, written))

    def _hoist(self, commands: set[Command], before: Command, copied: Touch) -> bool:
        """Move `commands`, and what they depend on, up before another. It must not raise the peak, unless all that the
        copy does is to put one result in its place.
        """
        if not commands:
            return True
        order = self._region.commands
        moving: dict[Buffer, list[Touch]] = defaultdict(list)
        start, end = before.position, max(command.position for command in commands) + 1
        for command in reversed(order[start:end]):
            others = (
                (touch, other)
                for touch in command.touches
                for buffer in (touch.buffer, *touch.buffer.aliases)
                for other in moving.get(buffer, ())
            )
            if command not in self.dropped and (command in commands or any(a.conflicts_with(b) for a, b in others)):
                commands.add(command)
                for touch in command.touches:
                    moving[touch.buffer].append(touch)
        if any(touch.command in commands for touch in copied.buffer.touches):
            return False
        is_simple = len(copied.buffer.touches) == 2
        peak, window = 0 if is_simple else max(self._live_bytes()), order[start:end]
        self._rearrange(start, sorted(window, key=lambda command: command not in commands))
        if is_simple or max(self._live_bytes()) <= peak:
            return True
        self._rearrange(start, window)
        return False

    def _rearrange(self, start: int, commands: list[Command]) -> None:
        self._region.commands[start : start + len(commands)] = commands
        for position, command in enumerate(commands, start):
            command.position = position

    def _merge(self, buffer: Buffer, place: Touch) -> None:
        for touch in buffer.touches:
            touch.buffer, touch.start = place.buffer, touch.start + place.start
            self.moved[touch] = None
        place.buffer.touches += buffer.touches
        buffer.touches = []

    def _drop(self, copy: Command) -> None:
        self.dropped[copy] = None
        for touch in copy.touches:
            touch.buffer.touches.remove(touch)

    def _close_gaps(self) -> None:
        self._region.commands = [command for command in self._region.commands if command not in self.dropped]
        renumber([[command] for command in self._region.commands])

    def _live_bytes(self) -> list[int]:
        end = len(self._region.commands)
        return live_bytes((piece for buffer in self._region.buffers for piece in pieces(buffer, end)), end)


def _position(touch: Touch) -> int:
    return touch.command.position


def _others(touch: Touch, first: float, last: float) -> list[Touch]:
    """The touches between two positions that may overlap `touch`, itself included."""
    candidates = (each for buffer in (touch.buffer, *touch.buffer.aliases) for each in buffer.touches)
    return [
        each for each in candidates if first <= _position(each) <= last and (each is touch or each.may_overlap(touch))
    ]


def _is_all_of_a_slice(touch: Touch) -> bool:
    return touch.buffer.kind is BufferKind.SCRATCH and touch.is_whole and touch.start == Formula(0)


def _is_copied_to(touch: Touch, place: Touch) -> bool:
    command = touch.command
    return command.op.name == COPY and touch.reads and touch.is_whole and command.touches[1].has_range_of(place)


def _bindings(*touches: Touch) -> tuple[int, int]:
    read, written = (touch.operand - touch.command.op.segment(2).start for touch in touches)
    return read, written
