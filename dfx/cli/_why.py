"""`dfx why`: print the chain of causes behind one answer."""

from __future__ import annotations

import argparse

from dfx._errors import InputError
from dfx.cli._inputs import add_input_arguments, load_facts, require_resources
from dfx.cli._registry import Registry
from dfx.cli._table import printable


def configure(parser: argparse.ArgumentParser) -> None:
    add_input_arguments(parser)
    parser.add_argument("function", metavar="@FUNCTION")
    parser.add_argument("value", metavar="%VALUE", nargs="?", help="%%name, or %%name:LINE among equal names")
    parser.add_argument("--analysis", default="usage", metavar="NAME", help="by default, usage")
    parser.add_argument("--bit", metavar="NAME", help="explain this bit, not the one that decided the lifetime")
    parser.add_argument("--full", action="store_true", help="do not fold the middle of a long chain")


def run(args: argparse.Namespace) -> int:
    registry = Registry(args.plugin)
    kind = registry.analysis(args.analysis)
    facts = load_facts(args, registry)
    program = facts.program
    if kind.name.startswith("usage"):
        require_resources(program)
    value = program.value(args.function, args.value) if args.value else None
    key = kind.key_for(facts, value.function if value else program.function(args.function), value)
    part = None
    if args.bit is not None:
        parts = {kind.lattice.show(part): part for part in kind.lattice.parts(kind.lattice.worst)}
        if (part := parts.get(args.bit)) is None:
            raise InputError(f"{kind.name} has no bit {args.bit}; it has {', '.join(parts)}")
    for line in facts.why(kind, key, part).lines(fold=not args.full):
        print(printable(line))
    return 0
