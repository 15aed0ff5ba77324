"""The summary that `dfx analyze usage` opens with."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from analyses.usage._summary import UNKNOWN
from dfx.cli._table import format_table
from dfx.ir import Value

if TYPE_CHECKING:
    from analyses.usage import Summary
    from dfx.explorer import Node
    from dfx.ir import Op, Program

_LARGEST = 5
_COPIES = "Copies that will remain"


def format_summary(summary: Summary, program: Program) -> str:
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
    sections = [
        _section("Buffers", totals),
        _section("Largest buffers", largest) if largest else "",
        f"{_COPIES}: unknown, as IREE's passes {unknown}" if unknown else _section(_COPIES, copies),
    ]
    return "\n\n".join(filter(None, sections))


def _name(node: Node, op: Op, program: Program) -> dict[str, Any]:
    """As `dfx why` takes it."""
    if isinstance(node, Value):
        return {"function": program.function_name(node.function), "value": program.spelling(node)}
    return {"function": program.function_name(op.function), "value": str(node)}


def _source(op: Op) -> str | None:
    return str(op.source) if op.source else None


def _bytes(size: int | None) -> str:
    return "dynamic" if size is None else f"{size:,}"


def _section(title: str, rows: list[dict[str, Any]]) -> str:
    if not rows:
        return f"{title}: none"
    filled = {column for row in rows for column, cell in row.items() if cell is not None}
    table = format_table([{column: cell for column, cell in row.items() if column in filled} for row in rows])
    return "\n  ".join([f"{title}:", *table.splitlines()])
