"""The summary that `dfx analyze usage` opens with."""

from __future__ import annotations

from typing import Any

from analyses.usage._summary import UNKNOWN, UsageTotals
from dfx.dialects import Node
from dfx.ir import Op, Program, Value

_LARGEST = 5


def overview_of(summary: UsageTotals, program: Program) -> dict[str, list[dict[str, Any]] | str]:
    totals = [
        {"lifetime": lifetime, "buffers": buffers, "static bytes": f"{size:,}", "of dynamic size": dynamic or None}
        for lifetime, buffers, size, dynamic in summary.totals
    ]
    largest = [
        {**_name(buffer.value, buffer.op, program), "bytes": _bytes(buffer.size), "lifetime": buffer.lifetime}
        | {"op": buffer.op.name, "source": _source(buffer.op)}
        for buffer in summary.buffers[:_LARGEST]
        if buffer.size is not None
    ]
    copies = [
        {**_name(copy.target, copy.op, program), "bytes": _bytes(copy.size)}
        | {"from": copy.source_lifetime, "to": copy.target_lifetime, "source": _source(copy.op), "cause": copy.cause}
        for copy in summary.copies
    ]
    unknown = next(
        (copy.cause.removeprefix(UNKNOWN) for copy in summary.copies if copy.cause.startswith(UNKNOWN)), None
    )
    return {
        "Buffers": totals,
        **({"Largest buffers": largest} if largest else {}),
        "Copies that will remain": f"unknown, as IREE's passes {unknown}" if unknown else copies,
    }


def _name(node: Node, op: Op, program: Program) -> dict[str, Any]:
    """As `dfx why` takes it."""
    if isinstance(node, Value):
        return {"function": program.function_name(node.function), "value": program.spelling(node)}
    return {"function": program.function_name(op.function), "value": str(node)}


def _source(op: Op) -> str | None:
    return str(op.source) if op.source else None


def _bytes(size: int | None) -> str:
    return "dynamic" if size is None else f"{size:,}"
