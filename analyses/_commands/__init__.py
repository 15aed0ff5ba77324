"""What the commands of one `stream.cmd.execute` region do, byte by byte.

    region = read_region(facts, op)
    for piece in pieces(buffer, len(region.commands)):
        print(piece.start, piece.end, piece.first, piece.last)

A region is straight-line code, so its liveness is one backward scan. An access at an offset that is not a constant
counts for the whole buffer, and the buffers that the region is given may be one if the sharing analysis says so.
"""

from analyses._commands._fusion import misfused_reductions
from analyses._commands._kernels import Kernel, kernel_of
from analyses._commands._offsets import binding_of, misaligned_bindings, needed_alignment
from analyses._commands._pieces import Piece, live_bytes, pieces, weight
from analyses._commands._races import racing_reads
from analyses._commands._region import Buffer, BufferKind, Command, Region, Touch, read_region
from analyses._commands._waves import waves

__all__ = [
    "Buffer",
    "BufferKind",
    "Command",
    "Kernel",
    "Piece",
    "Region",
    "Touch",
    "binding_of",
    "kernel_of",
    "live_bytes",
    "misaligned_bindings",
    "misfused_reductions",
    "needed_alignment",
    "pieces",
    "racing_reads",
    "read_region",
    "waves",
    "weight",
]
