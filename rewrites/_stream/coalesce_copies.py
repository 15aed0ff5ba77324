"""Remove copies between commands, by giving a slice of scratch memory the place of the copy's other side.

That is legal if the two never need different contents at the same time. A result is then computed where it belongs, a
part of a buffer is read or updated where it lies, and an elementwise result can take the place of its dead operand.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from analyses.alignment import MOST_ALIGNED, alignment_of
from analyses.commands import BufferKind, Command, CommandRegion, RegionBuffer, Touch, live_bytes, typical_size
from analyses.formulas import Formula
from analyses.kernels import Kernel, kernel_of, needed_alignment
from dfx import Facts, Plan, rewrite
from dfx.dialects import stream
from dfx.ir import Op, Symbol, Value
from rewrites._stream.kernel_copies import KernelCopier
from rewrites._stream.regions import Arithmetic, bypass, captured_size, regions, renumber, reorder, restate_lifetimes

_Pairs = Sequence[tuple[int, int]]
_READ_AND_WRITE = "3 : i32"


@rewrite(repeat=False, needs="order-overwrites")
def coalesce_copies(facts: Facts, *, in_place: bool = True) -> Plan:
    """Compute results where they are copied to, and use parts of buffers where they lie."""
    facts = facts.with_executables()
    plan = Plan(facts.program)
    variants = _Variants(facts, plan)
    for region in regions(facts, plan):
        merger = _Merger(facts, plan, region, in_place=in_place)
        merger.remove_copies()
        merger.reuse_operands()
        if merger.moved or merger.dropped:
            _write(facts, plan, region, merger, variants)
    return plan


def _write(facts: Facts, plan: Plan, region: CommandRegion, merger: _Merger, variants: _Variants) -> None:
    arithmetic, places = Arithmetic(facts, plan, region.op), {}
    for touch in merger.moved:
        if touch.command not in merger.dropped:
            buffer, binding = touch.buffer, stream.bindings_of(touch.op)[touch.operand]
            offset = arithmetic.value(touch.start + Formula(buffer.offset or 0))
            place = {"resource": buffer.argument, "size": captured_size(region, buffer), "offset": offset}
            binding.set(plan, **place)
            places[touch.op, binding.number] = place
    for command in merger.dropped:
        plan.erase(command.op)
    reorder(plan, region)
    restate_lifetimes(facts, plan, region)
    for command, pairs in merger.shared_bindings.items():
        if pairs:
            variants.merge(stream.CmdDispatch(command.op), pairs, places)
    if not region.commands:
        bypass(plan, region.op)


class _Merger:
    """Decides which slices lie in other buffers. Each merge changes the model of the region, so the next sees it."""

    def __init__(self, facts: Facts, plan: Plan, region: CommandRegion, *, in_place: bool) -> None:
        self._facts, self._plan, self._region, self._in_place = facts, plan, region, in_place
        self.moved: dict[Touch, None] = {}
        self.dropped: dict[Command, None] = {}
        self.shared_bindings: dict[Command, list[tuple[int, int]]] = defaultdict(list)
        """For a dispatch, each binding that it reads with the one that it now writes in the same place."""

    def remove_copies(self) -> None:
        copies = [command for command in self._region.commands if command.op.name == stream.CmdCopy.name]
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
        saved = {command: typical_size(choice[0].length) for command, choice in choices.items() if choice}
        lowest = max((live[command.position] - saved.get(command, 0) for command in self._region.commands), default=0)
        for command in saved:
            # Where the peak is depends on the dimensions, so it may be at any command with a dynamic size.
            is_dynamic = any(touch.length.number is None for touch in command.touches)
            if (is_dynamic or live[command.position] > lowest) and (choice := next(self._reuses(command), None)):
                read, written = choice
                self.shared_bindings[command].append(_bindings(read, written))
                if self._can_hold(read, written.buffer):
                    self._merge(written.buffer, read)
                else:
                    self._merge(read.buffer, written)
                self._plan.did(command.op, "writes its result in the place of an operand")

    def _write_in_target(self, source: Touch, target: Touch) -> str | None:
        """The source is computed in the target, so nothing may use the target's old contents from then on."""
        if not self._is_movable(source, target) or not self._agree_after(source, target):
            return None
        first = source.buffer.first_touch
        if first.command is source.command:
            return None
        in_the_way = [each for each in target.met_between(first.position, source.position) if each is not target]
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
        if not self._is_movable(target, source) or buffer.first_touch is not target:
            return None
        back = next((each for each in buffer.touches if _is_copied_to(each, source)), None)
        if back and self._agree_after(back, back.command.touches[1]):
            between = {each.command for each in source.met_between(source.position, back.position)}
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

    def _stays_aligned(self, buffer: RegionBuffer, place: Touch) -> bool:
        """Whether each command that uses a slice could still bind it, if it lay at `place`."""
        found = alignment_of(self._facts, place.start)
        return found == MOST_ALIGNED or all(
            found >= needed_alignment(self._facts, touch.op, touch.operand) for touch in buffer.touches
        )

    def _agree_after(self, whole: Touch, part: Touch) -> bool:
        """Whether neither side of a copy is written after it, as long as the slice is in use."""
        now, last = whole.position, whole.buffer.last_touch.position
        later = (*(each for each in whole.buffer.touches if each.position > now), *part.met_between(now + 1, last))
        return not any(each.writes for each in later)

    def _can_hold(self, read: Touch, buffer: RegionBuffer) -> bool:
        """Whether the range of `read` is dead after it, and left alone for as long as the slice `buffer` is in use."""
        if buffer.kind is not BufferKind.SCRATCH or not read.buffer.is_local or read.buffer.aliases:
            return False
        is_constant = stream.lifetime_of(read.buffer.argument) == "constant"
        return not is_constant and self._stays_aligned(buffer, read) and read.is_free_until(buffer.last_touch.position)

    def _reuses(self, command: Command) -> Iterator[tuple[Touch, Touch]]:
        """The pairs of an operand that dies here and a result that can take its place."""
        taken = {binding for pair in self.shared_bindings.get(command, ()) for binding in pair}
        for written in command.touches:
            for read in command.touches if written.writes else ():
                if read.length != written.length or read.buffer is written.buffer or not self._can_share(read, written):
                    continue
                if taken.intersection(_bindings(read, written)) or any(
                    each is not read and each.meets(read) for each in command.touches
                ):
                    continue
                is_first = written.is_whole and written.buffer.first_touch is written
                if (is_first and self._can_hold(read, written.buffer)) or self._can_start_in(read, written):
                    yield read, written

    def _can_start_in(self, read: Touch, written: Touch) -> bool:
        """Whether the slice that `read` is the last use of can lie in the range of `written` from the start."""
        if not self._is_movable(read, written) or read.buffer.last_touch is not read:
            return False
        return written.met_between(read.buffer.first_touch.position, read.position) == [written]

    def _can_share(self, read: Touch, written: Touch) -> bool:
        if not self._in_place or read.writes or written.reads or read.length != written.length:
            return False
        kernel = kernel_of(self._facts, read.op)
        is_free = not any(
            set(pair) & set(_bindings(read, written)) for pair in self.shared_bindings.get(read.command, ())
        )
        return kernel is not None and is_free and kernel.can_write_over(*_bindings(read, written))

    def _hoist(self, commands: set[Command], before: Command, copied: Touch) -> bool:
        """Move `commands`, and what they depend on, up before another. Returns whether that could be done.

        It must not raise the peak, unless all that the copy does is to put one result in its place.
        """
        if not commands:
            return True
        order = self._region.commands
        moving: dict[RegionBuffer, list[Touch]] = defaultdict(list)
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

    def _merge(self, buffer: RegionBuffer, place: Touch) -> None:
        for touch in list(buffer.touches):
            buffer.remove(touch)
            place.buffer.add(touch, touch.start + place.start)
            self.moved[touch] = None

    def _drop(self, copy: Command) -> None:
        self.dropped[copy] = None
        for touch in copy.touches:
            touch.buffer.remove(touch)

    def _close_gaps(self) -> None:
        self._region.commands = [command for command in self._region.commands if command not in self.dropped]
        renumber([[command] for command in self._region.commands])

    def _live_bytes(self) -> list[int]:
        end = len(self._region.commands)
        return live_bytes((piece for buffer in self._region.buffers for piece in buffer.pieces(end)), end)


def _is_all_of_a_slice(touch: Touch) -> bool:
    return touch.buffer.kind is BufferKind.SCRATCH and touch.is_whole and touch.start == Formula(0)


def _is_copied_to(touch: Touch, place: Touch) -> bool:
    command = touch.command
    return (
        command.op.name == stream.CmdCopy.name
        and touch.reads
        and touch.is_whole
        and command.touches[1].has_range_of(place)
    )


def _bindings(read: Touch, written: Touch) -> tuple[int, int]:
    """The numbers of the bindings. A command takes its resources side by side, and has one touch for each."""
    first = read.command.touches[0].operand
    return read.operand - first, written.operand - first


class _Variants:
    """Kernels that work in place: two bindings become one that is read and written, so the code generator knows.

    Other dispatches may still need a kernel as it was, so each way of merging gets a copy of its executable.
    """

    def __init__(self, facts: Facts, plan: Plan) -> None:
        self._facts, self._plan = facts, plan
        self._made: dict[tuple[Kernel, _Pairs], Symbol] = {}
        self._copier = KernelCopier(facts, plan)

    def merge(self, dispatch: stream.CmdDispatch, pairs: _Pairs, moved: dict[tuple[Op, int], dict[str, Value]]) -> None:
        """Of each pair of bindings, drop the one that is read. `moved` has the bindings that the plan has changed."""
        op, kernel, pairs = dispatch.op, kernel_of(self._facts, dispatch.op), tuple(sorted(pairs))
        assert kernel
        if (kernel, pairs) not in self._made:
            self._made[kernel, pairs] = self._variant(kernel, pairs)
        dropped, shared = ({pair[side] for pair in pairs} for side in (0, 1))
        kept = [binding for binding in dispatch.bindings if binding.number not in dropped]

        def parts(name: str) -> list[Value]:
            return [moved.get((op, binding.number), {}).get(name) or binding[name] for binding in kept]

        both, stated = self._facts.program.attribute(_READ_AND_WRITE), op.attributes["resource_accesses"].parts
        assert isinstance(stated, tuple)
        accesses = [both if binding.number in shared else stated[binding.number] for binding in kept]
        dispatch.rebuild(
            self._plan,
            {"entry_points": [self._made[kernel, pairs]], "resource_accesses": accesses},
            arguments=parts("resource"),
            argument_sizes=parts("size"),
            argument_offsets=parts("offset"),
            argument_lengths=parts("length"),
        )

    def _variant(self, kernel: Kernel, pairs: _Pairs) -> Symbol:
        plan, program = self._plan, self._facts.program
        entry_point, copies = self._copier.copy(kernel, "_in_place")
        for read, written in pairs:
            first, second = sorted(filter(None, map(kernel.subspan, (read, written))), key=lambda op: op.index)
            tensor = first.result.type.text.partition(":")[2]
            plan.retype(copies[first.result], program.type(f"!iree_tensor_ext.dispatch.tensor<readwrite:{tensor}"))
            plan.set_operand(copies[first], 0, copies[kernel.bindings[written]])
            plan.replace_uses(copies[second.result], copies[first.result])
            plan.erase(copies[second])
            plan.erase(copies[kernel.bindings[read]])
        gone = {kernel.bindings[read] for read, _ in pairs}
        kept = [each.type for each in kernel.function.regions[0][0].arguments if each not in gone]
        plan.set_attribute(copies[kernel.function], "function_type", program.function_type(kept, []))
        return entry_point
