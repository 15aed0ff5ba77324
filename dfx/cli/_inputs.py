"""What the commands that read IR share: their arguments, and the way from those to facts."""

from __future__ import annotations

import argparse
import re
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dfx._facts import Facts
    from dfx.cli._registry import Registry
    from dfx.ir import Program

PLACED_OP = r"\w+\.[\w.$]+[:/][\d:]+"
"""An op as queries print it, such as `scf.for:12`."""
_MOST_NAMED = 20


def add_input_arguments(
    parser: argparse.ArgumentParser, *, optional: bool = False, summary: str = "MLIR text or bytecode"
) -> None:
    """With `optional`, no FILE means standard input, as it does for iree-opt."""
    summary += "; - is standard input"
    parser.add_argument("file", metavar="FILE", nargs="?" if optional else None, default="-", help=summary)
    parser.add_argument("--allow-unregistered-dialect", action="store_true", help="read unknown ops in generic form")
    parser.add_argument(
        "--plugin", action="append", default=[], metavar="FILE.py", help="add elements, rewrites, tables"
    )
    parser.add_argument("--budget", type=count, metavar="N", help="stop after N updates, with pessimistic answers")


def count(text: str) -> int:
    if not (text.isascii() and text.isdigit()):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def facts_for(program: Program, args: argparse.Namespace, registry: Registry) -> Facts:
    from dfx._facts import Facts

    return Facts(program, dialects=registry.dialects, budget=args.budget)


def load_facts(args: argparse.Namespace, registry: Registry, *, warns: bool = True) -> Facts:
    from dfx.cli._progress import progress
    from dfx.ir import load

    with progress(f"reading {args.file}") if args.file != "-" else nullcontext():  # someone may be typing
        facts = facts_for(load(args.file, allow_unregistered=allows_unregistered(args, registry)), args, registry)
    if warns:
        warn_of_missing_rows(facts)
    return facts


def warn_of_missing_rows(facts: Facts) -> None:
    from dfx.cli._table import printable

    if names := facts.explorer.names_without_rows:
        rest = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
        problem = f"no row describes {printable(', '.join(names[:_MOST_NAMED]))}{rest}"
        advice = "such an op may do anything, so answers near it are pessimistic. A --plugin can add rows"
        print(f"dfx: warning: {problem}; {advice}", file=sys.stderr)


def allows_unregistered(args: argparse.Namespace, registry: Registry) -> bool:
    """A plugin that brings a dialect's table means that dialect to be read."""
    return bool(args.allow_unregistered_dialect or registry.dialects)


def split_names(words: Sequence[str]) -> list[tuple[str, str | None]]:
    """Each function with the value or op that follows it, whether `@main %2` came as one argument or as two."""
    named: list[tuple[str, str | None]] = []
    for word in words:
        if both := re.fullmatch(rf"(.*\S)\s+(%\S+|{PLACED_OP})", word):
            named.append((both[1], both[2]))
        elif not named or word.startswith("@"):
            named.append((word, None))
        else:
            function, name = named[-1]
            named[len(named) - (name is None) :] = [(function, word)]
    return named
