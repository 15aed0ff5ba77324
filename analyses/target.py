"""The limits of the device that a program is compiled for.

    target_of(facts, op).offset_alignment  # 64

As in IREE, the nearest `stream.resources` or `stream.partitioning` attribute around the op decides, then the flags, and
then the defaults. `dfx compile` records its flags on the module, as the attribute TARGET_FLAGS.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

from dfx import Facts
from dfx.dialects import Role
from dfx.ir import Op

__all__ = ["TARGET_FLAGS", "Target", "target_of"]

TARGET_FLAGS = "dfx.target"
"""A dictionary of strings, with any of the keys of the defaults below."""
_DEFAULTS = {
    "max_allocation_size": str((1 << 63) - 1),
    "max_buffer_range": str((1 << 63) - 1),
    "min_buffer_offset_alignment": "64",
    "index_bits": "64",
    "favor": "min-peak-memory",
    "fuses_bindings": "true",
}
_VULKAN = "vulkan-spirv"
_CPU_BACKENDS = {"llvm-cpu", "vmvx", "vmvx-inline"}


@dataclass(frozen=True, kw_only=True)
class Target:
    offset_alignment: int
    """What the offset of a binding must be a multiple of."""
    adds_offsets_exactly: bool
    """Whether the kernels that IREE generates take any offset that is a whole number of elements.

    That holds on the CPU, with fused bindings. SPIR-V reads vectors, and rounds an offset down to a whole one.
    """
    largest_allocation: int
    """The most bytes that can be allocated, bound and indexed as one buffer."""
    favor: str
    """What to schedule for: `debug`, `min-peak-memory` or `max-concurrency`."""
    is_vulkan: bool
    least_access: int
    """The fewest bytes that a kernel can load or store. SPIR-V without narrow storage emulates it in whole words."""
    least_integer: int
    """The fewest bits of an integer that a kernel can compute with."""


def target_of(facts: Facts, op: Op) -> Target:
    settings = _DEFAULTS | facts.program.module.attribute(TARGET_FLAGS, {})
    settings |= re.findall(r"(\w+) = (\w+)", _nearest(op, "stream.resources"))
    settings |= re.findall(r"(favor)-([\w-]+)", _nearest(op, "stream.partitioning"))
    alignment, allocation, binding, bits = (
        int(settings[key], 0)
        for key in ("min_buffer_offset_alignment", "max_allocation_size", "max_buffer_range", "index_bits")
    )
    backends, least_access, least_integer = facts.shared(_devices)
    return Target(
        offset_alignment=max(alignment, 1),
        adds_offsets_exactly=bool(backends) and backends <= _CPU_BACKENDS and settings["fuses_bindings"] == "true",
        largest_allocation=min(limit for limit in (allocation, binding, 1 << max(bits - 1, 0)) if limit > 0),
        favor=settings["favor"],
        is_vulkan=_VULKAN in backends,
        least_access=least_access,
        least_integer=least_integer,
    )


def _nearest(op: Op, name: str) -> str:
    stated = (holder.attribute(name) for holder in (op, *op.ancestors))
    return next((str(each) for each in stated if each is not None), "")


def _devices(facts: Facts) -> tuple[set[str], int, int]:
    """The backends of the module's devices, and the `least_access` and `least_integer` that hold for all of them."""
    devices = (op for op in facts.explorer.with_role(Role.GLOBAL) if str(op.attribute("type")) == "!hal.device")
    described = " ".join(str(op.attribute("initial_value")) for op in devices)
    backends = set(re.findall(r'#hal\.executable\.target<"([\w-]+)"', described))

    def least_bits(field: str, prefix: str) -> int:
        listed = re.findall(rf"{field} = +([\w|]+)", described) if _VULKAN in backends else ()
        return max((min(map(int, re.findall(rf"{prefix}(\d+)", each)), default=8) for each in listed), default=8)

    return backends, least_bits("storage", "b") // 8, least_bits("compute", "int")
