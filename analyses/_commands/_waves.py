"""Which commands of a region can run at the same time."""

from __future__ import annotations

from collections import defaultdict

from analyses._commands._pieces import Piece, live_bytes, pieces
from analyses._commands._region import Buffer, Command, Region


def waves(region: Region, *, keeps_peak: bool) -> list[list[Command]]:
    """Move each command up to the earliest wave that comes after all the commands that it conflicts with.

    With `keeps_peak`, it stops where more bytes would be in use at once than ever are without waves.
    """
    end = len(region.commands)
    used = {buffer: pieces(buffer, end) for buffer in region.buffers} if keeps_peak else {}
    live = live_bytes((piece for each in used.values() for piece in each), end)
    limit = max(live, default=0)
    starting, ending = defaultdict[int, int](int), defaultdict[int, list[tuple[Buffer, Piece]]](list)
    for buffer, each in used.items():
        for piece in each:
            starting[piece.first] += piece.end - piece.start
            ending[piece.last].append((buffer, piece))
    slots: dict[Command, int] = {}
    found: dict[int, list[Command]] = {}
    for command in region.commands:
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
