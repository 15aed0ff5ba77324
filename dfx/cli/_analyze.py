"""`dfx analyze`: print one analysis as a table or as JSON."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from dfx._errors import blamed
from dfx.cli._inputs import add_input_arguments, load_facts
from dfx.cli._progress import progress
from dfx.cli._registry import BUILT_IN_ANALYSES, Registry
from dfx.cli._table import format_table, printable

if TYPE_CHECKING:
    from dfx._elements import ProgramElement
    from dfx._facts import Facts


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help=f"{', '.join(BUILT_IN_ANALYSES)}, or a plugin's element")
    add_input_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print a list with one object for each row")
    parser.add_argument(
        "--validate", action="store_true", help="first test its laws, its order, and its claims in runs"
    )


def run(args: argparse.Namespace) -> int:
    registry = Registry(args.plugin)
    kind = registry.analysis(args.name)
    facts = load_facts(args, registry)
    with blamed(kind.__name__):
        kind.precondition(facts.program)
    if args.validate:
        from dfx.validation import validate_analysis

        with progress(f"validating {kind.name}"), blamed(kind.__name__):
            tried = validate_analysis(facts, kind)
        print(f"dfx: {kind.name} passed validation: {tried}", file=sys.stderr)
    with progress(f"solving {kind.name}"):
        rows = analysis_rows(facts, kind)
        opening = "" if args.json else _overview(facts, kind)
    if args.json:
        print("[" + ",".join(f"\n  {json.dumps(row, default=str)}" for row in rows) + "\n]")
    else:
        print(opening + (format_table(rows) or f"{facts.program.name} has nothing that {kind.name} is about"))
    return 0


def _overview(facts: Facts, kind: type[ProgramElement[Any]]) -> str:
    with blamed(kind.__name__):
        return "".join(f"{_section(title, rows)}\n\n" for title, rows in kind.overview(facts).items())


def _section(title: str, rows: Sequence[Mapping[str, Any]] | str) -> str:
    if isinstance(rows, str) or not rows:
        return printable(f"{title}: {rows or 'none'}")
    filled = {column for row in rows for column, cell in row.items() if cell is not None}
    table = format_table([{column: cell for column, cell in row.items() if column in filled} for row in rows])
    return "\n  ".join([f"{title}:", *table.splitlines()])


def analysis_rows(facts: Facts, kind: type[ProgramElement[Any]]) -> list[dict[str, Any]]:
    from dfx.ir import Block, Op, Value

    with blamed(kind.__name__):
        keys: list[Any] = list(kind.positions(facts))
    function_name, rows = cache(facts.program.function_name), []
    for key in keys:
        row: dict[str, Any]
        if isinstance(key, (Value, Op)):
            column = "value" if isinstance(key, Value) else "op"
            row = {"function": function_name(key.function), column: key.name, "line": key.location.line or None}
        elif isinstance(key, Block):
            row = {"function": function_name(key.function), "block": key.index, "of": key.parent.name}
            row["line"] = key.location.line or None
        else:
            row = {"position": str(key)}
        try:
            row.update(kind.describe(facts, key))
        except Exception:
            with blamed(f"{kind.__name__} at {key}", getattr(key, "location", None)):
                raise
        rows.append(row)
    return rows
