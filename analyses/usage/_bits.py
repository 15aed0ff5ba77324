"""The usage bits, the lifetimes, and how each follows from the other."""

from __future__ import annotations

import enum
from functools import cache

from dfx.dialects import Node
from dfx.solver import BitInteger

# Plain ints inside, because arithmetic on flags is ten times slower.
(
    INDIRECT,
    EXTERNAL,
    MUTATED,
    CONSTANT,
    TRANSFER_READ,
    TRANSFER_WRITE,
    STAGING_READ,
    STAGING_WRITE,
    DISPATCH_READ,
    DISPATCH_WRITE,
    GLOBAL_READ,
    GLOBAL_WRITE,
    GLOBAL_STORAGE,
) = (1 << bit for bit in range(13))
EVERY_BIT = (GLOBAL_STORAGE << 1) - 1
TRANSFER = TRANSFER_READ | TRANSFER_WRITE
STAGING = STAGING_READ | STAGING_WRITE
DISPATCH = DISPATCH_READ | DISPATCH_WRITE
GLOBAL = GLOBAL_READ | GLOBAL_WRITE
WRITE = TRANSFER_WRITE | STAGING_WRITE | DISPATCH_WRITE


class Usage(enum.IntFlag):
    """What may be done with a resource. Prints as IREE does: `external|mutable|dispatch_read`."""

    INDIRECT = INDIRECT
    EXTERNAL = EXTERNAL
    MUTATED = MUTATED
    CONSTANT = CONSTANT
    TRANSFER_READ = TRANSFER_READ
    TRANSFER_WRITE = TRANSFER_WRITE
    STAGING_READ = STAGING_READ
    STAGING_WRITE = STAGING_WRITE
    DISPATCH_READ = DISPATCH_READ
    DISPATCH_WRITE = DISPATCH_WRITE
    GLOBAL_READ = GLOBAL_READ
    GLOBAL_WRITE = GLOBAL_WRITE
    GLOBAL_STORAGE = GLOBAL_STORAGE

    @property
    def labels(self) -> list[str]:
        """The names of the bits that are set."""
        return ["mutable" if bit is Usage.MUTATED else str(bit.name).lower() for bit in self]

    def __str__(self) -> str:
        absent = {Usage.EXTERNAL: ["internal"], Usage.MUTATED: ["immutable"]}
        return "|".join(label for bit in Usage for label in (bit.labels if bit in self else absent.get(bit, [])))

    def __format__(self, specification: str) -> str:
        return format(str(self), specification)


class Lifetime(enum.StrEnum):
    EXTERNAL = enum.auto()
    STAGING = enum.auto()
    TRANSIENT = enum.auto()
    VARIABLE = enum.auto()
    CONSTANT = enum.auto()

    @property
    def type_text(self) -> str:
        return f"!stream.resource<{self}>"


DECLARED: dict[str, Lifetime | None] = {"!stream.resource<*>": None, **{each.type_text: each for each in Lifetime}}
"""The lifetime that each resource type declares."""

POSSIBLE: dict[Lifetime | None, int] = {
    None: EVERY_BIT,
    Lifetime.EXTERNAL: EVERY_BIT & ~(CONSTANT | STAGING),
    Lifetime.STAGING: EVERY_BIT & ~(EXTERNAL | CONSTANT | DISPATCH | GLOBAL),
    Lifetime.TRANSIENT: EVERY_BIT & ~(EXTERNAL | CONSTANT | STAGING),
    Lifetime.VARIABLE: EVERY_BIT & ~(EXTERNAL | CONSTANT | STAGING),
    Lifetime.CONSTANT: EVERY_BIT & ~(EXTERNAL | MUTATED | STAGING),
}
"""The known usage: the bits that a declared lifetime does not rule out."""


def is_resource(node: Node) -> bool:
    return node.type.text in DECLARED


class UsageLattice(BitInteger):
    def __init__(self) -> None:
        super().__init__(Usage)

    def is_valid(self, value: int, /) -> bool:
        return not (value & STAGING and value & DISPATCH) and not (value & CONSTANT and value & MUTATED)

    def show(self, value: int, /) -> str:
        usage = Usage(value)
        return usage.labels[0] if value.bit_count() == 1 else str(usage)


@cache
def decide(bits: int, written: bool) -> tuple[Lifetime | None, int]:
    """The lifetime for `bits`, by IREE's priority, and the bits that decided it. What is `written` is no constant."""
    if bits & STAGING and bits & DISPATCH:
        return None, bits & STAGING
    if written:
        bits = bits & ~CONSTANT | MUTATED
    if bits & CONSTANT and bits & GLOBAL_STORAGE:
        return Lifetime.CONSTANT, CONSTANT
    for lifetime, deciding in (
        (Lifetime.EXTERNAL, INDIRECT),
        (Lifetime.EXTERNAL, EXTERNAL),
        (Lifetime.STAGING, STAGING),
        (Lifetime.CONSTANT, CONSTANT),
        (Lifetime.VARIABLE if bits & (MUTATED | WRITE | GLOBAL_WRITE) else Lifetime.CONSTANT, GLOBAL),
    ):
        if bits & deciding:
            return lifetime, bits & deciding
    return Lifetime.TRANSIENT, 0
