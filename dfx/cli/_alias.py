"""`dfx alias`: say whether two values may be the same memory, and why."""

from __future__ import annotations

import argparse

from dfx.cli._inputs import add_input_arguments, load_facts, split_names
from dfx.cli._registry import Registry
from dfx.cli._table import printable


def configure(parser: argparse.ArgumentParser) -> None:
    add_input_arguments(parser)
    parser.add_argument("names", metavar="NAME", nargs="+", help="@function %%a %%b; %%a:LINE picks among equal names")
    parser.add_argument("--full", action="store_true", help="do not fold the middle of a long chain")


def parse(parser: argparse.ArgumentParser, arguments: list[str]) -> argparse.Namespace:
    args = parser.parse_intermixed_args(arguments)
    args.names = split_names(args.names)
    if len(args.names) != 2 or not all(name for _, name in args.names):
        parser.error("name two values, as @FUNCTION %A %B")
    return args


def run(args: argparse.Namespace) -> int:
    from analyses.alias import Alias, PointsTo, alias, same_elements
    from analyses.storage import Origins

    facts = load_facts(args, Registry(args.plugin))
    first, second = (facts.program.value(function, name) for function, name in args.names)
    verdict = alias(facts, first, second)
    lines = [str(verdict)]
    if verdict.kind is Alias.MUST and first.type.element and second.type.element:
        same = same_elements(facts, first, second)
        lines.append(f"the same element at every index: {'yes' if same else 'no'}")
    for value in dict.fromkeys((first, second)):
        lines += facts.why(Origins if Origins.applies_to(value) else PointsTo, value).lines(fold=not args.full)
    for line in lines:
        print(printable(line))
    return 0
